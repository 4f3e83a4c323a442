import shlex
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from trials.core.errors import InputError, quoted, suggestion, unheard
from trials.core.evaluation import Evaluation, read_corpus
from trials.core.formats import jsontext
from trials.core.formats.tables import as_text
from trials.core.memory.arm import Arm, require_distinct
from trials.core.memory.built_in import USUAL
from trials.core.memory.interface import Turn
from trials.core.memory.packet import MAX_WORD_CAP
from trials.core.memory.search import Search
from trials.core.reports.tidy import category_records
from trials.core.retrieval import Retrieved, retrieval_record, retrieval_tables, retrieve, table_of_trials
from trials.core.runs.frozen import RANKING_BY
from trials.core.runs.protocol import PARTIAL, after_a_name
from trials.core.tasks.recall.conversations import files
from trials.core.tasks.recall.conversations.suite import ConversationSuite, notices_of, with_errata_at
from trials.core.tasks.recall.conversations.task import DEFAULT_WORD_CAP
from trials.core.tasks.recall.suite_files import load_suite
from trials.core.tasks.registry import MOST_LISTED
from trials.core.tasks.revision.corpus import Corpus
from trials.core.tasks.revision.reference import REFERENCES
from trials.management import result_folders
from trials.management.arms import ARM_HELP, arm_argument, conversation_arm
from trials.management.base import (
    BenchCommand,
    add_search,
    corpus_argument,
    positive,
    print_lines,
    progress_bars,
    use_database,
)
from trials.services.corpora import corpus_queries
from trials.services.runs import run_queries
from trials.services.runs.stores.base import file_named


class Command(BenchCommand):
    help = "Rank memories with no model: by a perfect reader's score on a corpus, or by evidence recall on a suite."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "dataset",
            metavar="CORPUS_OR_SUITE",
            help=f"{', '.join(REFERENCES)}, a file such as LoCoMo's own, or a stored corpus's or suite's name",
        )
        several: dict[str, Any] = {"nargs": "+", "action": "extend"}
        parser.add_argument("--arm", dest="arms", metavar="ARM", required=True, help=ARM_HELP, **several)
        parser.add_argument(
            "--word-cap", metavar="N", type=positive, help="default: 2048, or 512 on a labelled corpus", **several
        )
        add_search(parser)
        parser.add_argument("--out", metavar="DIR", type=Path, help="where to write the trials and the report")
        parser.add_argument("--limit", metavar="N", type=positive, help="read only N families or cases")
        parser.add_argument("--errata", metavar="FILE", type=Path, help="a list of LoCoMo's disputed answers")
        parser.add_argument("--api-key-env", metavar="VARIABLE", help="the variable that holds a server's key")
        parser.add_argument("--json", action="store_true", help="print JSON")

    def handle(self, *args: Any, dataset: str, word_cap: list[int] | None, **options: Any) -> None:
        caps = sorted(set(word_cap or ()))
        if len(caps) > MOST_LISTED or max(caps, default=0) > MAX_WORD_CAP:
            raise InputError(f"--word-cap: give at most {MOST_LISTED}, each of at most {MAX_WORD_CAP:,}.")
        if options["out"]:
            result_folders.require_room_for_retrieval(options["out"])
        if _names_a_corpus(dataset):
            self._on_a_corpus(corpus_argument(dataset), caps, **options)
        else:
            self._on_a_suite(dataset, caps or [DEFAULT_WORD_CAP], **options)

    def _on_a_corpus(
        self, corpus: Corpus, caps: list[int], *, arms: list[str], out: Path | None, **options: Any
    ) -> None:
        if options["errata"]:
            raise InputError(f"--errata is for LoCoMo, and {corpus.name} is a corpus.")
        memories = [arm_argument(argument, corpus, options["api_key_env"], self.note) for argument in arms]
        require_distinct(memories)
        found = rank_with_the_oracle(corpus, memories, caps, options["search"], options["limit"])
        if out:
            result_folders.write_retrieval(found.table, found.results, found.casebook, out)
        if options["json"]:
            print_lines([_corpus_json(corpus, found)])
        else:
            print_lines([repr(found), *(f"Warning: {warning}" for warning in found.table.heading.warnings)])
        folder = shlex.quote(str(out or "DIR"))
        self.note(f"To learn what to fix, {'' if out else 'add --out DIR, and then '}run: revbench explain {folder}")

    def _on_a_suite(self, name: str, caps: list[int], *, arms: list[str], out: Path | None, **options: Any) -> None:
        if options["search"] == "checklist":
            raise InputError("The checklist is for corpora. A suite's question is asked once.")
        memories = [conversation_arm(argument, options["api_key_env"]) for argument in arms]
        require_distinct(memories)
        suite, turns_of = _suite_argument(name)
        if options["errata"]:
            suite = with_errata_at(suite, options["errata"])
        if not any(case.evidence for case in suite.cases):
            raise InputError(f"No case of the suite {quoted(suite.name)} names its evidence.")
        found: list[Retrieved] = []
        with progress_bars() as show:
            for memory in memories:
                found += retrieve(suite, turns_of, memory, caps, options["limit"], partial(show, memory.name))
        flags = [] if options["limit"] is None else [PARTIAL]
        print_lines((_as_json if options["json"] else _as_text)(suite, flags, found))
        if out:
            from trials.core.reports.estimator import results_of  # SciPy stays out of start-up.

            table = table_of_trials(suite, flags, found)
            result_folders.write_retrieval(table, results_of(table), None, out)


def rank_with_the_oracle(
    corpus: Corpus, arms: Sequence[Arm], caps: Sequence[int], search: Search | None = None, limit: int | None = None
) -> Evaluation:
    with progress_bars() as show:
        watch = partial(show, corpus.name)
        return read_corpus(
            corpus, arms, caps or [USUAL[corpus.style].word_cap], search=search, limit=limit, watch=watch
        )


def _names_a_corpus(name_or_path: str) -> bool:
    """Return whether the argument names a corpus. A stored suite goes before a stored corpus of the same name."""
    if path := file_named(name_or_path, Path()):
        return files.path_holds_a_corpus(path)
    if name_or_path in REFERENCES:
        return True
    use_database()
    corpora = list(corpus_queries.visible(None).values_list("name", flat=True))
    suites = run_queries.every_suite_name()
    if name_or_path not in (*suites, *corpora):
        hint = suggestion(name_or_path, [*REFERENCES, *corpora, *suites])
        raise InputError(f"There is no stored suite or corpus {quoted(name_or_path)}.{hint}")
    return name_or_path not in suites


def _corpus_json(corpus: Corpus, found: Evaluation) -> str:
    heading = found.table.heading
    head = {"format": "revbench-retrieval", "version": 1, "corpus": corpus.name, "status": corpus.status}
    estimates = {"summary": found.summary, "levels": list(category_records(found.results))}
    return jsontext.pretty(head | {"flags": heading.flags, "warnings": heading.warnings} | estimates, width=400)


def _suite_argument(name_or_path: str) -> tuple[ConversationSuite, Callable[[str], Sequence[Turn]]]:
    """Return the suite, and a function that loads a conversation's turns. A file needs no database."""
    if path := file_named(name_or_path, Path()):
        if files.path_holds_conversations(path):
            suite, spool = files.load_conversations(path)
            return suite, spool.turns
        load_suite(path, None, None, unheard)  # This raises a better error if the file is not a suite at all.
    elif isinstance(stored := run_queries.stored_suite(name_or_path), ConversationSuite):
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
