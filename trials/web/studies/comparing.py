"""Closed studies and model runs side by side."""

from typing import Any

from django.http import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from trials.core.errors import InputError
from trials.core.formats.tables import Decimals, Percent, Points, Table
from trials.core.reports import wording
from trials.core.reports.study.tables import spread
from trials.core.tasks.revision.claims import LIMITS
from trials.errors import ConflictError
from trials.presentation.charts import ForestChart, Tree, chart_download
from trials.presentation.downloads import attachment
from trials.presentation.report_files import CONTENT_TYPES, TABLE_WRITERS
from trials.presentation.requests import SignedInRequest
from trials.queries import studies
from trials.services.studies import reports


@require_safe
def compare(request: SignedInRequest) -> HttpResponseBase:
    closed = studies.run_by(request.user).exclude(closed_at=None).select_related("run").order_by("corpus", "-pk")
    slugs = list(dict.fromkeys(request.GET.getlist("study")))
    context: dict[str, Any] = {"offered": closed, "chosen": slugs}
    if len(slugs) < 2:
        return render(request, "studies/compare.html", context)
    try:
        found = reports.compare(actor=request.user, studies=[studies.run(request.user, slug) for slug in slugs])
    except (InputError, ConflictError) as error:
        return render(request, "studies/compare.html", context | {"problem": str(error)})
    sources = [wording.source(report) for report in found["reports"].values()]
    warnings = [f"{slug}: {warning}" for slug, report in found["reports"].items() for warning in report["warnings"]]
    parts = _parts(found, sources)
    name, _, extension = request.GET.get("file", "").partition(".")
    if name in parts and extension == "svg":
        return chart_download(parts[name]["chart"], f"comparison-{name}.svg")
    if name in parts and (write := TABLE_WRITERS.get(extension)):
        pieces = write(parts[name]["table"], " ".join(sources), [*warnings, *LIMITS])
        return attachment(pieces, f"comparison-{name}.{extension}", CONTENT_TYPES[extension])
    return render(request, "studies/compare.html", context | {"found": found, "parts": parts, "warnings": warnings})


def _parts(found: dict[str, Any], sources: list[str]) -> dict[str, dict[str, Any]]:
    names = {slug: f"{r['model']} ({slug[4:10]})" if r["model"] else slug for slug, r in found["reports"].items()}
    labels = {arm["arm"]: arm["label"] for r in found["reports"].values() for arm in r["arms"] if arm["label"]}
    totals = ", ".join(f"{count} in {names[slug]}" for slug, count in found["cells"].items())
    note = f"Exploratory. On {found['shared_cells']} shared cells, of {totals}. Intervals are over families alone."

    def arm(row: dict[str, Any]) -> str:
        return f"{row['arm']} ({labels[row['arm']]})" if row["arm"] in labels else str(row["arm"])

    rates = [(names[row["study"]], row) for row in found["rates"]]
    contrasts = [(f"{names[row['study']]} less {names[row['versus']]}", row) for row in found["contrasts"]]
    rate_table = Table(
        "Primary outcome",
        ["Study", "Arm", "Cells right", "Cells", "Rate", "95% low", "95% high", "Note"],
        [
            [name, arm(r), round(r["successes"], 2), r["trials"], *spread(r, Percent)[:3], r["reason"]]
            for name, r in rates
        ],
        f"{note} A cell counts by the share of its readers who were right.",
    )
    contrast_table = Table(
        "Paired differences, in points",
        ["Studies", "Arm", "Families", "Points", "95% low", "95% high", "Holm p", "Note"],
        [
            [name, arm(r), r["families"], *spread(r, Points)[:3], r["p_holm"] and Decimals(r["p_holm"]), r["reason"]]
            for name, r in contrasts
        ],
        note,
    )
    return {
        key: {
            "table": table,
            "chart": ForestChart(
                table.title, [Tree(name, arm(r), r) for name, r in rows], "", [*sources, note], key != "rates"
            ),
        }
        for key, table, rows in (("rates", rate_table, rates), ("differences", contrast_table, contrasts))
    }
