from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from trials.core.errors import InputError
from trials.core.formats.tables import as_text, counted
from trials.core.reports.comparison import (
    CLUSTERS_OF_A_COLLAPSE,
    MOST_COMPARED,
    Comparison,
    basis,
    compare,
    comparison_panels,
    flip_lines,
    regression_line,
)
from trials.core.reports.table import TrialTable
from trials.management import result_folders
from trials.management.base import BenchCommand, print_lines
from trials.presentation import report_files
from trials.presentation.reports import report_of_comparison


class Command(BenchCommand):
    help = "Set finished runs, experiments or retrievals side by side, from their folders alone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folders", metavar="DIR", type=Path, nargs="+", help="a folder that `run` or `retrieval` wrote"
        )
        parser.add_argument(
            "--out", metavar="DIR", type=Path, help="where to write a report, its tables and its charts"
        )
        parser.add_argument(
            "--fail-on-regression",
            action="store_true",
            help="given BASE and NEW, exit with 1 if NEW is significantly lower, and with 2 if nothing can be tested",
        )
        parser.add_argument(
            "--max-fall",
            metavar="POINTS",
            type=_points,
            help="as --fail-on-regression, but also fail on any fall of more than this, significant or not",
        )
        parser.add_argument(
            "--metric",
            metavar="NAME",
            nargs="+",
            action="extend",
            help="what to compare on (default: the metrics that rank, and with --fail-on-regression those of evidence)",
        )

    def handle(
        self, *args: Any, folders: list[Path], out: Path | None, fail_on_regression: bool, **options: Any
    ) -> None:
        fail_on_regression |= options["max_fall"] is not None
        if len(folders) > MOST_COMPARED:
            raise InputError(f"That is {len(folders)} folders. The limit is {MOST_COMPARED}.")
        if fail_on_regression and len(folders) != 2:
            raise InputError("--fail-on-regression takes two folders: BASE and NEW.")
        if out and result_folders.holds_results(out):
            raise InputError(f"{out} holds a run, whose report this would replace. Give --out another folder.")
        tables, unread = _read(folders)
        found = compare(tables, for_regressions=fail_on_regression, names=options["metric"] or ()) if tables else None
        left_out = unread + (found.left_out if found else [])
        if found is None or len(found.results) < min(2, len(folders)):
            raise InputError("There is nothing to compare.", left_out)
        found = found._replace(left_out=left_out)
        print_lines(_lines(found))
        for warning in found.heading.all_warnings:
            self.note(f"Warning: {warning}")
        if out:
            result_folders.write_files(report_files.files_of(report_of_comparison(found)), out)
        if fail_on_regression:
            self._require_no_regression(found, 100 if options["max_fall"] is None else options["max_fall"])

    def _require_no_regression(self, found: Comparison, max_fall: float) -> None:
        tested = [difference for difference in found.differences if difference.is_testable]
        clusters = found.heading.words.clusters
        comparisons = counted(len(tested), "comparison")
        if not tested:
            raise InputError(f"Nothing can be tested. That takes an arm that both have, on two {clusters} or more.")
        if lower := [regression_line(found, one) for one in tested if one.is_regression or one.fall > max_fall]:
            raise CommandError("\n  ".join([f"Regressions in {len(lower)} of {comparisons}:", *lower]))
        if any(difference.is_collapse for difference in tested):
            raise InputError(
                f"A score fell from 100% to 0%, but testing that takes {CLUSTERS_OF_A_COLLAPSE} {clusters}."
            )
        base, new = ({one.setting.arm for one in results.arms} for results in found.results.values())
        if base - new and new - base:
            raise InputError(f"{min(new - base)} is not tested against {min(base - new)}. Give the two the same name.")
        self.stdout.write(f"No regression is shown, in {comparisons}. The intervals say how large one could be.")
        if (worst := max(tested, key=lambda one: one.fall)).fall > 0:
            self.stdout.write(f"The largest fall could be chance: {regression_line(found, worst)}")


def _points(text: str) -> float:
    if not 0 <= (points := float(text)) <= 100:
        raise ArgumentTypeError(f"{text!r} is not a number of points from 0 to 100")
    return points


def _read(folders: Sequence[Path]) -> tuple[dict[str, TrialTable], list[str]]:
    """Return the folders' tables by name, and the reason for each folder that could not be read."""
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = list(map(str, folders))
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    tables = {}
    unread = []
    for name, folder in zip(names, folders, strict=True):
        try:
            tables[name] = result_folders.read_table(folder)
        except InputError as error:
            unread.append(f"{folder} is left out: {error}")
    return tables, unread


def _lines(found: Comparison) -> Iterator[str]:
    for panel in comparison_panels(found).values():
        table = panel.table.without(["Note", *panel.in_common])
        yield from as_text(table._replace(title=f"{table.title}. {panel.said_once}".strip()))
        yield ""
    yield from flip_lines(found)
    yield basis(found)
    yield from (f"{name}: {results.heading.source}" for name, results in found.results.items())
    yield from found.left_out
