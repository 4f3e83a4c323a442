"""A study's report as charts and documents."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string

from trials.core.formats import markdown
from trials.core.formats.latex import as_latex
from trials.core.formats.tables import as_csv
from trials.core.reports import wording
from trials.core.reports.study.tables import CAUSES
from trials.core.reports.study.tables import tables as tables_of
from trials.core.reports.wording import Report
from trials.core.surrogates import utf8_lines
from trials.errors import NotFoundError
from trials.presentation.charts import Bar, BarChart, BarGroup, Chart, ForestChart, Tree

CONTENT_TYPES = {
    "html": "text/html; charset=utf-8",
    "md": "text/markdown; charset=utf-8",
    "svg": "image/svg+xml",
    "csv": "text/csv; charset=utf-8",
    "tex": "application/x-tex",
}
TABLE_WRITERS = {"csv": as_csv, "tex": as_latex}


def charts(report: Report) -> dict[str, Chart]:
    """Each is named after the table that holds its numbers, apart from the two for gates."""
    arms, source = report["arms"], wording.source(report)
    labels, exploratory = {arm["arm"]: arm["label"] for arm in arms}, [source, "Exploratory."]

    def label_of(figure: dict[str, Any]) -> str:
        return labels[figure["arm"]] or labels.get(figure["versus"]) or ""

    def gates(title: str, *, differences: bool) -> ForestChart:
        chosen = [gate for gate in report["gates"] if bool(gate["versus"]) == differences]
        trees = [
            Tree(
                g["name"],
                " less ".join(filter(None, (g["arm"], g["versus"]))),
                g,
                g["above"] or g["below"] or 0,
                g["verdict"],
            )
            for g in chosen
        ]
        warned = [f"{g['name']}: {g['reason']}" for g in chosen if label_of(g)]
        return ForestChart(title, trees, "margin", [source, *warned], differences)

    def bars(title: str, series: Iterable[str], of_arm: Any) -> BarChart:
        return BarChart(title, list(series), [BarGroup(a["arm"], a["label"], of_arm(a)) for a in arms], exploratory)

    contrasts = [Tree(f"{c['arm']} less {c['versus']}", label_of(c), c) for c in report["contrasts"]]
    rates = [Tree(arm["arm"], arm["label"] or "", arm, arm["oracle"]["estimate"]) for arm in arms]
    best = max(row["primary"] for row in report["baselines"])
    baseline = f"The best baseline grounds {best} of {report['baselines'][0]['histories']} histories."
    found: dict[str, Any] = {
        "gated-contrasts": gates("Gated contrasts against their margins, in points", differences=True),
        "gated-rates": gates("Gated rates against their margins", differences=False),
        "contrasts": ForestChart("Other contrasts on the primary outcome, in points", contrasts, "", exploratory, True),
        "rates": ForestChart("Primary outcome by arm", rates, "oracle", [*exploratory, baseline], False),
        "grounded": bars(
            "Right actions, and grounded ones",
            ["Action only", "Grounded"],
            lambda arm: [Bar(figure["successes"], arm["trials"]) for figure in (arm["outcomes"]["action_only"], arm)],
        ),
        "failures": bars(
            "Decisions that failed, by cause",
            (cause.replace("_", " ").capitalize() for cause in CAUSES),
            lambda arm: [Bar(arm["failures"][cause], arm["decisions"]) for cause in CAUSES],
        ),
    }
    return {name: chart for name, chart in found.items() if getattr(chart, "trees", True)}


def page_context(report: Report) -> dict[str, Any]:
    drawn, found = charts(report), {name: table for name, table in tables_of(report).items() if table.rows}
    sections = [
        {"name": name, "table": table, "charts": {key: drawn[key] for key in drawn if _table_for(key) == name}}
        for name, table in found.items()
    ]
    return {"report": report, "source": wording.source(report), "sections": sections}


def _table_for(chart: str) -> str:
    return "gates" if chart.startswith("gated") else chart


def document(report: Report, name: str, extension: str) -> Iterable[bytes]:
    if (name, extension) == ("report", "html"):
        css = "\n".join(
            Path(str(finders.find(f"revbench/{sheet}.css"))).read_text()
            for sheet in ("tokens", "site", "records", "studies")
        )
        return [render_to_string("report/file.html", page_context(report) | {"css": css}).encode()]
    if (name, extension) == ("report", "md"):
        return utf8_lines(_markdown(report))
    if extension == "svg" and (chart := charts(report).get(name)):
        return [chart.as_svg().encode()]
    if (write := TABLE_WRITERS.get(extension)) and (table := tables_of(report).get(name)):
        return write(table, wording.source(report), [*report["warnings"], *report["limits"]])
    raise NotFoundError("This report has no such file.")


def _markdown(report: Report) -> Iterator[str]:
    yield f"# {markdown.escaped(report['question'] or report['slug'])}\n"
    yield f"{markdown.escaped(wording.source(report))}\n"
    yield f"Report version {report['version']}. Lock hash `{report['lock_hash']}`.\n"
    yield from (f"> {markdown.escaped(warning)}\n" for warning in report["warnings"])
    yield "## Verdicts\n"
    yield from markdown.bullets([f"{g['name']}. {g['sentence']}" for g in report["gates"]] or ["No gate was locked."])
    for table in tables_of(report).values():
        yield from markdown.table(table) if table.rows else ()
    yield "## Amendments\n"
    entries = [
        f"{e['at']}, {' of '.join(filter(None, (e['kind'], e['history'])))}: {e['text']}" for e in report["amendments"]
    ]
    yield from markdown.bullets(entries or ["None."])
    yield "## Limits on claims\n"
    yield from markdown.bullets(report["limits"])
