"""A comparison as sections, which the Compare page and the files of `revbench compare` share."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from trials.core.formats import markdown
from trials.core.reports.scores.comparison import Comparison
from trials.core.reports.scores.comparison_tables import basis, comparison_parts
from trials.core.surrogates import utf8_lines
from trials.presentation import report_files
from trials.presentation.charts import ForestChart, ForestRow
from trials.presentation.report_files import Section

_TITLE = "Comparison"


def sections(found: Comparison, noun: str = "Run") -> list[Section]:
    heading = found.heading
    shown = []
    for name, part in comparison_parts(found, noun).items():
        rows = [ForestRow(*labels, figure) for labels, figure in zip(part.labels(), part.figures, strict=True)]
        captions = [part.said_once, basis(found), heading.source]
        chart = ForestChart(part.table.title, rows, "", captions, part.of_differences, heading.of_task.words.clusters)
        chart.limits = heading.limits
        shown.append(Section(name, part.table, {name: chart}))
    return shown


def files(found: Comparison, noun: str = "Run") -> dict[str, Callable[[], Iterable[bytes]]]:
    """By name."""
    shown = sections(found, noun)
    heading = replace(found.heading, warnings=[*found.left_out, *found.heading.warnings])
    return {
        "report.html": partial(_report_html, found, shown),
        "REPORT.md": lambda: utf8_lines(_report_lines(found, shown)),
        **report_files.figure_files(shown, heading),
    }


def _report_html(found: Comparison, shown: list[Section]) -> list[bytes]:
    return [report_files.standalone_html(_TITLE, "report/comparison.html", {"found": found, "sections": shown})]


def _report_lines(found: Comparison, shown: list[Section]) -> Iterator[str]:
    yield f"# {_TITLE}\n"
    yield f"{markdown.escaped(found.heading.source)}\n"
    yield from (f"> {markdown.escaped(warning)}\n" for warning in found.heading.all_warnings)
    yield "## Left out\n"
    yield from markdown.bullets(found.left_out or ["Nothing."])
    for section in shown:
        yield from markdown.table(section.table)
    yield "## Limits\n"
    yield from markdown.bullets(found.heading.limits)
