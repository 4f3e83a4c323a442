"""Knows a file of conversations by its shape, and reads it as a stream."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO

from trials.core.errors import InputError, TooLargeError
from trials.core.formats.json_files import Part, lines_of, parts_of
from trials.core.formats.text import as_text_stream, check_name, require_content
from trials.core.tasks.recall.conversations import locomo, longmemeval, own_format
from trials.core.tasks.recall.conversations.assembly import Assembly
from trials.core.tasks.recall.conversations.suite import Benchmark, ConversationSuite, Origin
from trials.core.tasks.recall.conversations.transcripts import Spool
from trials.core.tasks.recall.suite_files import TABLE_SUFFIXES, name_from, naming_the_file

MAX_FILE_BYTES = 8 * 1024**3
MAX_CATEGORIES = 50

# What may come before a file's first bracket.
_MOST_LEADING_CHARS = 65536
_KEY = re.compile(r'(?<!\\)"(\w+)"\s*:')


class Loaded(NamedTuple):
    suite: ConversationSuite
    spool: Spool


class _Shape(NamedTuple):
    benchmark: Benchmark
    title: str
    keys: Sequence[str]
    licence: str
    categories: Sequence[str]
    # Takes an item of the file's list, with its path.
    add: Callable[[Assembly, str, Any], None]


_SHAPES = (
    _Shape("locomo", "LoCoMo", locomo.KEYS, locomo.LICENCE, [*locomo.CATEGORIES.values()], locomo.add_sample),
    _Shape(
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


def load_conversations(path: Path) -> Loaded:
    with naming_the_file(path), path.open("rb") as file:
        return read_conversations(file, path.name)


def holds_conversations(file: IO[bytes], filename: str) -> bool:
    """Whether it is a benchmark's own file, or a suite of version 2. Raises if it is no suite of any kind."""
    file.seek(0)
    require_content(file.read(_MOST_LEADING_CHARS))
    if (size := file.seek(0, os.SEEK_END)) > MAX_FILE_BYTES:
        raise TooLargeError(f"The suite has {size:,} bytes. The limit is 8 GiB.")
    if filename.lower().endswith(TABLE_SUFFIXES):
        return False
    if _benchmark_reader(file):
        return True
    head = _head_of(file)
    if head.get("format") == "revbench-corpus":
        raise InputError('This is a corpus, and not a suite. A protocol names it as "corpus", with task = "revision".')
    if "version" in head:
        return bool(head["version"] == 2)
    return not {"conversations", "conversation"}.isdisjoint(_KEY.findall(_start_of(file)))


def _head_of(file: IO[bytes]) -> dict[str, Any]:
    """The file's format and version, if they come before any fault. The suite's own reader reports that."""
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
        return text.read(_MOST_LEADING_CHARS).lstrip()


def read_conversations(file: IO[bytes], filename: str) -> Loaded:
    """A benchmark's suite is named after its file."""
    assembly = Assembly()
    if items_of := _benchmark_reader(file):
        with as_text_stream(file) as text:
            shape = _read_benchmark(assembly, items_of(text))
        origin = _origin(file, assembly, shape.benchmark, shape.licence)
        suite = longmemeval.as_its_authors_score_it(_suite_of(assembly, name_from(filename), origin, shape.categories))
    else:
        with as_text_stream(file) as text:
            head = own_format.read_parts(assembly, parts_of(text))
        suite = _suite_of(assembly, head.name, _origin(file, assembly, None, head.licence), ())
    return Loaded(suite, assembly.spool)


def _origin(file: IO[bytes], assembly: Assembly, benchmark: Benchmark | None, licence: str | None) -> Origin:
    file.seek(0)
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    repairs = {what: count for what, count in sorted(assembly.repairs.items()) if count}
    return Origin(benchmark=benchmark, licence=licence, sha256=sha256, repairs=repairs)


def _benchmark_reader(file: IO[bytes]) -> Callable[[TextIO], Iterator[Part]] | None:
    """A benchmark's items come as a JSON list, or one to a line. None for any other file."""
    start = _start_of(file)
    if start.startswith("["):
        return parts_of
    keys = set(_KEY.findall(start))
    is_an_item = not keys & {"format", "cases", "conversations"} and any(keys & set(known.keys) for known in _SHAPES)
    return lines_of if start.startswith("{") and is_an_item else None


def _read_benchmark(assembly: Assembly, parts: Iterator[Part]) -> _Shape:
    """The first item decides which benchmark it is, and every other must be of the same."""
    first = next(parts, None)
    if first is None:
        raise InputError("$: the list is empty.")
    keys = set(first.value) if isinstance(first.value, dict) else set()
    shape = max(_SHAPES, key=lambda known: len(keys.intersection(known.keys)))
    if len(keys.intersection(shape.keys)) < 2:
        wanted = " or ".join(f"of {known.title} ({', '.join(known.keys)})" for known in _SHAPES)
        hint = ' This looks like a list of errata, which goes under "errata".' if "error_type" in keys else ""
        raise InputError(f"{first.path}: a suite that is a list must have the keys {wanted}.{hint}")
    for part in chain([first], parts):
        shape.add(assembly, part.path, part.value)
    return shape


def _suite_of(assembly: Assembly, name: str, origin: Origin, usual_categories: Sequence[str]) -> ConversationSuite:
    check_name(name)
    cases = tuple(assembly.cases.values())
    if not cases:
        raise InputError("$: the file has no question.")
    found = dict.fromkeys(case.category for case in cases if case.category)
    if len(found) > MAX_CATEGORIES:
        raise TooLargeError(f"$.cases: they have {len(found):,} categories. The limit is {MAX_CATEGORIES}.")
    return ConversationSuite(
        format="revbench-recall",
        version=2,
        name=name,
        origin=origin,
        categories=tuple(category for category in usual_categories or found if category in found),
        conversations=tuple(assembly.conversations.values()),
        cases=cases,
    )
