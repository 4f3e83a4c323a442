"""Pages that are the same for everyone, and the health checks."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from trials import access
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
from trials.presentation.requests import SignedInRequest
from trials.services.operations import health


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
