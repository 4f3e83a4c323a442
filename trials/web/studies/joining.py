"""The page to which a crowd platform sends its participants."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from trials.core.errors import InputError
from trials.errors import ConflictError, NotFoundError, status_of
from trials.models import User
from trials.queries import recruits
from trials.services.studies import recruiting
from trials.web.signing_in import sign_in_reader


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def join(request: HttpRequest, join_secret: str) -> HttpResponse:
    """Only a POST seats anyone, because platforms and chat programs open links to check them."""
    try:
        return _join(request, join_secret)
    except (InputError, ConflictError, NotFoundError) as error:
        context = {"refusal": str(error), "lacks_an_id": isinstance(error, InputError)}
        return render(request, "studies/join.html", context, status=status_of(error))


def _join(request: HttpRequest, secret: str) -> HttpResponse:
    link = recruits.link_with(secret)
    recruitment = link.study.protocol.recruitment
    assert recruitment is not None
    arrival = recruitment.arrival(request.GET.dict())
    get_token(request)  # Which sets the next line's key.
    browser = request.META["CSRF_COOKIE"]
    signed_in = request.user if isinstance(request.user, User) else None
    if request.method != "POST":
        known = recruits.with_id(link.study, arrival.platform_id)
        if known:
            recruiting.require_same_person(known, arrival, browser, signed_in)
        elif reason := recruits.why_no_place(link):
            raise ConflictError(reason)
        return render(request, "studies/join.html", {"recruitment": recruitment, "is_known": known is not None})
    participant = recruiting.join(link=link, arrival=arrival, browser=browser, signed_in=signed_in)
    return sign_in_reader(request, participant, redirect("place", link.study.slug))
