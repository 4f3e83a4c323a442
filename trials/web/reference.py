"""Pages that are the same for everyone, and the health checks."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from trials import access
from trials.core.memory.built_in import ARMS, build_packet
from trials.core.memory.packet import packet_of
from trials.core.tasks.revision import thread_example, worked_example
from trials.core.tasks.revision.files.illustrative import illustrative_corpus, illustrative_thread
from trials.core.tasks.revision.scoring.score import CAUSE_MEANINGS, FAILURE_MEANINGS
from trials.presentation.requests import SignedInRequest
from trials.services.operations import health


@require_safe
def guide(request: HttpRequest) -> HttpResponse:
    public = illustrative_corpus().history(worked_example.HISTORY).public
    context = {
        "public": public,
        "packet": build_packet(worked_example.ARM, public),
        "worked_answer": worked_example.ANSWER.as_text(),
        "failures": FAILURE_MEANINGS,
        "causes": CAUSE_MEANINGS,
    }
    return render(request, "pages/guide.html", context)


@require_safe
def thread_guide(request: HttpRequest) -> HttpResponse:
    public = illustrative_thread().history(thread_example.HISTORY).public
    context = {
        "public": public,
        "packet": packet_of(public, thread_example.EXCERPT),
        "worked_answer": thread_example.ANSWER.as_text(),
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
