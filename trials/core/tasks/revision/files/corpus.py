"""Reads and writes corpus files."""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec.structs import asdict

from trials.core.errors import MAX_LISTED_FAULTS, InputError, TooLargeError, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import NAME_PATTERN, Name, Value, as_utf8, check_name, decode_text, require_content
from trials.core.memory.history import Thread
from trials.core.tasks.revision.claims import AUTHORED
from trials.core.tasks.revision.corpus import MAX_HISTORIES, Corpus, History
from trials.core.tasks.revision.files.sizes import check_corpus_sizes
from trials.core.tasks.revision.files.structure import structure_faults
from trials.core.tasks.revision.files.threads import (
    HistoryOnThread,
    Posts,
    ThreadReader,
    as_in_the_file,
    faults_across,
    in_thread_order,
    on_its_thread,
    thread_text,
)

FORMAT = "revbench-corpus"
VERSIONS = {"labelled": 1, "thread": 2}
MAX_FILE_BYTES = 1024**3
STATUS_PATTERN = r"^[A-Z][A-Z0-9_]{0,39}$"

_REFUSED = "The corpus file was refused."
_LINE_PER_MESSAGE = 200_000
# A history's family, pair and kind would tell a memory where to look, and which actions are possible.
_PUBLIC_FIELDS = ("id", "public")
_SOME_HISTORIES = msgspec.Meta(min_length=1, max_length=MAX_HISTORIES)


class CorpusFile(Value, frozen=True, kw_only=True):
    """A corpus of the decision revision task."""

    schema: str | None = msgspec.field(default=None, name="$schema")
    format: Literal["revbench-corpus"]
    version: Literal[1]
    name: Annotated[
        str, msgspec.Meta(pattern=NAME_PATTERN, description="up to 80 letters, digits, dots, hyphens and underscores")
    ]
    status: Annotated[str, msgspec.Meta(pattern=STATUS_PATTERN, description="a word in capitals, such as AUTHORED")] = (
        AUTHORED
    )
    histories: Annotated[tuple[History, ...], _SOME_HISTORIES]


class ThreadCorpusFile(CorpusFile, frozen=True, kw_only=True):
    """A corpus of the decision revision task, on threads."""

    version: Literal[2]  # type: ignore[assignment]
    threads: dict[Name, Posts]
    histories: Annotated[tuple[HistoryOnThread, ...], _SOME_HISTORIES]  # type: ignore[assignment]


class _WithRawThreads(ThreadCorpusFile, frozen=True, kw_only=True):
    """Threads are parsed one at a time, which halves the memory."""

    threads: dict[Name, msgspec.Raw]  # type: ignore[assignment]


class _Version(msgspec.Struct):
    version: int = 0


class _Envelope(Value, frozen=True, kw_only=True):
    """Either file with its threads and histories unchecked, so that each can report its own fault."""

    schema: str | None = msgspec.field(default=None, name="$schema")
    format: str
    version: int
    name: str
    status: str = AUTHORED
    histories: list[Any]
    threads: dict[Name, Any] | None = None


class _Parsed(NamedTuple):
    """As much of a file as could be read, so that one fault hides no other."""

    name: str
    status: str
    # By their index in the file.
    histories: dict[int, History]
    faults: list[str]


def load_corpus(path: str | os.PathLike[str]) -> Corpus:
    """Read a corpus file. Raises `InputError`, which lists each fault with its path."""
    try:
        check_file_size(Path(path).stat().st_size)
        return parse_corpus(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise type(error)(f"{path}: {error.summary}", error.faults) from None


def parse_corpus(data: bytes) -> Corpus:
    check_file_size(len(data))
    require_content(data)
    check_corpus_sizes(data)
    try:
        file = _parse_quickly(as_utf8(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        file = _parse_with_care(data)
    if faults := [*_header_faults(file.name, file.status), *file.faults, *_history_faults(file.histories)]:
        raise InputError(_REFUSED, faults)
    histories = (_keys_in_order(in_thread_order(history)) for history in file.histories.values())
    return Corpus(file.name, file.status, tuple(histories))


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLargeError(f"The file has {size:,} bytes. The limit is 1 GiB.")


def write_corpus(
    name: str, status: str, histories: Iterable[History], *, compact: bool = False, public_only: bool = False
) -> Iterator[bytes]:
    """A corpus file in pieces, with a line for each message so that it can be read and compared.

    A `compact` one has a line for each history, and is far quicker to write.
    """
    rest = iter(histories)
    first = next(rest)
    style = first.public.style
    header = jsontext.pretty({"format": FORMAT, "version": VERSIONS[style], "name": name, "status": status}, width=0)
    yield header.removesuffix("\n}").encode()
    entries: Iterable[History | HistoryOnThread] = chain([first], rest)
    if style == "thread":
        entries = yield from _write_threads(chain([first], rest))
    yield b',\n  "histories": ['
    for index, entry in enumerate(entries):
        fields = {name: value for name, value in asdict(entry).items() if not public_only or name in _PUBLIC_FIELDS}
        text = jsontext.on_one_line(fields) if compact else jsontext.pretty(fields, "    ", _LINE_PER_MESSAGE)
        yield f"{',' if index else ''}\n    {text}".encode()
    yield b"\n  ]\n}\n"


def _write_threads(histories: Iterable[History]) -> Generator[bytes, None, list[HistoryOnThread]]:
    """Each thread is written once, and then let go. Returns the histories, which follow the threads in the file."""
    entries = []
    written = set[str]()
    yield b',\n  "threads": {'
    for history in histories:
        entries.append(as_in_the_file(history))
        if (name := entries[-1].public.thread) not in written:
            yield b"," * bool(written) + thread_text(name, history.public.messages)
            written.add(name)
    yield b"\n  }"
    return entries


def _parse_quickly(text: bytes | memoryview) -> _Parsed:
    if msgspec.json.decode(text, type=_Version).version != VERSIONS["thread"]:
        labelled = msgspec.json.decode(text, type=CorpusFile)
        return _Parsed(labelled.name, labelled.status, dict(enumerate(labelled.histories)), [])
    file = msgspec.json.decode(text, type=_WithRawThreads)
    reader = ThreadReader()
    threads = {name: reader.thread_of(msgspec.json.decode(raw, type=Posts)) for name, raw in file.threads.items()}
    histories = _on_threads(file.histories, threads)
    return _Parsed(file.name, file.status, histories, list(faults_across(threads, file.histories)))


def _on_threads(histories: Sequence[HistoryOnThread | None], threads: Mapping[str, Thread]) -> dict[int, History]:
    """A thread that could not be read is empty, and a history is None. Neither is checked any further."""
    return {
        index: on_its_thread(history, threads)
        for index, history in enumerate(histories)
        if history and threads.get(history.public.thread)
    }


def _keys_in_order(history: History) -> History:
    """The order of an object's members means nothing, so it must not change a hash."""
    key = {decision.id: history.sealed.key[decision.id] for decision in history.public.decisions}
    return msgspec.structs.replace(history, sealed=msgspec.structs.replace(history.sealed, key=key))


def _parse_with_care(data: bytes) -> _Parsed:
    """The slow road: it takes lone surrogates and numbers such as 80.0, and words the errors."""
    envelope, faults = _envelope(jsontext.loads(decode_text(data)))

    def converted(item: Any, kind: Any, path: str) -> Any:
        try:
            return jsontext.convert(item, kind, path)
        except InputError:
            found = islice(jsontext.faults_in(item, kind, path), max(1, MAX_LISTED_FAULTS - len(faults)))
            faults.extend(_with_id(fault, item.get("id") if isinstance(item, dict) else None) for fault in found)
            return None

    reader = ThreadReader()
    threads = {
        name: reader.thread_of(converted(posts, Posts, f"$.threads[{quoted(name)}]") or ())
        for name, posts in (envelope.threads or {}).items()
    }
    kind = History if envelope.threads is None else HistoryOnThread
    histories = [converted(item, kind, f"$.histories[{index}]") for index, item in enumerate(envelope.histories)]
    if kind is History:
        readable = {index: history for index, history in enumerate(histories) if history}
        return _Parsed(envelope.name, envelope.status, readable, faults)
    faults += faults_across(threads, histories)
    return _Parsed(envelope.name, envelope.status, _on_threads(histories, threads), faults)


def _envelope(document: Any) -> tuple[_Envelope, list[str]]:
    """With a fault for each unknown field, since the rest can be checked all the same."""
    if isinstance(document, dict) and document.get("format") == "revbench-recall":
        raise InputError('This is a suite, and not a corpus. A protocol names it as "suite", with task = "recall".')
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'$.format: a corpus file is a JSON object whose "format" is "{FORMAT}".')
    if document.get("version") not in VERSIONS.values():
        raise InputError("$.version: this release reads corpus files whose version is the number 1 or 2.")
    faults = list(islice(jsontext.faults_in(document, _Envelope), MAX_LISTED_FAULTS))
    known = {key: value for key, value in document.items() if key in _Envelope.__struct_encode_fields__}
    try:
        envelope = jsontext.convert(known, _Envelope)
    except InputError:
        raise InputError(_REFUSED, faults) from None
    if (envelope.threads is None) == (envelope.version == VERSIONS["thread"]):
        raise InputError('$.version: a file of version 2 has "threads", and one of version 1 has none.')
    if len(envelope.histories) > MAX_HISTORIES:
        raise InputError(f"$.histories: there are {len(envelope.histories):,}. The limit is {MAX_HISTORIES:,}.")
    if not envelope.histories:
        raise InputError("$.histories: a corpus needs at least one history.")
    if all(isinstance(item, dict) and "public" in item and "sealed" not in item for item in envelope.histories):
        raise InputError('$.histories[0]: "sealed" is missing. A public export has no keys and cannot be scored.')
    return envelope, faults


def _header_faults(name: str, status: str) -> Iterator[str]:
    try:
        check_name(name)
    except InputError as error:
        yield f"$.name: {error}"
    if not re.fullmatch(STATUS_PATTERN, status):
        yield f"$.status: {quoted(status)} is no label. Use up to 40 capitals, digits and underscores."


def _history_faults(histories: Mapping[int, History]) -> Iterator[str]:
    first_use: dict[str, int] = {}
    for index, history in histories.items():
        path = f"$.histories[{index}]"
        if first_use.setdefault(history.id, index) != index:
            yield f"{path}.id: duplicate id {quoted(history.id)}, first used by histories[{first_use[history.id]}]."
        for place, cause in structure_faults(history):
            yield _with_id(f"{path}.{place}: {cause}", history.id)


def _with_id(fault: str, history_id: object) -> str:
    return f"{fault} (history {quoted(history_id)})" if isinstance(history_id, str) else fault
