"""Writes JSON, compact or indented, and hashes it."""

import hashlib
import json
from typing import Any

import msgspec

from trials.core.surrogates import spelled_out, utf8


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON. A lone surrogate is written as its escape, so it survives."""
    try:
        return msgspec.json.encode(value)
    except UnicodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return utf8(text)


def digest(value: Any) -> str:
    return hashlib.sha256(encode(value)).hexdigest()


def pretty(value: Any, indent: str = "", width: int = 60) -> str:
    """Indented JSON in which lists of plain values, and objects that fit `width`, stay on one line."""
    return spelled_out(_pretty(msgspec.to_builtins(value), indent, width))


def _pretty(value: Any, indent: str, width: int) -> str:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    nested = [m for m in members if isinstance(m, dict | list | tuple) and m]
    if not any(isinstance(m, dict) or isinstance(m[0], dict) for m in nested):
        line = json.dumps(value, ensure_ascii=False)
        if not isinstance(value, dict) or len(line) <= width:
            return line
    inner = indent + "  "
    if isinstance(value, dict):
        rows = [f"{inner}{json.dumps(k, ensure_ascii=False)}: {_pretty(v, inner, width)}" for k, v in value.items()]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"
    return "[\n" + ",\n".join(inner + _pretty(item, inner, width) for item in value) + f"\n{indent}]"
