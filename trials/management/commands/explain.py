from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.reports.explanation import CASEBOOK_FILE, Explanation, SuiteExplanation, casebook_in
from trials.core.tasks.revision.task import RevisionTask
from trials.management import result_folders
from trials.management.base import BenchCommand, print_lines


class Command(BenchCommand):
    help = "Say what to fix in a memory, from a folder of results. It shows parts of the keys."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", metavar="DIR", type=Path, help="from `retrieval` or `run`, or a study's bundle")
        parser.add_argument("--arm", help="default: every arm")
        parser.add_argument("--history", metavar="ID", help="show what became of each message that it needs")
        parser.add_argument("--json", action="store_true", help="print JSON")

    def handle(self, *args: Any, folder: Path, arm: str | None, history: str | None, **options: Any) -> None:
        casebook = casebook_in(folder)
        found = Explanation(casebook, arm, history) if casebook else _of_a_suite(folder, arm, history)
        print_lines([jsontext.pretty(found.as_dict(), width=200) if options["json"] else repr(found)])


def _of_a_suite(folder: Path, arm: str | None, case: str | None) -> SuiteExplanation:
    try:
        table = result_folders.read_table(folder)
    except InputError as error:
        raise InputError(f"{folder} cannot be explained: {error}") from None
    if table.heading.task == RevisionTask.name:
        raise InputError(
            f"{folder} cannot be explained: it has scores, but no {CASEBOOK_FILE} and no bundle.zip. "
            "A run on a private corpus writes its bundle only with --include-private."
        )
    return SuiteExplanation(table, arm, case)
