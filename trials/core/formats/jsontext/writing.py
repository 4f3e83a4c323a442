"""Writes JSON, compact or indented, and hashes it."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import msgspec

from trials.core.surrogates import spelled_out, utf8

_LISTS = (list, tuple)
_one_line = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON. A lone surrogate is written as its escape, so it survives."""
    try:
        return msgspec.json.encode(value)
    except UnicodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return utf8(text)


def digest(value: Any) -> str:
    return hashlib.sha256(encode(value)).hexdigest()


def on_one_line(value: Any) -> str:
    """With a space after each comma and colon, as `pretty` has."""
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except UnicodeError:
        return spelled_out(_one_line(msgspec.to_builtins(value)))


def pretty(value: Any, indent: str = "", width: int = 60) -> str:
    """Indented JSON in which lists of plain values, and objects that fit `width`, stay on one line."""
    return spelled_out(_pretty(msgspec.to_builtins(value), indent, width))


def _pretty(value: Any, indent: str, width: int) -> str:
    inner = indent + "  "
    if isinstance(value, dict):
        if not _holds_objects(value.values()) and len(line := _one_line(value)) <= width:
            return line
        rows = [f"{inner}{_one_line(key)}: {_pretty(member, inner, width)}" for key, member in value.items()]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"
    if isinstance(value, _LISTS) and _holds_objects(value):
        return "[\n" + ",\n".join([inner + _pretty(item, inner, width) for item in value]) + f"\n{indent}]"
    return _one_line(value)


def _holds_objects(members: Iterable[Any]) -> bool:
    for member in members:
        if isinstance(member, str) or not member:  # Nearly all of them, so they are passed over first.
            continue
        if isinstance(member, dict) or (isinstance(member, _LISTS) and isinstance(member[0], dict)):
            return True
    return False
