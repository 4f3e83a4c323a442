"""Read, validate and write corpus files: version 1 for labelled histories, and version 2 for threads."""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from trials.core.errors import MAX_LISTED_FAULTS, Fault, InputError, TooLargeError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.json_files import LARGE_BYTES, MALFORMED, list_length, refuse_over
from trials.core.formats.text import (
    MAX_MESSAGE_CHARS,
    NAME_PATTERN,
    Name,
    Text,
    Value,
    as_utf8,
    check_name,
    decode_text,
    fixture,
    naming_the_file,
    require_content,
)
from trials.core.memory.history import MAX_MESSAGES, Date, Decision, Message, Thread, ThreadHistory
from trials.core.tasks.revision.corpus import (
    MAX_HISTORIES,
    NO_ORIGIN,
    Corpus,
    History,
    Level,
    Origin,
    Sealed,
    forget_indexes,
)
from trials.core.tasks.revision.files.structure import structure_faults, thread_faults
from trials.core.tasks.revision.instructions import AUTHORED, PRIVATE_CHAT

FORMAT = "revbench-corpus"
VERSIONS = {"labelled": 1, "thread": 2}
MAX_FILE_BYTES = 1024**3
MAX_FORM_ENTRIES = 100
ILLUSTRATIVE = "illustrative"

_STATUS_PATTERN = r"^[A-Z][A-Z0-9_]{0,39}$"
_REFUSED = "The corpus file was refused."
# A width for `jsontext.pretty` at which each message stays on one line.
_LINE_PER_MESSAGE = 200_000
# A history's family, pair, kind and level would tell a memory where to look, and which actions are possible.
_PUBLIC_FIELDS = ("id", "public")
_FIELDS = {
    "labelled": ("id", "family", "pair", "kind", "public", "sealed"),
    "thread": ("id", "family", "pair", "kind", "level", "public", "sealed"),
}
_HISTORY_COUNT = msgspec.Meta(min_length=1, max_length=MAX_HISTORIES)
_Form = Annotated[dict[Name, Text], msgspec.Meta(max_length=MAX_FORM_ENTRIES)]


# These four structs read only what `_check_corpus_sizes` needs.
class _Unparsed(msgspec.Struct):
    histories: list[msgspec.Raw] = []
    threads: dict[str, msgspec.Raw] = {}


class _Message(msgspec.Struct, gc=False):
    text: str = ""


class _Public(msgspec.Struct):
    messages: list[_Message] = []


class _History(msgspec.Struct):
    public: _Public = msgspec.field(default_factory=_Public)


def _check_corpus_sizes(data: bytes) -> None:
    """Refuse a large file that is over a limit, before it is parsed in full."""
    if len(data) <= LARGE_BYTES:
        return
    with suppress(*MALFORMED):
        text = as_utf8(data)
        refuse_over(MAX_HISTORIES, list_length(text, "histories"), "histories")
        file = msgspec.json.decode(text, type=_Unparsed)
        for index, raw in enumerate(file.histories):
            messages = msgspec.json.decode(raw, type=_History).public.messages
            _check_messages(messages, f"histories[{index}].public.messages")
        for name, raw in file.threads.items():
            _check_messages(msgspec.json.decode(raw, type=list[_Message]), f"threads[{quoted(name)}]")


def _check_messages(messages: list[_Message], path: str) -> None:
    refuse_over(MAX_MESSAGES, len(messages), path)
    for position, message in enumerate(messages):
        if len(message.text) > MAX_MESSAGE_CHARS:
            refuse_over(MAX_MESSAGE_CHARS, len(message.text), f"{path}[{position}].text", " characters")


class Post(Value, frozen=True, gc=False):
    """One message of a thread."""

    id: Name
    speaker: Name
    date: Date
    text: Text


_Posts = Annotated[tuple[Post, ...], msgspec.Meta(min_length=1, max_length=MAX_MESSAGES)]


class Asked(Value, frozen=True):
    """The public part of a history on a thread. `options` and `premises` give each id's name in the thread."""

    thread: Name
    question: Text
    cutoff: Date
    decisions: Annotated[tuple[Decision, ...], msgspec.Meta(min_length=2, max_length=2)]
    options: _Form
    premises: _Form


class HistoryOnThread(Value, frozen=True):
    id: Name
    family: Name
    pair: Name | None
    kind: Name | None
    public: Asked
    sealed: Sealed
    level: Level = "full"


class _ThreadReader:
    """Builds threads that share messages with the previous one, to save memory. A family's threads differ in few."""

    def __init__(self) -> None:
        self._previous: dict[Post, Message] = {}
        self._names: dict[str, str] = {}

    def thread_of(self, posts: Iterable[Post]) -> Thread:
        previous = self._previous
        self._previous = {}
        shared = self._names.setdefault
        messages = []
        for post in posts:
            message = previous.get(post) or Message(
                id=post.id,
                speaker=shared(post.speaker, post.speaker),
                date=shared(post.date, post.date),
                text=post.text,
            )
            self._previous[post] = message
            messages.append(message)
        return Thread(messages)


def _threading_faults(threads: Mapping[str, Thread], histories: Sequence[HistoryOnThread | None]) -> Iterator[Fault]:
    """Yield the faults in threads, and in histories' references to them. An unreadable history is None."""
    for name, thread in threads.items():
        yield from (fault.under(f"$.threads[{quoted(name)}]") for fault in thread_faults(thread))
    families: dict[str, str] = {}
    for index, history in enumerate(histories):
        if history is None:
            continue
        path = f"$.histories[{index}].public.thread"
        name = history.public.thread
        if name not in threads:
            yield Fault(path, f"there is no thread {quoted(name)}.{suggestion(name, threads)}")
        elif (family := families.setdefault(name, history.family)) != history.family:
            yield Fault(path, one_family_a_thread(name, family))
    if all(histories):
        yield from (
            Fault(f"$.threads[{quoted(name)}]", "no history is on it.") for name in threads if name not in families
        )


def one_family_a_thread(name: str, family: str) -> str:
    return f"{quoted(name)} is a thread of the family {quoted(family)}. Families are independent, so they share none."


def in_thread_order(history: History) -> History:
    """Sort the labels into thread order, by which the solver breaks ties. Sort the answer form by id."""
    public = history.public
    if not isinstance(public, ThreadHistory) or not isinstance(public.messages, Thread):
        return history
    positions = public.messages.positions
    records = tuple(sorted(history.sealed.records, key=lambda label: positions[label.id]))
    form = {"options": dict(sorted(public.options.items())), "premises": dict(sorted(public.premises.items()))}
    return replace(history, public=replace(public, **form), sealed=replace(history.sealed, records=records))


class CorpusFile(Value, frozen=True, kw_only=True):
    """A corpus of the decision revision task."""

    schema: str | None = msgspec.field(default=None, name="$schema")
    format: Literal["revbench-corpus"]
    version: Literal[1]
    name: Annotated[
        str, msgspec.Meta(pattern=NAME_PATTERN, description="up to 80 letters, digits, dots, hyphens and underscores")
    ]
    status: Annotated[
        str, msgspec.Meta(pattern=_STATUS_PATTERN, description="a word in capitals, such as AUTHORED")
    ] = AUTHORED
    histories: Annotated[tuple[History, ...], _HISTORY_COUNT]


class ThreadCorpusFile(CorpusFile, frozen=True, kw_only=True):
    """A corpus of the decision revision task, on threads."""

    version: Literal[2]  # type: ignore[assignment]
    origin: Origin = NO_ORIGIN
    threads: dict[Name, _Posts]
    histories: Annotated[tuple[HistoryOnThread, ...], _HISTORY_COUNT]  # type: ignore[assignment]


class _WithRawThreads(ThreadCorpusFile, frozen=True, kw_only=True):
    """A file whose threads are left to be parsed one at a time, which halves the memory used."""

    threads: dict[Name, msgspec.Raw]  # type: ignore[assignment]


class _Version(msgspec.Struct):
    version: int = 0


class _Envelope(Value, frozen=True, kw_only=True):
    """A file of either version, with threads and histories left unvalidated so that each can report its own faults."""

    schema: str | None = msgspec.field(default=None, name="$schema")
    format: str
    version: int
    name: str
    status: str = AUTHORED
    histories: list[Any]
    threads: dict[Name, Any] | None = None
    origin: Origin = NO_ORIGIN


class _Parsed(NamedTuple):
    """As much of a file as could be read, so that one fault hides no other."""

    name: str
    status: str
    # The readable histories, by their index in the file.
    histories: dict[int, History]
    faults: list[Fault]
    origin: Origin = NO_ORIGIN


def load_corpus(path: str | os.PathLike[str]) -> Corpus:
    """Read a corpus file. Raise `InputError`, which lists each fault with its path."""
    with naming_the_file(path):
        check_file_size(Path(path).stat().st_size)
        return parse_corpus(Path(path).read_bytes())


def parse_corpus(data: bytes) -> Corpus:
    check_file_size(len(data))
    require_content(data)
    _check_corpus_sizes(data)
    try:
        file = _parse_quickly(as_utf8(data))
    except MALFORMED:
        file = _parse_slowly(data)
    if faults := [*_header_faults(file), *file.faults, *_history_faults(file.histories)]:
        raise InputError(_REFUSED, faults)
    histories = tuple(_keys_in_order(in_thread_order(history)) for history in file.histories.values())
    forget_indexes(histories)
    return Corpus(file.name, file.status, histories, file.origin)


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLargeError(f"The file has {size:,} bytes. The limit is 1 GiB.")


def write_corpus(
    name: str,
    status: str,
    histories: Iterable[History],
    origin: Origin = NO_ORIGIN,
    *,
    compact: bool = False,
    public_only: bool = False,
) -> Iterator[bytes]:
    """Yield a corpus file in pieces, with a line for each message so that it can be read and diffed.

    A `compact` file has a line for each history, and is far quicker to write.
    """
    rest = iter(histories)
    first = next(rest)
    style = first.public.style
    header: dict[str, object] = {"format": FORMAT, "version": VERSIONS[style], "name": name, "status": status}
    if origin != NO_ORIGIN:
        header["origin"] = list(origin.sentences()) if public_only else origin
    yield jsontext.pretty(header, width=0).removesuffix("\n}").encode()
    entries: Iterable[History | HistoryOnThread] = chain([first], rest)
    if style == "thread":
        entries = yield from _write_threads(chain([first], rest))
    yield b',\n  "histories": ['
    for index, entry in enumerate(entries):
        fields = {name: getattr(entry, name) for name in (_PUBLIC_FIELDS if public_only else _FIELDS[style])}
        text = jsontext.on_one_line(fields) if compact else jsontext.pretty(fields, "    ", _LINE_PER_MESSAGE)
        yield f"{',' if index else ''}\n    {text}".encode()
    yield b"\n  ]\n}\n"


def _write_threads(histories: Iterable[History]) -> Generator[bytes, None, list[HistoryOnThread]]:
    """Yield each thread once, without holding on to it. Return the histories, which follow the threads in the file."""
    entries = []
    written = set[str]()
    yield b',\n  "threads": {'
    for history in histories:
        asked = Asked(*(getattr(history.public, name) for name in Asked.__struct_fields__))
        entries.append(
            HistoryOnThread(
                history.id, history.family, history.pair, history.kind, asked, history.sealed, history.level
            )
        )
        if asked.thread not in written:
            lines = b",\n      ".join(map(jsontext.encode, history.public.messages))
            yield b"," * bool(written) + b"\n    %b: [\n      %b\n    ]" % (jsontext.encode(asked.thread), lines)
            written.add(asked.thread)
    yield b"\n  }"
    return entries


def _parse_quickly(text: bytes | memoryview) -> _Parsed:
    if msgspec.json.decode(text, type=_Version).version != VERSIONS["thread"]:
        labelled = msgspec.json.decode(text, type=CorpusFile)
        return _Parsed(labelled.name, labelled.status, dict(enumerate(labelled.histories)), [])
    file = msgspec.json.decode(text, type=_WithRawThreads)
    reader = _ThreadReader()
    threads = {name: reader.thread_of(msgspec.json.decode(raw, type=_Posts)) for name, raw in file.threads.items()}
    histories = _on_threads(file.histories, threads)
    return _Parsed(file.name, file.status, histories, list(_threading_faults(threads, file.histories)), file.origin)


def _on_threads(histories: Sequence[HistoryOnThread | None], threads: Mapping[str, Thread]) -> dict[int, History]:
    """Join each history to its thread, by index. Skip unreadable histories (None) and threads (empty)."""
    joined = {}
    for index, history in enumerate(histories):
        if history and (thread := threads.get(history.public.thread)):
            public = ThreadHistory(messages=thread, **asdict(history.public))
            joined[index] = History(
                history.id, history.family, history.pair, history.kind, public, history.sealed, history.level
            )
    return joined


def _keys_in_order(history: History) -> History:
    """Put the keys in the order of the decisions, so that the order of a JSON object's members cannot change a hash."""
    key = {decision.id: history.sealed.key[decision.id] for decision in history.public.decisions}
    return replace(history, sealed=replace(history.sealed, key=key))


def _parse_slowly(data: bytes) -> _Parsed:
    """Parse on the slow path, which accepts lone surrogates and numbers such as 80.0, and gives readable errors."""
    envelope, faults = _envelope(jsontext.loads(decode_text(data)))

    def converted(item: Any, kind: Any, path: str) -> Any:
        try:
            return jsontext.convert(item, kind, path)
        except InputError:
            found = islice(jsontext.faults_in(item, kind, path), max(1, MAX_LISTED_FAULTS - len(faults)))
            faults.extend(_with_id(fault, item.get("id") if isinstance(item, dict) else None) for fault in found)
            return None

    reader = _ThreadReader()
    threads = {
        name: reader.thread_of(converted(posts, _Posts, f"$.threads[{quoted(name)}]") or ())
        for name, posts in (envelope.threads or {}).items()
    }
    kind = History if envelope.threads is None else HistoryOnThread
    histories = [converted(item, kind, f"$.histories[{index}]") for index, item in enumerate(envelope.histories)]
    if kind is History:
        readable = {index: history for index, history in enumerate(histories) if history}
        return _Parsed(envelope.name, envelope.status, readable, faults)
    faults += _threading_faults(threads, histories)
    return _Parsed(envelope.name, envelope.status, _on_threads(histories, threads), faults, envelope.origin)


def _envelope(document: Any) -> tuple[_Envelope, list[Fault]]:
    """Validate the top level. Unknown fields are returned as faults, since the rest can still be checked."""
    if isinstance(document, dict) and document.get("format") == "revbench-recall":
        raise InputError('This is a suite, and not a corpus. A protocol names it as "suite", with task = "recall".')
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError.at("$.format", f'a corpus file is a JSON object whose "format" is "{FORMAT}".')
    if document.get("version") not in VERSIONS.values():
        raise InputError.at("$.version", "this release reads corpus files whose version is the number 1 or 2.")
    histories = document.get("histories")
    is_listed = histories and isinstance(histories, list)
    if is_listed and all(
        isinstance(item, dict) and "public" in item and "sealed" not in item for item in histories or ()
    ):
        raise InputError.at("$.histories[0]", '"sealed" is missing. A public export has no keys and cannot be scored.')
    faults = list(islice(jsontext.faults_in(document, _Envelope), MAX_LISTED_FAULTS))
    known = {key: value for key, value in document.items() if key in _Envelope.__struct_encode_fields__}
    try:
        envelope = jsontext.convert(known, _Envelope)
    except InputError:
        raise InputError(_REFUSED, faults) from None
    if (envelope.threads is None) == (envelope.version == VERSIONS["thread"]):
        raise InputError.at("$.version", 'a file of version 2 has "threads", and one of version 1 has none.')
    refuse_over(MAX_HISTORIES, len(envelope.histories), "histories")
    if not envelope.histories:
        raise InputError.at("$.histories", "a corpus needs at least one history.")
    if envelope.threads is None and "origin" in document:
        raise InputError.at("$.origin", "only a corpus of threads has one.")
    return envelope, faults


def _header_faults(file: _Parsed) -> Iterator[Fault]:
    status = file.status
    if file.origin.background and status != PRIVATE_CHAT:
        yield Fault("$.status", f"a corpus with a background has the status {PRIVATE_CHAT}.")
    try:
        check_name(file.name)
    except InputError as error:
        yield Fault("$.name", str(error))
    if not re.fullmatch(_STATUS_PATTERN, status):
        yield Fault("$.status", f"{quoted(status)} is no label. Use up to 40 capitals, digits and underscores.")


def _history_faults(histories: Mapping[int, History]) -> Iterator[Fault]:
    first_use: dict[str, int] = {}
    for index, history in histories.items():
        path = f"$.histories[{index}]"
        if (first := first_use.setdefault(history.id, index)) != index:
            yield Fault(f"{path}.id", f"duplicate id {quoted(history.id)}, first used by histories[{first}].")
        yield from (_with_id(fault.under(path), history.id) for fault in structure_faults(history))


def _with_id(fault: Fault, name: object) -> Fault:
    return Fault(fault.path, f"{fault.message} (history {quoted(name)})") if isinstance(name, str) else fault


@cache
def illustrative_corpus() -> Corpus:
    return parse_corpus(fixture(f"{ILLUSTRATIVE}.corpus.json").read_bytes())


@cache
def illustrative_thread() -> Corpus:
    return parse_corpus(fixture(f"{ILLUSTRATIVE}-thread.corpus.json").read_bytes())
