"""Detect, stream and write files of conversations: LoCoMo's, LongMemEval's, and version 2 of the bench's suite."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Annotated, Any, Literal, NamedTuple, TextIO

import msgspec

from trials.core.errors import InputError, TooLargeError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.json_files import Part, lines_of, parts_of
from trials.core.formats.text import Name, Text, Value, as_text_stream, check_name, naming_the_file, require_content
from trials.core.memory.history import MAX_MESSAGES, moment_of
from trials.core.memory.interface import Turn
from trials.core.tasks.recall.conversations import locomo, longmemeval
from trials.core.tasks.recall.conversations.assembly import Assembly, Said, Spool, TurnText, require_room_for_a_case
from trials.core.tasks.recall.conversations.suite import (
    MAX_ALTERNATIVES,
    Benchmark,
    Case,
    ConversationSuite,
    Origin,
    Scoring,
)
from trials.core.tasks.recall.suite import MAX_CASES
from trials.core.tasks.recall.suite_files import TABLE_SUFFIXES, name_from

MAX_FILE_BYTES = 8 * 1024**3

_MAX_CATEGORIES = 50
# How much of a file's start is read to detect its format.
_SNIFF_CHARS = 65536
_KEY = re.compile(r'(?<!\\)"(\w+)"\s*:')
_MOMENT_FORM = "a date such as 2031-03-04, or with a time, 2031-03-04 09:30"
_Moment = Annotated[
    str,
    msgspec.Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?$", description=_MOMENT_FORM),
]


class TurnEntry(Value, frozen=True, kw_only=True):
    # Needed only by a turn that is some case's evidence. No memory or reader gets it.
    id: Name | None = None
    speaker: Name
    date: _Moment
    text: TurnText


class ConversationEntry(Value, frozen=True):
    id: Name
    turns: Annotated[tuple[TurnEntry, ...], msgspec.Meta(max_length=MAX_MESSAGES)]


class CaseEntry(Value, frozen=True, kw_only=True):
    """A question. `expected` is text or a number, or null where the conversation does not hold the answer."""

    id: Name
    conversation: Name
    question: Text
    expected: Any
    category: Name | None = None
    date: _Moment | None = None
    evidence: tuple[Name, ...] = ()
    # By default, its conversation.
    cluster: Name | None = None
    scoring: Scoring = "whole"
    also_accepted: Annotated[tuple[Text, ...], msgspec.Meta(max_length=MAX_ALTERNATIVES)] = ()


class Head(Value, frozen=True, kw_only=True):
    format: Literal["revbench-recall"]
    version: Literal[2]
    name: str
    licence: Name | None = None


class SuiteFile(Head, frozen=True, kw_only=True):
    conversations: tuple[ConversationEntry, ...]
    cases: Annotated[tuple[CaseEntry, ...], msgspec.Meta(min_length=1, max_length=MAX_CASES)]


def _read_own_format(assembly: Assembly, parts: Iterable[Part]) -> Head:
    """Read a suite of version 2. The cases may come before their conversations, so they are added last."""
    head = {}
    cases: list[tuple[str, CaseEntry]] = []
    # Each turn's position, by its conversation's id and then its own.
    positions: dict[str, dict[str, int]] = {}
    for part in parts:
        if part.key not in SuiteFile.__struct_fields__:
            raise InputError.at(
                "$", f"unknown field {quoted(part.key)}.{suggestion(part.key, SuiteFile.__struct_fields__)}"
            )
        if part.key in Head.__struct_fields__:
            head[part.key] = part.value if part.position is None else [part.value]
        elif part.position is None:
            raise InputError.at(part.path, "expected a list.")
        elif part.key == "cases":
            require_room_for_a_case(part.path, len(cases))
            cases.append((part.path, jsontext.convert(part.value, CaseEntry, part.path)))
        else:
            entry = jsontext.convert(part.value, ConversationEntry, part.path)
            positions[entry.id] = _add_conversation(assembly, part.path, entry)
    for path, case in cases:
        _add_case(assembly, path, case, positions)
    return jsontext.convert(head | {"version": 2}, Head)


def _add_conversation(assembly: Assembly, path: str, entry: ConversationEntry) -> dict[str, int]:
    transcript = []
    positions: dict[str, int] = {}
    for position, turn in enumerate(entry.turns):
        place = f"{path}.turns[{position}]"
        if turn.id is not None and positions.setdefault(turn.id, position) != position:
            raise InputError.at(f"{place}.id", f"{quoted(turn.id)} is used twice.")
        transcript.append(Said(turn.speaker, *_date_and_time(f"{place}.date", turn.date), turn.text))
    assembly.add_conversation(path, entry.id, transcript)
    return positions


def _add_case(assembly: Assembly, path: str, entry: CaseEntry, positions: dict[str, dict[str, int]]) -> None:
    name = entry.conversation
    if name not in positions:
        raise InputError.at(
            f"{path}.conversation", f"there is no conversation {quoted(name)}.{suggestion(name, positions)}"
        )
    for turn_id in (turn_id for turn_id in entry.evidence if turn_id not in positions[name]):
        raise InputError.at(f"{path}.evidence", f"the conversation {quoted(name)} has no turn {quoted(turn_id)}.")
    if entry.expected is None and entry.scoring == "none":
        raise InputError.at(f"{path}.scoring", '"none" is for a rubric, and this case expects null.')
    if entry.also_accepted and (entry.expected is None or not all(map(str.strip, entry.also_accepted))):
        raise InputError.at(f"{path}.also_accepted", "it needs an expected answer, and none of its own may be empty.")
    date, time = _date_and_time(f"{path}.date", entry.date) if entry.date else (None, None)
    case = Case(
        id=entry.id,
        conversation=name,
        cluster=entry.cluster or name,
        question=entry.question,
        expected=None if entry.expected is None else assembly.answer_text(f"{path}.expected", entry.expected),
        category=entry.category,
        date=date,
        time=time,
        evidence=tuple(sorted({positions[name][turn_id] for turn_id in entry.evidence})),
        scoring=entry.scoring,
        also_accepted=entry.also_accepted,
    )
    assembly.add_case(path, case)


def _date_and_time(path: str, text: str) -> tuple[str, str | None]:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError.at(path, f"there is no such date or time as {quoted(text)}.") from None
    return moment.date().isoformat(), f"{moment:%H:%M}" if ":" in text else None


def as_file(suite: ConversationSuite, turns_of: Callable[[str], Sequence[Turn]]) -> Iterator[bytes]:
    """Yield a suite as a file of version 2, with positions as turn ids. `turns_of` takes a conversation's hash."""
    head = Head(format=suite.format, version=suite.version, name=suite.name, licence=suite.origin.licence)
    conversations = (ConversationEntry(c.id, _entries(turns_of(c.hash))) for c in suite.conversations)
    yield jsontext.encode(head).removesuffix(b"}")
    for key, entries in (("conversations", conversations), ("cases", map(_case_entry, suite.cases))):
        yield f',\n"{key}":['.encode()
        for index, entry in enumerate(entries):
            yield (b",\n" if index else b"\n") + jsontext.encode(entry)
        yield b"]"
    yield b"}\n"


def _entries(turns: Sequence[Turn]) -> tuple[TurnEntry, ...]:
    return tuple(
        TurnEntry(id=str(position), speaker=str(turn.speaker), date=moment_of(turn.date, turn.time), text=turn.text)
        for position, turn in enumerate(turns)
    )


def _case_entry(case: Case) -> CaseEntry:
    same = ("id", "conversation", "question", "expected", "category", "cluster", "scoring", "also_accepted")
    return CaseEntry(
        **{name: getattr(case, name) for name in same},
        date=moment_of(case.date, case.time) or None,
        evidence=tuple(map(str, case.evidence)),
    )


class Loaded(NamedTuple):
    suite: ConversationSuite
    spool: Spool


class _Layout(NamedTuple):
    name: Benchmark
    title: str
    keys: Sequence[str]
    licence: str
    categories: Sequence[str]
    # Adds one item of the file's list, given its path.
    add: Callable[[Assembly, str, Any], None]


_CORPUS_FORMAT = "revbench-corpus"
_BENCHMARKS = (
    _Layout("locomo", "LoCoMo", locomo.KEYS, locomo.LICENCE, [*locomo.CATEGORIES.values()], locomo.add_sample),
    _Layout(
        "longmemeval",
        "LongMemEval",
        longmemeval.KEYS,
        longmemeval.LICENCE,
        longmemeval.CATEGORIES,
        longmemeval.add_instance,
    ),
)


def path_holds_conversations(path: Path) -> bool:
    with naming_the_file(path), path.open("rb") as file:
        return holds_conversations(file, path.name)


def path_holds_a_corpus(path: Path) -> bool:
    with naming_the_file(path), path.open("rb") as file:
        return not path.name.lower().endswith(TABLE_SUFFIXES) and _head_of(file).get("format") == _CORPUS_FORMAT


def load_conversations(path: Path) -> Loaded:
    with naming_the_file(path), path.open("rb") as file:
        return read_conversations(file, path.name)


def holds_conversations(file: IO[bytes], filename: str) -> bool:
    """Return whether a file is a benchmark's own, or a suite of version 2. Raise if it can be no suite at all."""
    file.seek(0)
    require_content(file.read(_SNIFF_CHARS))
    if (size := file.seek(0, os.SEEK_END)) > MAX_FILE_BYTES:
        raise TooLargeError(f"The suite has {size:,} bytes. The limit is 8 GiB.")
    if filename.lower().endswith(TABLE_SUFFIXES):
        return False
    if _benchmark_reader(file):
        return True
    head = _head_of(file)
    if head.get("format") == _CORPUS_FORMAT:
        raise InputError('This is a corpus, and not a suite. A protocol names it as "corpus", with task = "revision".')
    if "version" in head:
        return bool(head["version"] == 2)
    return not {"conversations", "conversation"}.isdisjoint(_KEY.findall(_start_of(file)))


def _head_of(file: IO[bytes]) -> dict[str, Any]:
    """Return the file's format and version, if they come before any fault. The suite's reader reports the fault."""
    head = {}
    with suppress(InputError), as_text_stream(file) as text:
        for part in parts_of(text):
            if part.key in ("format", "version"):
                head[part.key] = part.value
            if len(head) == 2:
                break
    return head


def _start_of(file: IO[bytes]) -> str:
    with as_text_stream(file, errors="replace") as text:
        return text.read(_SNIFF_CHARS).lstrip()


def read_conversations(file: IO[bytes], filename: str) -> Loaded:
    """Read a file of conversations in any supported format. A benchmark's suite is named after its file."""
    assembly = Assembly()
    if items_of := _benchmark_reader(file):
        with as_text_stream(file) as text:
            benchmark = _read_benchmark(assembly, items_of(text))
        origin = _origin(file, assembly, benchmark.name, benchmark.licence)
        suite = _suite_of(assembly, name_from(filename), origin, benchmark.categories)
        suite = longmemeval.as_its_authors_score_it(suite)
    else:
        with as_text_stream(file) as text:
            head = _read_own_format(assembly, parts_of(text))
        suite = _suite_of(assembly, head.name, _origin(file, assembly, None, head.licence), ())
    return Loaded(suite, assembly.spool)


def _origin(file: IO[bytes], assembly: Assembly, benchmark: Benchmark | None, licence: str | None) -> Origin:
    file.seek(0)
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    repairs = {what: count for what, count in sorted(assembly.repairs.items()) if count}
    return Origin(benchmark=benchmark, licence=licence, sha256=sha256, repairs=repairs)


def _benchmark_reader(file: IO[bytes]) -> Callable[[TextIO], Iterator[Part]] | None:
    """Return the reader for a benchmark's items, which are a JSON list or JSON Lines. Return None for other files."""
    start = _start_of(file)
    if start.startswith("["):
        return parts_of
    keys = set(_KEY.findall(start))
    has_benchmark_keys = any(keys & set(known.keys) for known in _BENCHMARKS)
    is_an_item = has_benchmark_keys and not keys & {"format", "cases", "conversations"}
    return lines_of if start.startswith("{") and is_an_item else None


def _read_benchmark(assembly: Assembly, parts: Iterator[Part]) -> _Layout:
    """Read every item, and return the benchmark that the first one belongs to. The rest must belong to it too."""
    first = next(parts, None)
    if first is None:
        raise InputError.at("$", "the list is empty.")
    keys = set(first.value) if isinstance(first.value, dict) else set()
    benchmark = max(_BENCHMARKS, key=lambda known: len(keys.intersection(known.keys)))
    if len(keys.intersection(benchmark.keys)) < 2:
        wanted = " or ".join(f"of {known.title} ({', '.join(known.keys)})" for known in _BENCHMARKS)
        hint = ' This looks like a list of errata, which goes under "errata".' if "error_type" in keys else ""
        raise InputError.at(first.path, f"a suite that is a list must have the keys {wanted}.{hint}")
    for part in chain([first], parts):
        benchmark.add(assembly, part.path, part.value)
    return benchmark


def _suite_of(assembly: Assembly, name: str, origin: Origin, usual_categories: Sequence[str]) -> ConversationSuite:
    check_name(name)
    cases = tuple(assembly.cases.values())
    if not cases:
        raise InputError.at("$", "the file has no question.")
    found = dict.fromkeys(case.category for case in cases if case.category)
    if len(found) > _MAX_CATEGORIES:
        raise TooLargeError.at("$.cases", f"they have {len(found):,} categories. The limit is {_MAX_CATEGORIES}.")
    return ConversationSuite(
        format="revbench-recall",
        version=2,
        name=name,
        origin=origin,
        categories=tuple(category for category in usual_categories or found if category in found),
        conversations=tuple(assembly.conversations.values()),
        cases=cases,
    )
