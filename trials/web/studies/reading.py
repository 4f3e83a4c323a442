"""A reader's own page for a study. Their trials are on the Read page."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from trials.core.studies import protocol
from trials.core.studies.recruitment import ABANDONED_MINUTES
from trials.models import Participant
from trials.presentation.requests import SignedInRequest
from trials.services.answering import study_trials
from trials.services.studies import recruit_queries, study_queries, taking_part


@require_safe
def place(request: SignedInRequest, slug: str) -> HttpResponse:
    participant = study_queries.place_in(request.user, slug)
    own = study_queries.of_reader(participant)
    context = {
        "slug": slug,
        "participant": participant,
        "protocol": participant.study.protocol,
        "own": own,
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
    """A recruit's pages call this while they are open. The middleware has noted the request."""
    study_queries.place_in(request.user, slug)
    return HttpResponse(status=204)


def withdraw(request: SignedInRequest, slug: str) -> HttpResponse:
    participant = study_queries.place_in(request.user, slug)
    if request.POST.get("confirmed") != "yes":
        return render(request, "studies/withdraw.html", {"slug": slug, "participant": participant})
    taking_part.withdraw(participant=participant)
    return redirect("place", slug)
