"""The home page, the guides and the health checks."""

from collections.abc import Iterator
from typing import NamedTuple

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from trials import access
from trials.access import has_role
from trials.core.memory.built_in import ARMS, build_packet
from trials.core.memory.packet import packet_of
from trials.core.tasks.revision.examples import (
    EXCERPT,
    THREAD_ANSWER,
    THREAD_HISTORY,
    WORKED_ANSWER,
    WORKED_ARM,
    WORKED_HISTORY,
)
from trials.core.tasks.revision.files.corpus import illustrative_corpus, illustrative_thread
from trials.core.tasks.revision.scorer import CAUSE_MEANINGS, FAILURE_MEANINGS
from trials.models import Role, Run, Study, User
from trials.presentation.forms import SignedInRequest
from trials.services import people
from trials.services.answering import trial_sessions
from trials.services.corpora import corpus_queries
from trials.services.operations import health
from trials.services.runs import run_queries
from trials.services.studies import study_queries
from trials.services.studies.study_queries import read_by_people

_MAX_LISTED = 4


class _Step(NamedTuple):
    why: str
    action: str
    url: str


@require_safe
def home(request: SignedInRequest) -> HttpResponse:
    person = request.user
    place = study_queries.seats_held_by(person).first() or study_queries.made_for(person)
    if place and person.roles <= {Role.ANNOTATOR}:  # A reader has one thing to do.
        return redirect("place", place.study.slug)
    return render(request, "pages/home.html", {"steps": list(_steps(person))})


def _steps(person: User) -> Iterator[_Step]:
    """Yield the suggested next steps: first the work that is waiting, then what a new bench still lacks."""
    seats = list(study_queries.seats_held_by(person))
    for seat in seats:
        yield _Step(
            f"You are a reader in {seat.study.slug}.", "Go on reading", reverse("place", args=[seat.study.slug])
        )
    is_new = not trial_sessions.own(person).exclude(scored_at=None).exists()
    if has_role(person, Role.COORDINATOR):
        yield from map(_study_step, read_by_people(study_queries.run_by(person))[:_MAX_LISTED])
        yield from map(_paused_run_step, run_queries.run_by(person).filter(status=Run.Status.PAUSED)[:_MAX_LISTED])
    if is_new and not seats:
        yield _Step(
            "Learn the task by answering one trial. It is scored at once.", "Try the worked example", reverse("read")
        )
    yield from _setup_steps(person)
    if not is_new and not seats:
        yield _Step("Practice never counts toward a study.", "Practise", reverse("read"))


def _study_step(study: Study) -> _Step:
    name = f"The study {study.slug}"
    own_page = reverse("study", args=[study.slug])
    if study.status == Study.Status.DESIGN:
        return _Step(f"{name} is a draft.", "Preview and lock it", own_page)
    if study.status == Study.Status.CLOSED:
        return _Step(f"{name} is closed.", "See its report", reverse("report", args=[study.slug]))
    totals = study_queries.progress_of_study(study)
    if totals.answered == totals.planned:
        return _Step(f"{name} has every answer.", "Close it", reverse("close", args=[study.slug]))
    how_far = f"{name} has {totals.answered} of {totals.planned} answers"
    if totals.free_seats:
        return _Step(f"{how_far}, and {totals.free_seats} of its seats are free.", "Bring in readers", own_page)
    return _Step(f"{how_far}.", "Watch it", own_page)


def _paused_run_step(run: Run) -> _Step:
    return _Step(f"A run of {run.model_name} on {run.dataset} has paused.", "See why", reverse("run", args=[run.uuid]))


def _setup_steps(person: User) -> Iterator[_Step]:
    if has_role(person, Role.AUTHOR) and not corpus_queries.visible(person).filter(builtin=False).exists():
        why = "The built-in corpus has public keys. To measure anything, you need histories of your own."
        yield _Step(why, "Generate a corpus", reverse("admin:trials_corpus_generate"))
    if has_role(person, Role.COORDINATOR):
        yield _Step("Have people read blind, by invite or from Prolific.", "Design a study", reverse("new-study"))
        if run_queries.endpoints(person).filter(kind="chat").exists():
            yield _Step("Have a model read, and compare memories.", "Start a run", reverse("new-run"))
        elif has_role(person, Role.ADMIN):
            why = "To run a model from the browser, the bench needs its address."
            yield _Step(why, "Register a model", reverse("admin:trials_endpoint_add"))
    if has_role(person, Role.ADMIN) and not people.has_colleagues(person):
        yield _Step("You are the only person here.", "Add a colleague", reverse("admin:trials_user_add"))


@require_safe
def guide(request: HttpRequest) -> HttpResponse:
    public = illustrative_corpus().history(WORKED_HISTORY).public
    context = {
        "public": public,
        "packet": build_packet(WORKED_ARM, public),
        "worked_answer": WORKED_ANSWER.as_text(),
        "failures": FAILURE_MEANINGS,
        "causes": CAUSE_MEANINGS,
    }
    return render(request, "pages/guide.html", context)


@require_safe
def thread_guide(request: HttpRequest) -> HttpResponse:
    public = illustrative_thread().history(THREAD_HISTORY).public
    context = {
        "public": public,
        "packet": packet_of(public, EXCERPT),
        "worked_answer": THREAD_ANSWER.as_text(),
    }
    return render(request, "pages/thread_guide.html", context)


@require_safe
def protocol(request: SignedInRequest) -> HttpResponse:
    access.require_not_blind(request.user)
    return render(request, "pages/protocol.html", {"arms": ARMS})


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@login_not_required
@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    parts = health.readiness()
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)
