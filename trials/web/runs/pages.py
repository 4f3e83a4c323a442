from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials.core.memory.built_in import describe
from trials.core.reports.run import tables
from trials.errors import ConflictError
from trials.models import Run
from trials.presentation.charts import Bar, BarChart, BarGroup, chart_download
from trials.presentation.downloads import run_download
from trials.presentation.requests import SignedInRequest, wants_fragment
from trials.queries import runs
from trials.services.runs import documents, hosting

_CHARTED = {
    "successes": "Success",
    "accepted_non_successes": "Accepted, wrong",
    "withheld": "Withheld",
    "errors": "Error",
}


@require_safe
def run_list(request: SignedInRequest) -> HttpResponse:
    page = Paginator(runs.run_by(request.user), 50).get_page(request.GET.get("page"))
    return render(request, "runs/list.html", {"page": page})


@require_safe
def run_page(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    run = runs.run(request.user, run_id)
    status, message = runs.state_of(run)
    if wants_fragment(request) and status != Run.Status.RUNNING:
        return HttpResponse(headers={"HX-Refresh": "true"})
    documents.open_run(actor=request.user, run=run)
    frozen, figures = runs.frozen_of(run), runs.figures_of(run)
    protocol, tags = frozen.protocol, runs.tags(run)
    rows = Paginator(range(run.planned // (len(protocol.columns) * protocol.repeats)), 50)
    page: Any = rows.get_page(request.GET.get("page"))
    context = {
        "run": run,
        "status": status,
        "message": message,
        "done": runs.done(run),
        "columns": list(map(describe, tags.values())),
        "page": page,
        "grid": runs.grid(run, page.object_list),
    }
    if wants_fragment(request):
        return render(request, "runs/live.html", context)
    context |= {
        "cautions": list(tables.cautions(frozen, run.product)),
        "facts": documents.facts(run),
        "earlier": documents.earlier_run_lines(run),
        "limits": tables.limits(protocol, frozen.material),
        "files": list(documents.FILES),
    }
    if figures is not None:
        found = tables.tables(protocol, figures, tags, run.ingestion or [])
        context |= {"findings": list(tables.findings(figures, tags)), "tables": found, "chart": _chart(run, figures)}
    return render(request, "runs/run.html", context)


def _chart(run: Run, figures: dict[str, Any]) -> BarChart:
    corpus = runs.frozen_of(run).corpus
    groups = [
        BarGroup(name, runs.tags(run)[name].label, [Bar(counts[key], counts["trials"]) for key in _CHARTED])
        for name, counts in figures["summary"].items()
    ]
    captions = [f"Model {run.model_name}, on {run.material}{f', status {corpus.status}' if corpus else ''}."]
    overlap = [] if corpus else ["A clarify on a null case is both withheld and a success."]
    drawn = BarChart(f"Outcomes by {'arm' if corpus else 'mode'}", list(_CHARTED.values()), groups, captions + overlap)
    drawn.limits = tables.limits(runs.frozen_of(run).protocol, run.material)
    return drawn


@require_safe
def chart(request: SignedInRequest, run_id: UUID) -> StreamingHttpResponse:
    run = runs.run(request.user, run_id)
    figures = runs.figures_of(run)
    if figures is None:
        raise ConflictError("The run has no figures until it has finished.")
    return chart_download(_chart(run, figures), "outcomes.svg")


@require_safe
def trial(request: SignedInRequest, run_id: UUID, position: int) -> HttpResponse:
    run = runs.run(request.user, run_id)
    documents.open_run(actor=request.user, run=run)
    row, suite = get_object_or_404(run.trials.exclude(result_json=""), position=position), runs.frozen_of(run).suite
    result = runs.result_of(row)
    context = {
        "run": run,
        "result": result,
        "column": describe(runs.tags(run)[row.column]),
        "case": suite.cases[row.row_number] if suite else None,
    }
    return render(request, "runs/trial.html", context)


@require_safe
def download(request: SignedInRequest, run_id: UUID, filename: str) -> StreamingHttpResponse:
    return run_download(request.user, runs.run(request.user, run_id), filename)


@require_POST
def cancel(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    hosting.cancel(actor=request.user, run=runs.run(request.user, run_id))
    return redirect("run", run_id)


@require_POST
def resume(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    hosting.resume(actor=request.user, run=runs.run(request.user, run_id))
    return redirect("run", run_id)
