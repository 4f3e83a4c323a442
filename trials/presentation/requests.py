from typing import Any
from urllib.parse import urlsplit

from django.forms import Form
from django.http import HttpRequest
from django.utils.http import url_has_allowed_host_and_scheme

from trials.core.errors import InputError
from trials.models import User


class SignedInRequest(HttpRequest):
    """What a view gets once the middleware has turned away anyone who is not signed in."""

    user: User


def wants_fragment(request: HttpRequest) -> bool:
    """Whether a script on the page asked, and not the browser for a whole page."""
    return "HX-Request" in request.headers


def valid_or_refused(form: Form) -> dict[str, Any]:
    """For small forms whose fields the browser has already checked, so that no page needs to be shown again."""
    if not form.is_valid():
        raise InputError(" ".join(f"{field}: {' '.join(map(str, errors))}" for field, errors in form.errors.items()))
    return form.cleaned_data


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def page_before(request: HttpRequest) -> str | None:
    """The address of the bench's own page from which the browser came."""
    referer = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(referer, {request.get_host()}):
        return None
    address = urlsplit(referer)._replace(scheme="", netloc="").geturl()
    return address if address.startswith("/") and url_has_allowed_host_and_scheme(address, None) else None
