"""Reads and writes JSON Lines files, such as of answers or of packets."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

from trials.core.errors import InputError, Notify, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.text import as_utf8, decode_text, require_content

Line = TypeVar("Line", bound=msgspec.Struct)

_MOST_KEYS_NAMED = 20
_TABLE_HEADER = re.compile(r"""(?:[\w "'.-]*[,;\t])+[\w "'.-]*""")


def read_lines(
    data: bytes, kind: type[Line], notify: Notify, keep_as_text: str | None = None
) -> Iterator[tuple[int, Line | InputError]]:
    """Each line that is not blank, with its number. A bad one comes as its error, so that the rest can be used."""
    lines = [(number, text) for number, text in enumerate(_decoded(data), 1) if not _is_blank(text)]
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
            if key not in kind.__struct_fields__ and key not in unread and len(unread) < _MOST_KEYS_NAMED:
                unread.add(key)
                hint = suggestion(key, kind.__struct_fields__)
                notify(f"The key {quoted(key)}, first on line {number}, is not read and changes nothing.{hint}")
        yield number, line


def _decoded(data: bytes) -> Iterator[str | InputError]:
    # Unlike text, bytes do not split at U+2028, which JSON strings may hold.
    for line in bytes(as_utf8(data)).splitlines():
        try:
            yield line.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            yield InputError(f"Byte {error.start + 1} of the line is not valid UTF-8. Save the file as UTF-8.")


def _is_blank(line: str | InputError) -> bool:
    return isinstance(line, str) and not line.strip()


def _is_one_document(first_line: str | InputError, data: bytes) -> bool:
    """Whether the file is a JSON list, or an object spread over several lines."""
    if isinstance(first_line, InputError) or (first_line.strip()[0], first_line.strip()[-1]) == ("{", "}"):
        return False
    try:
        return isinstance(jsontext.loads(decode_text(data)), list | dict)
    except InputError:
        return False


def as_json_lines(rows: Iterable[object]) -> Iterator[bytes]:
    for row in rows:
        # Some readers of lines also split at these three.
        line = jsontext.encode(row).decode()
        yield re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", line).encode() + b"\n"
