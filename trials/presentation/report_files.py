"""A report as charts and documents."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from django.contrib.staticfiles import finders
from django.http import StreamingHttpResponse
from django.template.loader import get_template, render_to_string

from trials.core.formats import markdown
from trials.core.formats.latex import as_latex
from trials.core.formats.tables import Table, as_csv
from trials.core.formats.terms import in_a_sentence, readable_time
from trials.core.memory.built_in import named
from trials.core.reports.figures import ArmContrast
from trials.core.reports.report import EXPLORATORY, Report, Shares
from trials.core.reports.scores.sheet import Heading
from trials.core.reports.verdicts import arms_of, verdict_of
from trials.core.surrogates import utf8_lines
from trials.errors import NotFoundError
from trials.presentation.charts import Bar, BarChart, BarGroup, Chart, ForestChart, ForestRow
from trials.presentation.downloads import attachment
from trials.presentation.plain_names import with_plain_names

CONTENT_TYPES = {
    "html": "text/html; charset=utf-8",
    "md": "text/markdown; charset=utf-8",
    "json": "application/json",
    "jsonl": "application/jsonl; charset=utf-8",
    "zip": "application/zip",
    "svg": "image/svg+xml",
    "csv": "text/csv; charset=utf-8",
    "tex": "application/x-tex",
}
TABLE_WRITERS = {"csv": as_csv, "tex": as_latex}


class Section(NamedTuple):
    name: str
    table: Table
    charts: dict[str, Chart]


def charts(report: Report) -> dict[str, Chart]:
    """Each is named after the table that holds its numbers, apart from the two for gates."""
    figures = report.figures
    words = report.words
    tables = report.tables()
    labels = {row.condition: row.label or "" for row in figures.conditions}
    exploratory = [report.source, EXPLORATORY]
    ceilings, about_ceilings = report.ceilings()

    def gates(title: str, *, differences: bool) -> ForestChart:
        chosen = [gate for gate in figures.gates if bool(gate.versus) == differences]
        entries = [ForestRow(gate.name, arms_of(gate), gate, gate.margin, verdict_of(gate)) for gate in chosen]
        labelled = [gate for gate in chosen if any(map(labels.get, gate.conditions))]
        warned = [f"{gate.name}: {with_plain_names(gate.reason or '')}" for gate in labelled]
        return ForestChart(title, entries, "margin", [report.source, *warned], differences)

    def bars(shares: Shares) -> BarChart:
        groups = [
            BarGroup(name, labels[name], [Bar(part, shares.wholes[name]) for part in parts])
            for name, parts in shares.parts.items()
        ]
        return BarChart(shares.title, shares.series, groups, exploratory)

    def contrasts(name: str, rows: Sequence[ArmContrast]) -> ForestChart:
        names = report.names
        entries = [ForestRow(names[row.condition], f"minus {in_a_sentence(names[row.versus])}", row) for row in rows]
        return ForestChart(f"{tables[name].title}, in points", entries, "", exploratory, True)

    rates = [
        ForestRow(named(row.condition), labels[row.condition], row, ceilings.get(row.condition))
        for row in figures.conditions
    ]
    forests = {
        "gated-contrasts": gates("Claimed differences against their margins, in points", differences=True),
        "gated-rates": gates("Claimed rates against their margins", differences=False),
        "contrasts": contrasts("contrasts", figures.contrasts),
        "rates": ForestChart(
            tables["rates"].title, rates, "a perfect reader" if ceilings else "", exploratory + about_ceilings, False
        ),
    }
    if lead := report.lead:
        entries = [
            ForestRow(named(row.condition), labels[row.condition], row.outcomes[lead.metric], lead.chance)
            for row in figures.conditions
        ]
        forests["lead"] = ForestChart(tables["lead"].title, entries, "chance" * bool(lead.chance), exploratory, False)
        forests["lead-contrasts"] = contrasts("lead-contrasts", lead.contrasts)
    for forest in forests.values():
        forest.clusters = words.clusters
    drawn: dict[str, Chart] = {name: forest for name, forest in forests.items() if forest.entries}
    drawn |= {name: bars(shares) for name, shares in report.shares().items()}
    for chart in drawn.values():
        chart.limits = report.limits
    return drawn


def sections(report: Report) -> list[Section]:
    drawn = charts(report)
    return [
        Section(name, table, {key: chart for key, chart in drawn.items() if _table_for(key) == name})
        for name, table in report.tables().items()
        if table.rows
    ]


def _table_for(chart: str) -> str:
    return "gates" if chart.startswith("gated") else chart


def as_html(
    report: Report, before: Sequence[Section] = (), after: Sequence[Section] = (), findings: Sequence[str] = ()
) -> bytes:
    context = {"report": report, "findings": findings, "sections": [*before, *sections(report), *after]}
    return standalone_html(report.title, "report/body.html", context)


def load_templates() -> None:
    """Starting the template engine imports every app's tags, which takes longer than drawing a report."""
    for name in ("report/file.html", "report/body.html", "charts/forest.svg", "charts/bars.svg", "charts/curves.svg"):
        get_template(name)


def standalone_html(title: str, body_template: str, context: Mapping[str, Any]) -> bytes:
    """One file that needs no other."""
    sheets = (Path(str(finders.find(f"revbench/{name}.css"))) for name in ("tokens", "site", "records", "studies"))
    frame = {"title": title, "body": body_template, "css": "\n".join(sheet.read_text() for sheet in sheets)}
    return render_to_string("report/file.html", {**context, **frame}).encode()


def figure_files(shown: Sequence[Section], heading: Heading) -> dict[str, Callable[[], Iterable[bytes]]]:
    """Each table as CSV and as LaTeX, and each chart as SVG, by the file's name."""
    cautions = [*heading.all_warnings, *heading.limits]
    files: dict[str, Callable[[], Iterable[bytes]]] = {}
    for section in shown:
        for extension, write in TABLE_WRITERS.items():
            files[f"{section.name}.{extension}"] = partial(write, section.table, heading.source, cautions)
        files |= {f"{name}.svg": partial(_as_svg, chart) for name, chart in section.charts.items()}
    return files


def _as_svg(chart: Chart) -> list[bytes]:
    return [chart.as_svg().encode()]


def download(pieces: Iterable[bytes], filename: str) -> StreamingHttpResponse:
    return attachment(pieces, filename, CONTENT_TYPES[filename.rpartition(".")[2]])


def document(report: Report, name: str, extension: str) -> Iterable[bytes]:
    if (name, extension) == ("report", "html"):
        return [as_html(report)]
    if (name, extension) == ("report", "md"):
        return utf8_lines(_markdown(report))
    if extension == "svg" and (chart := charts(report).get(name)):
        return _as_svg(chart)
    if (write := TABLE_WRITERS.get(extension)) and (table := report.tables().get(name)):
        return write(table, report.source, [*report.warnings, *report.limits])
    raise NotFoundError("This report has no such file.")


def _markdown(report: Report) -> Iterator[str]:
    yield f"# {markdown.escaped(report.question or report.title)}\n"
    yield from (f"{markdown.escaped(line)}\n" for line in (report.source, report.imprint))
    yield from (f"> {markdown.escaped(warning)}\n" for warning in report.warnings)
    yield "## Verdicts\n"
    yield from markdown.bullets([f"{gate.name}. {text}" for gate, text in report.verdicts] or ["No gate was locked."])
    for table in report.tables().values():
        yield from markdown.table(table) if table.rows else ()
    yield "## Amendments\n"
    entries = [
        f"{readable_time(entry.at)}, {' of '.join(filter(None, (entry.kind, entry.subject)))}: {entry.text}"
        for entry in report.amendments or ()
    ]
    yield from markdown.bullets(entries or ["None."])
    yield "## Limits on claims\n"
    yield from markdown.bullets(report.limits)
