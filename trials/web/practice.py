"""Choosing what to practise on, and My trials."""

from typing import Any
from uuid import UUID

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials import access
from trials.core.memory.built_in import public_arms
from trials.core.tasks.revision.examples import WORKED_ARM
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.errors import ConflictError, NotFoundError
from trials.presentation.requests import SignedInRequest, valid_or_refused
from trials.services.answering import practice, trial_sessions
from trials.services.corpora import corpus_queries
from trials.services.studies import study_queries


class TrialChoice(forms.Form):
    corpus = forms.CharField()
    history = forms.CharField()
    arm = forms.CharField(required=False)


@require_safe
def read(request: SignedInRequest) -> HttpResponse:
    try:
        return redirect("trial", practice.open_worked_example(reader=request.user).pk)
    except (ConflictError, NotFoundError):
        # An author has broken or removed the worked example. The other histories can still be read.
        return render(request, "pages/read_empty.html", picker(request, ILLUSTRATIVE))


@require_POST
def start(request: SignedInRequest) -> HttpResponse:
    choice = valid_or_refused(TrialChoice(request.POST))
    session = practice.start(
        reader=request.user, corpus_name=choice["corpus"], history_name=choice["history"], arm_name=choice["arm"]
    )
    return redirect("trial", session.pk)


@require_safe
def history_options(request: SignedInRequest) -> HttpResponse:
    corpus = corpus_queries.open_for_practice(request.user, request.GET.get("corpus", ""))
    context = {"histories": corpus_queries.servable_names(corpus), "arms": public_arms(corpus.current.style).values()}
    return render(request, "parts/practice_options.html", context)


@require_POST
def thread_example(request: SignedInRequest) -> HttpResponse:
    return redirect("trial", practice.open_thread_example(reader=request.user).pk)


@require_POST
def back_to_worked_example(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    coming_from = trial_sessions.own_session(request.user, session_id)
    return redirect("trial", practice.open_worked_example(reader=request.user, coming_from=coming_from).pk)


@require_safe
def my_trials(request: SignedInRequest) -> HttpResponse:
    page = Paginator(trial_sessions.own_with_scores(request.user), 50).get_page(request.GET.get("page"))
    return render(request, "pages/my_trials.html", {"page": page, "places": study_queries.places_of(request.user)})


def picker(request: SignedInRequest, preferred: str) -> dict[str, Any]:
    offered = (
        corpus_queries.for_practice(request.user)
        .filter(retired_at=None)
        .exclude(access.corpora_closed_to(request.user))
    )
    if request.user.recruited:
        offered = offered.none()
    corpus = offered.filter(name=preferred).first() or offered.first()
    return {
        "corpora": offered,
        "chosen_corpus": corpus,
        "histories": corpus_queries.servable_names(corpus) if corpus else (),
        "arms": public_arms(corpus.current.style if corpus else "labelled").values(),
        "chosen_arm": WORKED_ARM,
    }
