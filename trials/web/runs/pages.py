from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe
from msgspec.structs import replace

from trials.core.formats.tables import Percent
from trials.core.memory.built_in import describe
from trials.core.runs.flags import after_a_name
from trials.errors import ConflictError
from trials.models import Run
from trials.presentation import run_files
from trials.presentation.charts import Bar, BarChart, BarGroup, chart_download
from trials.presentation.requests import SignedInRequest, valid_or_refused, wants_fragment
from trials.presentation.run_files import run_download
from trials.queries import experiments, runs
from trials.services.runs import execution
from trials.services.runs.viewing import RunView

_CHARTED = {
    "successes": "Success",
    "accepted_non_successes": "Let through, {miss}",
    "withheld": "Withheld",
    "errors": "Error",
}


@require_safe
def run_list(request: SignedInRequest) -> HttpResponse:
    page = Paginator(experiments.first_runs(runs.run_by(request.user)), 50).get_page(request.GET.get("page"))
    listed = [experiments.of(run) if run.experiment else experiments.Experiment([run]) for run in page]
    return render(request, "runs/list.html", {"page": page, "listed": listed})


@require_safe
def run_page(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    run = runs.run(request.user, run_id)
    view = RunView(run, request.user)
    if wants_fragment(request) and view.status != Run.Status.RUNNING:
        return HttpResponse(headers={"HX-Refresh": "true"})
    samples = range(run.planned // (len(view.tags) * view.frozen.protocol.repeats))
    page: Any = Paginator(samples, 50).get_page(request.GET.get("page"))
    context = {"run": run, "view": view, "page": page, "grid": runs.grid(run, page.object_list)}
    if wants_fragment(request):
        return render(request, "runs/progress.html", context)
    return render(
        request, "runs/run.html", context | {"chart": _chart(view), "sections": run_files.estimate_sections(view)}
    )


def _chart(view: RunView) -> BarChart | None:
    if view.outcomes is None:
        return None
    charted = {key: title.format(miss=view.words.miss) for key, title in _CHARTED.items()}
    charted |= {"refusals": "Refused"} if view.outcomes.total("refusals") else {}
    groups = []
    for name, shown in view.tags.items():
        counts = view.outcomes.counts(name)
        groups.append(BarGroup(name, shown.label, [Bar(counts[key], counts["trials"]) for key in charted]))
    captions = [f"Model {view.run.model_name}{after_a_name(view.flags)}, on {view.dataset}.", view.words.withholding]
    drawn = BarChart(f"Outcomes by {view.words.condition}", list(charted.values()), groups, captions)
    drawn.limits = view.limits
    return drawn


@require_safe
def chart(request: SignedInRequest, run_id: UUID) -> StreamingHttpResponse:
    drawn = _chart(RunView(runs.run(request.user, run_id), request.user))
    if drawn is None:
        raise ConflictError("The run has no figures until it has finished.")
    return chart_download(drawn, "outcomes.svg")


@require_safe
def trial(request: SignedInRequest, run_id: UUID, position: int) -> HttpResponse:
    run = runs.run(request.user, run_id)
    view = RunView(run, request.user)
    row = get_object_or_404(run.trials.exclude(result_json=""), position=position)
    result = runs.result_of(row)
    scores = view.task.scores_of(result)
    context = {
        "run": run,
        "view": view,
        "shares": {
            title: str(Percent(share))
            for name, title in view.task.fractions.items()
            if (share := scores[name]) is not None
        },
        "result": replace(result, score=view.score_of(result)),
        "condition": describe(view.tags[row.condition]),
        "sample": view.describe(row),
    }
    return render(request, "runs/trial.html", context)


@require_safe
def download(request: SignedInRequest, run_id: UUID, filename: str) -> HttpResponseBase:
    if found := run_download(request.user, runs.run(request.user, run_id), filename):
        return found
    messages.info(request, f"A worker is still making {filename}. Try again in a moment.")
    return redirect("run", run_id)


@require_safe
def hypotheses(request: SignedInRequest, run_id: UUID, condition: str) -> HttpResponseBase:
    return run_files.hypotheses_download(request.user, runs.run(request.user, run_id), condition)


class _ResumeForm(forms.Form):
    max_cost = forms.FloatField(required=False)


def page_of(run: Run) -> HttpResponse:
    """Its experiment's, if it is in one."""
    return redirect("experiment", run.experiment) if run.experiment else redirect("run", run.uuid)


@require_POST
def cancel(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    return page_of(execution.cancel(actor=request.user, run=runs.run(request.user, run_id)))


@require_POST
def resume(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    run = runs.run(request.user, run_id)
    return page_of(execution.resume(actor=request.user, run=run, **valid_or_refused(_ResumeForm(request.POST))))


@require_POST
def retry_errors(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    return page_of(execution.retry_errors(actor=request.user, run=runs.run(request.user, run_id)))
