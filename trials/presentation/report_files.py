"""A report as files: HTML, Markdown, each table as CSV and LaTeX, and each chart as SVG."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from django.contrib.staticfiles import finders
from django.http import StreamingHttpResponse
from django.template.loader import get_template, render_to_string

from trials.core.errors import utf8_lines
from trials.core.formats.table_files import (
    as_csv,
    as_latex,
    markdown_bullets,
    markdown_paragraphs,
    markdown_table,
    markdown_text,
)
from trials.core.formats.tables import counted
from trials.presentation.charts import Chart
from trials.presentation.downloads import attachment
from trials.presentation.reports import Exhibit, Report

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
_TABLE_WRITERS = {"csv": as_csv, "tex": as_latex}
# A function that writes each file, by the file's name.
Files = dict[str, Callable[[], Iterable[bytes]]]


def files_of(report: Report, markdown_name: str = "REPORT.md") -> Files:
    return {
        "report.html": partial(as_html, report),
        markdown_name: partial(as_markdown, report),
        **figure_files(report),
    }


def figure_files(report: Report) -> Files:
    heading = report.heading
    cautions = [*heading.all_warnings, *heading.limits]
    files: Files = {}
    for exhibit in (exhibit for exhibit in report.exhibits if not exhibit.is_text):
        for extension, write in _TABLE_WRITERS.items():
            files[f"{exhibit.name}.{extension}"] = partial(write, exhibit.table, heading.source, cautions)
        files |= {f"{name}.svg": partial(_as_svg, chart) for name, chart in exhibit.charts.items()}
    return files


def _as_svg(chart: Chart) -> list[bytes]:
    return [chart.as_svg().encode()]


def download(pieces: Iterable[bytes], filename: str) -> StreamingHttpResponse:
    return attachment(pieces, filename, CONTENT_TYPES[filename.rpartition(".")[2]])


def load_templates() -> None:
    """Load the templates ahead of time. Starting the template engine takes longer than drawing a report."""
    for name in ("report/file.html", "report/body.html", "charts/forest.svg", "charts/bars.svg", "charts/curves.svg"):
        get_template(name)


def as_html(report: Report) -> list[bytes]:
    """Render the report as one self-contained HTML file."""
    sheets = (Path(str(finders.find(f"revbench/{name}.css"))) for name in ("tokens", "site", "records", "studies"))
    css = "\n".join(sheet.read_text() for sheet in sheets)
    return [render_to_string("report/file.html", {"report": report, "css": css}).encode()]


def as_markdown(report: Report) -> Iterator[bytes]:
    return utf8_lines(_markdown_lines(report))


def _markdown_lines(report: Report) -> Iterator[str]:
    yield f"# {markdown_text(report.title)}\n"
    yield from markdown_paragraphs([report.question, f"{report.heading.source} {report.heading.imprint}"])
    for section in report.sections:
        yield f"## {section.title}\n"
        yield from markdown_paragraphs(section.paragraphs)
        if section.name == "findings" and (count := len(report.heading.all_warnings)):
            yield f'Read this with the {counted(count, "warning").removeprefix("1 ")} under "What limits the claim".\n'
        yield from markdown_bullets(f"{judged.gate.name}. {judged.sentence}" for judged in section.verdicts)
        yield from exhibits_as_markdown(section.exhibits)
        yield from (f"> {markdown_text(warning)}\n" for warning in (*section.warnings, *section.warnings_of_parts))
        yield from markdown_bullets(section.bullets)
    if report.appendix:
        yield "## Appendix\n"
        yield from exhibits_as_markdown(report.appendix)


def exhibits_as_markdown(exhibits: Iterable[Exhibit]) -> Iterator[str]:
    return (line for exhibit in exhibits for line in markdown_table(exhibit.table))
