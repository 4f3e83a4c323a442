"""Reads a JSON file that is too large to hold, a part at a time.

The standard decoder parses each part. ijson's fast parser is not used, because it garbles a lone surrogate, and a
number of thousands of digits corrupts its state.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn, TextIO

from trials.core.errors import InputError, TooLargeError
from trials.core.formats.jsontext.faults import syntax_fault
from trials.core.formats.jsontext.reading import parse_int

MAX_PART_CHARS = 32 * 1024**2

_CHUNK_CHARS = 2 * 1024**2
# A number, a word such as false, or an escape that starts this near the end of the text so far may go on past it.
_MARGIN = 32
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(parse_int=parse_int, parse_float=Decimal)


class Part(NamedTuple):
    # The member of the file's object that it belongs to. Empty if the file is a list.
    key: str
    # Its place in a list. None for a member that is no list.
    position: int | None
    value: Any

    @property
    def path(self) -> str:
        return _path(self.key, self.position)


def lines_of(text: TextIO) -> Iterator[Part]:
    """Each value of a JSON Lines file, as if the file were a list."""
    cursor = _Cursor(text)
    for position, _ in enumerate(iter(cursor.peek, "")):
        yield Part("", position, cursor.value(_path("", position)))


def parts_of(text: TextIO) -> Iterator[Part]:
    """Each item of a file that is a list. Of a file that is an object, each member, and a list item by item."""
    cursor = _Cursor(text)
    if cursor.peek() == "{":
        for _ in cursor.between("{", "}"):
            yield from _member(cursor)
    else:
        yield from _items(cursor, "")
    if cursor.peek():
        cursor.refuse("Extra data")


def _member(cursor: "_Cursor") -> Iterator[Part]:
    if cursor.peek() != '"':
        cursor.refuse("Expecting property name enclosed in double quotes")
    key = cursor.value("$")
    cursor.take(":")
    if cursor.peek() == "[":
        yield from _items(cursor, key)
    else:
        yield Part(key, None, cursor.value(_path(key, None)))


def _items(cursor: "_Cursor", key: str) -> Iterator[Part]:
    for position, _ in enumerate(cursor.between("[", "]")):
        yield Part(key, position, cursor.value(_path(key, position)))


def _path(key: str, position: int | None) -> str:
    return "$" + (f".{key[:80]}" if key else "") + ("" if position is None else f"[{position}]")


class _Cursor:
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
        """The next character that is no white space. It is empty at the end of the file."""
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
        """Yields before each thing that the brackets hold, which the caller must then read."""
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
                may_go_on = error.msg.startswith("Unterminated") or error.pos >= len(self._buffer) - _MARGIN
                if self._has_ended or not may_go_on:
                    self._refuse_for(error)
            except (ArithmeticError, RecursionError):
                raise InputError(f"{path}: it nests too deeply, or holds a number that is too large.") from None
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
        raise InputError(f"{self._path}: not valid JSON at line {line + 1}, column {column + 1}: {cause}.") from None

    def _place_of(self, at: int) -> tuple[int, int]:
        last_break = self._buffer.rfind("\n", 0, at)
        column = self._column + at if last_break < 0 else at - last_break - 1
        return self._line + self._buffer.count("\n", 0, at), column

    def _read_more(self) -> None:
        """As much again as is held, so that a long part is parsed only a few times."""
        self._line, self._column = self._place_of(self._at)
        unread = self._buffer[self._at :]
        room = MAX_PART_CHARS + _MARGIN + 1 - len(unread)
        if room <= 0:
            raise TooLargeError(f"{self._path}: it has more than {MAX_PART_CHARS:,} characters, which is the limit.")
        wanted = min(max(_CHUNK_CHARS, len(unread)), room)
        try:
            more = self._text.read(wanted)
        except UnicodeDecodeError as error:
            byte = self._text.buffer.tell() - len(error.object) + error.start + 1
            raise InputError(f"Byte {byte:,} is not valid {error.encoding.upper()}. Save the file as UTF-8.") from None
        self._buffer = unread + more
        self._at = 0
        self._has_ended = len(more) < wanted
