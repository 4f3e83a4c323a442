"""Closed studies and model runs side by side."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.http import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from trials.core.errors import InputError
from trials.core.formats.tables import Decimals, Percent, Points, Table
from trials.core.reports.report import shown_as, spread
from trials.core.reports.study.comparison import Compared, Comparison
from trials.core.reports.study.report import StudyReport
from trials.core.tasks.revision.claims import LIMITS
from trials.errors import ConflictError
from trials.presentation.charts import ForestChart, ForestRow, chart_download
from trials.presentation.downloads import attachment
from trials.presentation.report_files import CONTENT_TYPES, TABLE_WRITERS
from trials.presentation.requests import SignedInRequest
from trials.queries import studies
from trials.services.studies import reports


class _Part(NamedTuple):
    table: Table
    chart: ForestChart


@require_safe
def compare(request: SignedInRequest) -> HttpResponseBase:
    closed = studies.run_by(request.user).exclude(closed_at=None).select_related("run").order_by("corpus", "-pk")
    slugs = list(dict.fromkeys(request.GET.getlist("study")))
    context: dict[str, Any] = {"offered": closed, "chosen": slugs}
    if len(slugs) < 2:
        return render(request, "studies/compare.html", context)
    try:
        found, own = reports.compare(actor=request.user, studies=[studies.run(request.user, slug) for slug in slugs])
    except (InputError, ConflictError) as error:
        return render(request, "studies/compare.html", context | {"problem": str(error)})
    sources = [report.source for report in own.values()]
    warnings = [f"{slug}: {warning}" for slug, report in own.items() for warning in report.warnings]
    parts = _parts(found, own)
    name, _, extension = request.GET.get("file", "").partition(".")
    if name in parts and extension == "svg":
        return chart_download(parts[name].chart, f"comparison-{name}.svg")
    if name in parts and (write := TABLE_WRITERS.get(extension)):
        pieces = write(parts[name].table, " ".join(sources), [*warnings, *LIMITS])
        return attachment(pieces, f"comparison-{name}.{extension}", CONTENT_TYPES[extension])
    return render(request, "studies/compare.html", context | {"found": found, "parts": parts, "warnings": warnings})


def _parts(found: Comparison, own: Mapping[str, StudyReport]) -> dict[str, _Part]:
    names = {slug: f"{r.figures.model} ({slug[4:10]})" if r.figures.model else slug for slug, r in own.items()}
    # An arm keeps its warning if any of the studies has it.
    labelled = {arm: name for report in own.values() for arm, name in report.names.items() if name != arm}
    totals = ", ".join(f"{count} in {names[slug]}" for slug, count in found.cells.items())
    note = f"Exploratory. On {found.shared_cells} shared cells, of {totals}. Intervals are over families alone."
    captions = [*(report.source for report in own.values()), note]

    def heads(row: Compared) -> tuple[str, str]:
        return " less ".join(names[slug] for slug in row.studies), labelled.get(row.arm, row.arm)

    def part(table: Table, rows: list[Compared], *, differences: bool) -> _Part:
        return _Part(
            table, ForestChart(table.title, [ForestRow(*heads(r), r.figure) for r in rows], "", captions, differences)
        )

    rates = Table(
        "Primary outcome",
        ["Study", "Arm", "Cells right", "Cells", "Rate", "95% low", "95% high", "Note"],
        [
            [*heads(r), round(r.cells_right, 2), r.cells, *spread(r.figure, Percent)[:3], r.figure.reason]
            for r in found.rates
        ],
        f"{note} A cell counts by the share of its readers who were right.",
    )
    contrasts = Table(
        "Paired differences, in points",
        ["Studies", "Arm", "Families", "Points", "95% low", "95% high", "Holm p", "Note"],
        [
            [*heads(r), r.figure.clusters, *spread(r.figure, Points)[:3], shown_as(Decimals, r.p_holm), r.figure.reason]
            for r in found.contrasts
        ],
        note,
    )
    return {
        "rates": part(rates, found.rates, differences=False),
        "differences": part(contrasts, found.contrasts, differences=True),
    }
