from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from trials.core.errors import InputError, quoted, unheard
from trials.core.formats import jsontext
from trials.core.formats.tables import as_text
from trials.core.memory.arm import arm_faults
from trials.core.memory.interface import Turn
from trials.core.memory.packet import MAX_WORD_CAP
from trials.core.retrieval import Retrieved, retrieval_record, retrieval_tables, retrieve
from trials.core.runs.frozen import RANKING_BY
from trials.core.runs.protocol import PARTIAL, after_a_name
from trials.core.tasks.recall.conversations import files
from trials.core.tasks.recall.conversations.suite import ConversationSuite, notices_of, with_errata_at
from trials.core.tasks.recall.conversations.task import DEFAULT_WORD_CAP
from trials.core.tasks.recall.suite_files import load_suite
from trials.core.tasks.registry import MOST_LISTED
from trials.management.arms import conversation_arm
from trials.management.base import BenchCommand, positive, print_lines, progress_bars, use_database
from trials.services.runs import run_queries
from trials.services.runs.stores.base import file_named

_ARM_HELP = "a built-in, installed or registered arm's NAME, NAME=URL or NAME=PROTOCOL"


class Command(BenchCommand):
    help = "Measure evidence recall by category on a suite of conversations, with no model."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("suite", metavar="SUITE", help="a file, such as LoCoMo's own, or a stored suite's name")
        several: dict[str, Any] = {"nargs": "+", "action": "extend"}
        parser.add_argument("--arm", dest="arms", metavar="ARM", required=True, help=_ARM_HELP, **several)
        parser.add_argument("--word-cap", metavar="N", type=positive, help=f"default: {DEFAULT_WORD_CAP}", **several)
        parser.add_argument("--limit", metavar="N", type=positive, help="ask only N cases, spread over the categories")
        parser.add_argument("--errata", metavar="FILE", type=Path, help="a list of LoCoMo's disputed answers")
        parser.add_argument("--api-key-env", metavar="VARIABLE", help="the variable that holds a server's key")
        parser.add_argument("--json", action="store_true", help="print JSON, with each case's recall")

    def handle(self, *args: Any, suite: str, arms: list[str], limit: int | None, **options: Any) -> None:
        caps = sorted(set(options["word_cap"] or [DEFAULT_WORD_CAP]))
        if len(caps) > MOST_LISTED or caps[-1] > MAX_WORD_CAP:
            raise InputError(f"--word-cap: give at most {MOST_LISTED}, each of at most {MAX_WORD_CAP:,}.")
        memories = [conversation_arm(argument, options["api_key_env"]) for argument in arms]
        if faults := list(arm_faults([memory.name for memory in memories])):
            raise InputError("The arms were refused.", faults)
        content, turns_of = _suite_argument(suite)
        if options["errata"]:
            content = with_errata_at(content, options["errata"])
        if not any(case.evidence for case in content.cases):
            raise InputError(f"No case of the suite {quoted(content.name)} names its evidence.")
        found: list[Retrieved] = []
        with progress_bars() as show:
            for memory in memories:
                found += retrieve(content, turns_of, memory, caps, limit, partial(show, memory.name))
        flags = [] if limit is None else [PARTIAL]
        print_lines((_as_json if options["json"] else _as_text)(content, flags, found))


def _suite_argument(name_or_path: str) -> tuple[ConversationSuite, Callable[[str], Sequence[Turn]]]:
    """Return the suite, and a function that loads a conversation's turns. A file needs no database."""
    if path := file_named(name_or_path, Path()):
        if files.path_holds_conversations(path):
            suite, spool = files.load_conversations(path)
            return suite, spool.turns
        load_suite(path, None, None, unheard)  # This raises a better error if the file is not a suite at all.
    else:
        use_database()
        if isinstance(stored := run_queries.stored_suite(name_or_path), ConversationSuite):
            return stored, run_queries.turns_of
    raise InputError(
        f"{quoted(name_or_path)} marks no evidence. Give LoCoMo's file, LongMemEval's, or a suite of version 2."
    )


def _as_json(suite: ConversationSuite, flags: list[str], found: Sequence[Retrieved]) -> Iterator[str]:
    head = {"format": "revbench-retrieval", "version": 1, "suite": suite.name, "flags": flags, "origin": suite.origin}
    yield jsontext.pretty(
        head | {"notices": list(notices_of(suite)), "arms": list(map(retrieval_record, found))}, width=400
    )


def _as_text(suite: ConversationSuite, flags: list[str], found: Sequence[Retrieved]) -> Iterator[str]:
    tables = list(retrieval_tables(found))
    for table in tables:
        yield from as_text(table)
        yield ""
    yield f"Suite {suite.name}{after_a_name(flags)}. {tables[0].note}".strip()
    yield from notices_of(suite)
    yield from dict.fromkeys(f"Version of {one.arm.name}: {one.version}." for one in found if RANKING_BY in one.version)
    yield from dict.fromkeys(f"Warning: {warning}" for one in found for warning in one.warnings)
