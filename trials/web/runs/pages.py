"""The pages and downloads of runs and experiments, and their cancel, resume and retry buttons."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from msgspec.structs import replace

from trials.core.formats.tables import Percent
from trials.errors import NotFoundError
from trials.models import Run
from trials.presentation import report_files, run_files
from trials.presentation.forms import SignedInRequest, confirm_deletion, paginated, valid_or_refused, wants_fragment
from trials.presentation.reports import frozen_exhibits, report_of
from trials.services.operations.deleting import ExperimentDeletion
from trials.services.runs import execution, run_queries
from trials.services.runs.viewing import ExperimentView


@require_safe
def run_list(request: SignedInRequest) -> HttpResponse:
    page = paginated(request, run_queries.first_runs(run_queries.run_by(request.user)))
    listed = [run_queries.experiment_of(run) if run.experiment else run_queries.as_experiment(run) for run in page]
    return render(request, "runs/list.html", {"page": page, "listed": listed})


@require_safe
def run_page(request: SignedInRequest, **ids: UUID) -> HttpResponse:
    """Show a run or an experiment. `ids` holds either `run_id` or `experiment_id`."""
    experiment = run_queries.find_experiment(request.user, **ids)
    view = ExperimentView(experiment, request.user)
    is_live = view.status == Run.Status.RUNNING or (view.status == Run.Status.FINISHED and view.results is None)
    if wants_fragment(request) and not is_live:
        return HttpResponse(headers={"HX-Refresh": "true"})
    run = experiment.current
    context = {"run": run, "view": view, "is_live": is_live}
    if view.is_single:
        samples = range(run.planned // (len(view.first.tags) * view.first.frozen.protocol.repeats))
        page: Any = paginated(request, samples)
        context |= {
            "page": page,
            "grid": run_queries.grid(run, page.object_list),
            "conditions": list(view.first.conditions.values()),
        }
    if wants_fragment(request):
        return render(request, "runs/progress.html", context)
    if view.results:
        context |= {"report": report_of(view.results, view), "links": "figures/"}
    else:
        context["frozen"] = frozen_exhibits(view)
    return render(request, "runs/run.html", context | {"errors": experiment.errors})


@require_safe
def trial(request: SignedInRequest, run_id: UUID, position: int) -> HttpResponse:
    run = run_queries.run(request.user, run_id)
    view = ExperimentView(run_queries.as_experiment(run), request.user)
    row = get_object_or_404(run.trials.exclude(result_json=""), position=position)
    result = view.first.traces().whole(row)
    scores = view.task.metrics.scores(result)
    context = {
        "run": run,
        "view": view,
        "shares": {
            metric.title: str(Percent(share))
            for metric in view.task.metrics
            if metric.is_fraction and (share := scores[metric.name]) is not None
        },
        "result": replace(result, score=view.first.score_of(result)),
        "condition": view.first.conditions[row.condition],
        "sample": view.first.describe(row),
    }
    return render(request, "runs/trial.html", context)


@require_safe
def download(request: SignedInRequest, filename: str, **ids: UUID) -> HttpResponseBase:
    experiment = run_queries.find_experiment(request.user, **ids)
    if found := run_files.download(request.user, experiment, filename, request.GET):
        return found
    messages.info(request, f"A worker is still making {filename}. Try again in a moment.")
    return redirect(experiment.noun, experiment.id)


@require_safe
def figure(request: SignedInRequest, filename: str, **ids: UUID) -> HttpResponseBase:
    view = ExperimentView(run_queries.find_experiment(request.user, **ids), request.user)
    if write := run_files.RunFiles(view).figures().get(filename):
        return report_files.download(write(), filename)
    raise NotFoundError(f"This {view.experiment.noun} has no such figure.")


@require_safe
def hypotheses(request: SignedInRequest, run_id: UUID, condition: str) -> HttpResponseBase:
    return run_files.hypotheses_download(request.user, run_queries.run(request.user, run_id), condition)


class _ResumeForm(forms.Form):
    max_cost = forms.FloatField(required=False)


def redirect_to_run(run: Run) -> HttpResponse:
    """Redirect to the run's page, or to its experiment's if it is in one."""
    return redirect("experiment", run.experiment) if run.experiment else redirect("run", run.uuid)


@require_POST
def cancel(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    return redirect_to_run(execution.cancel(actor=request.user, run=run_queries.run(request.user, run_id)))


@require_POST
def resume(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    run = run_queries.run(request.user, run_id)
    return redirect_to_run(execution.resume(actor=request.user, run=run, **valid_or_refused(_ResumeForm(request.POST))))


@require_POST
def retry_errors(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    return redirect_to_run(execution.retry_errors(actor=request.user, run=run_queries.run(request.user, run_id)))


def delete(request: SignedInRequest, **ids: UUID) -> HttpResponse:
    experiment = run_queries.find_experiment(request.user, **ids)
    return confirm_deletion(
        request,
        ExperimentDeletion(request.user, experiment),
        title=f"of {', '.join(experiment.models)} on {experiment.first.dataset}",
        back=reverse(experiment.noun, args=[experiment.id]),
        onward="runs",
        show=partial(render, request, "studies/delete.html"),
    )
