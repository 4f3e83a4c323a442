"""Refuses a large JSON file that is past a limit before it is parsed, which would take ten times its size."""

from contextlib import suppress

import msgspec

from trials.core.errors import InputError
from trials.core.formats.text import as_utf8

# Below this the parser is quick, and lists every fault.
LARGE_BYTES = 4 * 1024**2
# The parser words these better.
MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Skipped(msgspec.Struct, gc=False):
    """An object of which nothing is kept."""


def check_list_size(data: bytes, key: str, limit: int) -> None:
    """`key` names a list of objects at the top of the file."""
    if len(data) > LARGE_BYTES:
        with suppress(*MALFORMED):
            refuse_over(limit, list_length(as_utf8(data), key), key)


def list_length(text: bytes | memoryview, key: str) -> int:
    counted = msgspec.defstruct("Counted", [(key, list[_Skipped], [])])
    return len(getattr(msgspec.json.decode(text, type=counted), key))


def refuse_over(limit: int, count: int, path: str, unit: str = "") -> None:
    if count > limit:
        raise InputError(f"$.{path}: there are {count:,}{unit}. The limit is {limit:,}.")
