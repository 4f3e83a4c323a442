"""A reader's own page for a study, and the join page for crowd platforms. Trials are on the Read page."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from trials.core.errors import InputError
from trials.core.studies import protocol
from trials.core.studies.recruitment import ABANDONED_MINUTES
from trials.errors import ConflictError, NotFoundError, status_of
from trials.models import Participant, User
from trials.presentation.forms import SignedInRequest
from trials.services.answering import study_trials
from trials.services.studies import recruit_queries, recruiting, study_queries, taking_part
from trials.web.accounts import reader_of, sign_in_reader


@require_safe
def place(request: SignedInRequest, slug: str) -> HttpResponse:
    participant = study_queries.place_in(request.user, slug)
    context = {
        "slug": slug,
        "participant": participant,
        "protocol": participant.study.protocol,
        "own": study_queries.progress_of_reader(participant),
        "ended": taking_part.WHY_ENDED.get(participant.status),
        "way_back": recruit_queries.way_back_for(participant),
        "recruitment": participant.study.protocol.recruitment if request.user.recruited else None,
        "promise_on_ids": recruit_queries.promise_on_ids(participant.study) if request.user.recruited else "",
        "abandoned_minutes": ABANDONED_MINUTES,
        "to_pass": protocol.TO_PASS,
    }
    return render(request, "studies/place.html", context)


@require_POST
def consent(request: SignedInRequest, slug: str) -> HttpResponse:
    taking_part.consent(participant=study_queries.place_in(request.user, slug), version=request.POST.get("version", ""))
    return redirect("place", slug)


@require_POST
def next_trial(request: SignedInRequest, slug: str) -> HttpResponse:
    return redirect(next_url(study_queries.place_in(request.user, slug)))


def next_url(participant: Participant) -> str:
    may_go_on = participant.status == Participant.Status.SEATED and not participant.needs_consent
    session = study_trials.next_trial(reader=participant.user, slug=participant.study.slug) if may_go_on else None
    return reverse("trial", args=[session.id]) if session else reverse("place", args=[participant.study.slug])


@require_POST
def still_open(request: SignedInRequest, slug: str) -> HttpResponse:
    """Answer the heartbeat of a recruit's open page. `RecruitMiddleware` has already recorded the request."""
    study_queries.place_in(request.user, slug)
    return HttpResponse(status=204)


def withdraw(request: SignedInRequest, slug: str) -> HttpResponse:
    participant = study_queries.place_in(request.user, slug)
    if request.POST.get("confirmed") != "yes":
        return render(request, "studies/withdraw.html", {"slug": slug, "participant": participant})
    taking_part.withdraw(participant=participant)
    return redirect("place", slug)


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def join(request: HttpRequest, join_secret: str) -> HttpResponse:
    """Show the join page. Only a POST seats anyone, because platforms and chat programs open links to check them."""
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
    get_token(request)  # Sets META["CSRF_COOKIE"], which identifies the browser.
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
        "has_ended": bool(place and place.status != Participant.Status.SEATED),
        "signs_out": isinstance(request.user, User) and not study_queries.made_for(request.user),
    }
    return render(request, "studies/join.html", context)
