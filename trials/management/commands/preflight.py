import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from typing import Any

from django.core.management.base import CommandError

from trials.core.formats import jsontext
from trials.core.formats.tables import Percent, counted
from trials.core.memory.arm import SUFFIX
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.tasks.revision.checks.preflight import BaselineRow, Checks, OracleRow
from trials.core.tasks.revision.checks.tally import run_checks
from trials.core.tasks.revision.metrics import ERROR_MEANINGS
from trials.management.arms import ARM_HELP, arm_argument
from trials.management.base import BenchCommand, add_search, corpus_argument, positive, print_lines


class Command(BenchCommand):
    help = "Print a corpus's checks and its oracle and baseline tables. Exits with 1 if a check fails."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus", metavar="CORPUS", help="a file, or a stored or reference corpus's name")
        parser.add_argument(
            "--json", action="store_true", help="print JSON, with the curves of support by cap and by length"
        )
        parser.add_argument("--word-cap", type=positive, default=DEFAULT_WORD_CAP, help="default: %(default)s")
        add_search(parser)
        parser.add_argument("--arm", action="append", default=[], help=f"also check {ARM_HELP}")
        parser.add_argument("--api-key-env", metavar="VARIABLE", help="the variable that holds a server's key")

    def handle(self, *args: Any, corpus: str, json: bool, word_cap: int, **options: Any) -> None:
        content = corpus_argument(corpus)
        more_arms = [arm_argument(arm, content, options["api_key_env"], self.note) for arm in options["arm"]]
        with redirect_stdout(sys.stderr):  # A user's memory may print.
            checks = run_checks(content, word_cap, more_arms, options["search"], curves=json)
        print_lines([jsontext.pretty(checks)] if json else [*content.origin.sentences(), *_lines(content.name, checks)])
        if failed := checks.failed:
            raise CommandError(f"Failed: {', '.join(failed)}.")


def _lines(name: str, checks: Checks) -> Iterator[str]:
    yield f"{name}: {counted(checks.histories, 'history')}, status {checks.status}, word cap {checks.word_cap}\n"
    for row in checks.preflight:
        verdict = "INFO" if row.binding is False else "PASS" if row.passed else "FAIL"
        yield f"{verdict}  {row.check:<22} {row.detail}"
    if checks.unscorable:
        yield f"\nUnscorable, and left out of both tables: {', '.join(checks.unscorable)}"
    yield "\nOracle"
    yield from _table(checks.oracle, "arm", "support_in_packet")
    claims = {row.arm.removesuffix(SUFFIX): row for row in checks.oracle if row.claimed_share is not None}
    for arm, claim in claims.items():
        shares = f"{Percent(claim.evidence_share or 0)}, and it claims {Percent(claim.claimed_share or 0)}"
        yield f"{arm} names more sources than fit the cap. Only those that fit count: its evidence share is {shares}."
    if checks.oracle[0].kept_by_obstacle:
        yield "\nNeeded records that each arm kept, by obstacle"
        yield from _aligned(_by_obstacle(checks.oracle))
    yield "\nBaselines"
    yield from _table(checks.baselines, "name", "action_only")
    yield "\nLimits"
    yield from (f"- {limit}" for limit in checks.limits)


def _table(rows: Sequence[OracleRow | BaselineRow], name: str, outcome: str) -> Iterator[str]:
    cells = [[name, "grounded", outcome, *ERROR_MEANINGS, ""]]
    for row in rows:
        if row.grounded is None:
            blanks = ["-"] * (2 + len(ERROR_MEANINGS))
            cells.append([getattr(row, name), *blanks, "the oracle cannot read its own words"])
            continue
        counts = [f"{getattr(row, column)}/{row.histories}" for column in ("grounded", outcome)]
        errors = [f"{row.errors[error].count}/{row.errors[error].of}" for error in ERROR_MEANINGS]
        cells.append([getattr(row, name), *counts, *errors, getattr(row, "label", None) or ""])
    return _aligned(cells)


def _by_obstacle(rows: Sequence[OracleRow]) -> list[list[str]]:
    cells = [["arm", *rows[0].kept_by_obstacle, ""]]
    for row in rows:
        cells.append([row.arm, *(f"{kept.count}/{kept.of}" for kept in row.kept_by_obstacle.values()), row.label or ""])
    return cells


def _aligned(cells: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
