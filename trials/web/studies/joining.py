"""The page to which a crowd platform sends its participants."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from trials.core.errors import InputError
from trials.errors import ConflictError, NotFoundError, status_of
from trials.models import Participant, User
from trials.services.studies import recruit_queries, recruiting, study_queries
from trials.web.signing_in import reader_of, sign_in_reader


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
    link = recruit_queries.link_with(secret)
    recruitment = link.study.protocol.recruitment
    assert recruitment is not None
    arrival = recruitment.arrival(request.GET.dict())
    get_token(request)  # Which sets the next line's key.
    own = request.user if isinstance(request.user, User) and request.user.recruited else None
    visitor = recruiting.Visitor(arrival, request.META["CSRF_COOKIE"], reader_of(request, link.study.slug) or own)
    try:
        if request.method == "POST":
            participant = recruiting.join(link=link, visitor=visitor)
            return sign_in_reader(request, participant, redirect("place", link.study.slug))
        place = recruiting.known_place(link=link, visitor=visitor)
    except recruiting.NoPlaceError:
        recruiting.note_turned_away(link.study, arrival)
        raise
    context = {
        "recruitment": recruitment,
        "is_known": bool(place),
        "promise_on_ids": recruit_queries.promise_on_ids(link.study),
    }
    context["has_ended"] = bool(place and place.status != Participant.Status.SEATED)
    context["signs_out"] = isinstance(request.user, User) and not study_queries.made_for(request.user)
    return render(request, "studies/join.html", context)
