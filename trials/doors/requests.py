from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.forms import BaseForm, Form
from django.http import HttpRequest

from trials.core.errors import InputError
from trials.errors import ConflictError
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


@contextmanager
def refusals_shown_on(form: BaseForm) -> Iterator[None]:
    """Put a service's refusal on the form, so that the page comes back with all that was typed."""
    try:
        yield
    except InputError as error:
        for line in (error.summary, *error.faults):
            form.add_error(None, line)
    except ConflictError as error:
        form.add_error(None, str(error))
