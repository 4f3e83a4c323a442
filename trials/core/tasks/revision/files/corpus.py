"""Reads and writes corpus files."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from trials.core.errors import InputError, TooLargeError, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import as_utf8, decode_text
from trials.core.formats.values import NAME_PATTERN, Value, check_name
from trials.core.tasks.revision.claims import AUTHORED
from trials.core.tasks.revision.corpus import MAX_HISTORIES, Corpus, History
from trials.core.tasks.revision.files.sizes import check_corpus_sizes
from trials.core.tasks.revision.files.structure import structure_faults

FORMAT = "revbench-corpus"
VERSION = 1
MAX_FILE_BYTES = 1024**3
STATUS_PATTERN = r"^[A-Z][A-Z0-9_]{0,39}$"

_REFUSED = "The corpus file was refused."
_LINE_PER_MESSAGE = 200_000


class CorpusFile(Value, frozen=True, kw_only=True):
    """A corpus of the decision revision task."""

    schema: str | None = msgspec.field(default=None, name="$schema")
    format: Literal["revbench-corpus"]
    version: Literal[1]
    name: Annotated[str, msgspec.Meta(pattern=NAME_PATTERN)]
    status: Annotated[str, msgspec.Meta(pattern=STATUS_PATTERN)] = AUTHORED
    histories: Annotated[tuple[History, ...], msgspec.Meta(min_length=1, max_length=MAX_HISTORIES)]


class _Envelope(Value, frozen=True, kw_only=True):
    """The same file with its histories unchecked, so that each can report its own fault."""

    schema: str | None = msgspec.field(default=None, name="$schema")
    format: str
    version: int
    name: str
    status: str = AUTHORED
    histories: list[Any]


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
    check_corpus_sizes(data)
    try:
        file = msgspec.json.decode(as_utf8(data), type=CorpusFile)
        corpus = Corpus(file.name, file.status, file.histories)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        corpus = _parse_with_care(data)
    if faults := [*_header_faults(corpus.name, corpus.status), *_history_faults(corpus.histories)]:
        raise InputError(_REFUSED, faults)
    return Corpus(corpus.name, corpus.status, tuple(map(_keys_in_order, corpus.histories)))


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLargeError(f"The file has {size:,} bytes. The limit is 1 GiB.")


def write_corpus(
    name: str, status: str, histories: Iterable[History | dict[str, Any]], *, compact: bool = False
) -> Iterator[bytes]:
    """A corpus file in pieces, with a line for each message so that it can be read and compared.

    A `compact` one has a line for each history, and is far quicker to write.
    """
    header = jsontext.pretty({"format": FORMAT, "version": VERSION, "name": name, "status": status}, width=0)
    yield header.removesuffix("\n}").encode() + b',\n  "histories": ['
    for index, history in enumerate(histories):
        text = jsontext.on_one_line(history) if compact else jsontext.pretty(history, "    ", _LINE_PER_MESSAGE)
        yield f"{',' if index else ''}\n    {text}".encode()
    yield b"\n  ]\n}\n"


def _keys_in_order(history: History) -> History:
    """The order of an object's members means nothing, so it must not change a hash."""
    key = {decision.id: history.sealed.key[decision.id] for decision in history.public.decisions}
    return msgspec.structs.replace(history, sealed=msgspec.structs.replace(history.sealed, key=key))


def _parse_with_care(data: bytes) -> Corpus:
    """The slow road: it takes lone surrogates and numbers such as 80.0, and words the errors."""
    envelope = _envelope(jsontext.loads(decode_text(data)))
    histories = []
    faults = []
    for index, item in enumerate(envelope.histories):
        try:
            histories.append(jsontext.convert(item, History, f"$.histories[{index}]"))
        except InputError as error:
            faults.append(_with_id(str(error), item.get("id") if isinstance(item, dict) else None))
    if faults:
        raise InputError(_REFUSED, faults)
    return Corpus(envelope.name, envelope.status, tuple(histories))


def _envelope(document: Any) -> _Envelope:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'$.format: a corpus file is a JSON object whose "format" is "{FORMAT}".')
    if document.get("version") != VERSION:
        raise InputError(f"$.version: this release reads corpus files whose version is the number {VERSION}.")
    envelope = jsontext.convert(document, _Envelope)
    if len(envelope.histories) > MAX_HISTORIES:
        raise InputError(f"$.histories: there are {len(envelope.histories):,}. The limit is {MAX_HISTORIES:,}.")
    if not envelope.histories:
        raise InputError("$.histories: a corpus needs at least one history.")
    if all(isinstance(item, dict) and "public" in item and "sealed" not in item for item in envelope.histories):
        raise InputError('$.histories[0]: "sealed" is missing. A public export has no keys and cannot be scored.')
    return envelope


def _header_faults(name: str, status: str) -> Iterator[str]:
    try:
        check_name(name)
    except InputError as error:
        yield f"$.name: {error}"
    if not re.fullmatch(STATUS_PATTERN, status):
        yield f"$.status: {quoted(status)} is no label. Use up to 40 capitals, digits and underscores."


def _history_faults(histories: Iterable[History]) -> Iterator[str]:
    first_use: dict[str, int] = {}
    for index, history in enumerate(histories):
        path = f"$.histories[{index}]"
        if first_use.setdefault(history.id, index) != index:
            yield f"{path}.id: duplicate id {quoted(history.id)}, first used by histories[{first_use[history.id]}]."
        for place, cause in structure_faults(history):
            yield _with_id(f"{path}.{place}: {cause}", history.id)


def _with_id(fault: str, history_id: object) -> str:
    return f"{fault} (history {quoted(history_id)})" if isinstance(history_id, str) else fault
