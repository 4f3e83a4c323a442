"""Read JSON files: large ones a part at a time, JSON Lines, and protocols, which may also be TOML.

The standard decoder parses each part of a large file. ijson's fast parser is not used, because it garbles a lone
surrogate, and a number of thousands of digits corrupts its state.
"""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn, TextIO, TypeVar

import msgspec

from trials.core.errors import InputError, Notify, TooLargeError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.jsontext import parse_int, syntax_fault
from trials.core.formats.text import as_utf8, decode_text, require_content

Line = TypeVar("Line", bound=msgspec.Struct)

MAX_PART_CHARS = 32 * 1024**2
MAX_PROTOCOL_BYTES = 512 * 1024
# A smaller file skips the early size checks, since the full parser is quick on it and lists every fault.
LARGE_BYTES = 4 * 1024**2
# A fast pass leaves these errors to the full parser, whose messages are better.
MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)

_CHUNK_CHARS = 2 * 1024**2
# A number, a literal or an escape that starts this near the end of the buffer may continue past it.
_MARGIN = 32
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(parse_int=parse_int, parse_float=Decimal)
_MAX_KEYS_NAMED = 20
_TABLE_HEADER = re.compile(r"""(?:[\w "'.-]*[,;\t])+[\w "'.-]*""")


class Part(NamedTuple):
    """A top-level member of a file, or one item of a top-level list."""

    # The member's name. Empty if the whole file is a list.
    key: str
    # The item's index. None for a member that is not a list.
    position: int | None
    value: Any

    @property
    def path(self) -> str:
        return _path(self.key, self.position)


def lines_of(text: TextIO) -> Iterator[Part]:
    """Yield each value of a JSON Lines file, as if the file were a list."""
    cursor = _Cursor(text)
    for position, _ in enumerate(iter(cursor.peek, "")):
        yield Part("", position, cursor.value(_path("", position)))


def parts_of(text: TextIO) -> Iterator[Part]:
    """Yield the items of a JSON list, or the members of a JSON object. A member that is a list comes item by item."""
    cursor = _Cursor(text)
    if cursor.peek() == "{":
        for _ in cursor.between("{", "}"):
            yield from _member_parts(cursor)
    else:
        yield from _item_parts(cursor, "")
    if cursor.peek():
        cursor.refuse("Extra data")


def _member_parts(cursor: "_Cursor") -> Iterator[Part]:
    if cursor.peek() != '"':
        cursor.refuse("Expecting property name enclosed in double quotes")
    key = cursor.value("$")
    cursor.take(":")
    if cursor.peek() == "[":
        yield from _item_parts(cursor, key)
    else:
        yield Part(key, None, cursor.value(_path(key, None)))


def _item_parts(cursor: "_Cursor", key: str) -> Iterator[Part]:
    for position, _ in enumerate(cursor.between("[", "]")):
        yield Part(key, position, cursor.value(_path(key, position)))


def _path(key: str, position: int | None) -> str:
    return "$" + (f".{key[:80]}" if key else "") + ("" if position is None else f"[{position}]")


class _Cursor:
    """A position in a JSON stream, of which only the part being parsed is held in memory."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._has_ended = False
        # Where the buffer starts in the file, counted from 0.
        self._line = 0
        self._column = 0
        self._path = "$"

    def peek(self) -> str:
        """Skip white space and return the next character, or "" at the end of the file."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or self._has_ended:
                return self._buffer[self._at : self._at + 1]
            self._read_more()

    def take(self, sign: str) -> None:
        if self.peek() != sign:
            self.refuse(f"Expecting '{sign}'")
        self._at += 1

    def between(self, opening: str, closing: str) -> Iterator[None]:
        """Consume a pair of brackets, and yield before each element, which the caller must then read."""
        self.take(opening)
        if self.peek() != closing:
            yield
        while self.peek() != closing:
            self.take(",")
            if self.peek() == closing:
                self._refuse_at(self._at, "remove the comma before the closing bracket")
            yield
        self.take(closing)

    def value(self, path: str) -> Any:
        self._path = path
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                if self._has_ended or end < len(self._buffer) - _MARGIN:
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                may_continue = error.msg.startswith("Unterminated") or error.pos >= len(self._buffer) - _MARGIN
                if self._has_ended or not may_continue:
                    self._refuse_for(error)
            except (ArithmeticError, RecursionError):
                raise InputError.at(path, "it nests too deeply, or holds a number that is too large.") from None
            self._read_more()

    def refuse(self, expected: str) -> NoReturn:
        self._refuse_for(json.JSONDecodeError(expected, self._buffer, self._at))

    def _refuse_for(self, error: json.JSONDecodeError) -> NoReturn:
        rest = self._buffer[error.pos :].strip()
        lacks_a_closing_bracket = error.msg != "Extra data" and not rest.endswith(("]", "}"))
        if self._has_ended and (
            error.msg.startswith("Unterminated") or (len(rest) < _MARGIN and lacks_a_closing_bracket)
        ):
            self._refuse_at(len(self._buffer), "the file is cut off here. Download or save it again")
        self._refuse_at(error.pos, syntax_fault(error))

    def _refuse_at(self, at: int, cause: str) -> NoReturn:
        line, column = self._place_of(at)
        raise InputError.at(self._path, f"not valid JSON at line {line + 1}, column {column + 1}: {cause}.") from None

    def _place_of(self, at: int) -> tuple[int, int]:
        last_break = self._buffer.rfind("\n", 0, at)
        column = self._column + at if last_break < 0 else at - last_break - 1
        return self._line + self._buffer.count("\n", 0, at), column

    def _read_more(self) -> None:
        """Drop the parsed text and read more. The buffer doubles, so a long part is parsed only a few times."""
        self._line, self._column = self._place_of(self._at)
        unread = self._buffer[self._at :]
        room = MAX_PART_CHARS + _MARGIN + 1 - len(unread)
        if room <= 0:
            raise TooLargeError.at(self._path, f"it has more than {MAX_PART_CHARS:,} characters, which is the limit.")
        wanted = min(max(_CHUNK_CHARS, len(unread)), room)
        try:
            more = self._text.read(wanted)
        except UnicodeDecodeError as error:
            byte = self._text.buffer.tell() - len(error.object) + error.start + 1
            raise InputError(f"Byte {byte:,} is not valid {error.encoding.upper()}. Save the file as UTF-8.") from None
        self._buffer = unread + more
        self._at = 0
        self._has_ended = len(more) < wanted


class _Skipped(msgspec.Struct, gc=False):
    """An object that is counted, and whose fields are not kept."""


def check_list_size(data: bytes, key: str, limit: int) -> None:
    """Refuse a large file, before it is parsed in full, if its top-level list of objects `key` is too long."""
    if len(data) > LARGE_BYTES:
        with suppress(*MALFORMED):
            refuse_over(limit, list_length(as_utf8(data), key), key)


def list_length(text: bytes | memoryview, key: str) -> int:
    counted = msgspec.defstruct("Counted", [(key, list[_Skipped], [])])
    return len(getattr(msgspec.json.decode(text, type=counted), key))


def refuse_over(limit: int, count: int, path: str, unit: str = "") -> None:
    if count > limit:
        raise InputError.at(f"$.{path}", f"there are {count:,}{unit}. The limit is {limit:,}.")


def read_lines(
    data: bytes, kind: type[Line], notify: Notify, keep_as_text: str | None = None
) -> Iterator[tuple[int, Line | InputError]]:
    """Yield each line of a JSON Lines file that is not blank, with its number.

    A bad line is yielded as its error, so that the rest can still be used.
    """
    lines = [(number, text) for number, text in enumerate(_decoded_lines(data), 1) if not _is_blank(text)]
    if not lines:
        raise InputError("The file is empty. It needs one JSON object on each line.")
    require_content(data)
    if isinstance(lines[0][1], str) and _TABLE_HEADER.fullmatch(lines[0][1]):
        raise InputError("The file is a table, such as a CSV, and JSON Lines is needed: one JSON object on each line.")
    if _is_one_document(lines[0][1], data):
        raise InputError("The file is one JSON document, and JSON Lines is needed: one whole object on each line.")
    unread: set[str] = set()
    for number, text in lines:
        try:
            if isinstance(text, InputError):
                raise text
            document = jsontext.loads(text, keep_as_text=keep_as_text)
            line = jsontext.convert(document, kind)
        except InputError as error:
            yield number, error
            continue
        for key in document:
            if key not in kind.__struct_fields__ and key not in unread and len(unread) < _MAX_KEYS_NAMED:
                unread.add(key)
                hint = suggestion(key, kind.__struct_fields__)
                notify(f"The key {quoted(key)}, first on line {number}, is not read and changes nothing.{hint}")
        yield number, line


def _decoded_lines(data: bytes) -> Iterator[str | InputError]:
    # Unlike text, bytes do not split at U+2028, which JSON strings may hold.
    for line in bytes(as_utf8(data)).splitlines():
        try:
            yield line.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            yield InputError(f"Byte {error.start + 1} of the line is not valid UTF-8. Save the file as UTF-8.")


def _is_blank(line: str | InputError) -> bool:
    return isinstance(line, str) and not line.strip()


def _is_one_document(first_line: str | InputError, data: bytes) -> bool:
    """Return whether the file is a JSON list, or an object spread over several lines."""
    if isinstance(first_line, InputError) or (first_line.strip()[0], first_line.strip()[-1]) == ("{", "}"):
        return False
    try:
        return isinstance(jsontext.loads(decode_text(data)), list | dict)
    except InputError:
        return False


def as_json_lines(rows: Iterable[object]) -> Iterator[bytes]:
    for row in rows:
        # Some line readers also split at these three characters.
        line = jsontext.encode(row).decode()
        yield re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", line).encode() + b"\n"


def read_document(data: bytes) -> Any:
    """Parse a protocol file, which is JSON or TOML."""
    if len(data) > MAX_PROTOCOL_BYTES:
        raise TooLargeError("The protocol is over the limit of 512 KiB.")
    text = decode_text(data)
    if text.lstrip().startswith("{"):
        return jsontext.loads(text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " Use straight quotes, not curly ones." if "\u201c" in text else ""
        raise InputError(f"Not valid TOML: {error}.{hint}") from None
