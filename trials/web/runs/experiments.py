"""An experiment's page and files."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from trials.errors import NotFoundError
from trials.models import Run
from trials.presentation import experiment_files, report_files
from trials.presentation.requests import SignedInRequest, wants_fragment
from trials.queries import experiments
from trials.services.runs.experiment_viewing import ExperimentView


@require_safe
def experiment_page(request: SignedInRequest, experiment_id: UUID) -> HttpResponse:
    view = ExperimentView(experiments.experiment(request.user, experiment_id), request.user)
    is_computing = view.status == Run.Status.FINISHED and view.overview is None
    context = {"view": view, "is_live": view.status == Run.Status.RUNNING or is_computing, "links": "figures/"}
    if not wants_fragment(request):
        return render(request, "experiments/page.html", context | experiment_files.page_context(view))
    if context["is_live"]:
        return render(request, "experiments/progress.html", context)
    return HttpResponse(headers={"HX-Refresh": "true"})


@require_safe
def download(request: SignedInRequest, experiment_id: UUID, filename: str) -> HttpResponseBase:
    experiment = experiments.experiment(request.user, experiment_id)
    if found := experiment_files.experiment_download(request.user, experiment, filename):
        return found
    messages.info(request, f"A worker is still making {filename}. Try again in a moment.")
    return redirect("experiment", experiment_id)


@require_safe
def figure(request: SignedInRequest, experiment_id: UUID, filename: str) -> HttpResponseBase:
    view = ExperimentView(experiments.experiment(request.user, experiment_id), request.user)
    if write := experiment_files.figure_files(view).get(filename):
        return report_files.download(write(), filename)
    raise NotFoundError("This experiment has no such figure.")
