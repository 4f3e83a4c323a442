"""Reading and writing JSON text, with errors that name the place and no loss of odd characters."""

import codecs
import hashlib
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

import msgspec
from msgspec import inspect

from trials.core.errors import InputError, quoted, suggestion

T = TypeVar("T")

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_ERROR_PLACE = re.compile(r"(?P<cause>.*?)(?: - at (?:`key` in )?`\$(?P<path>[^`]*)`)?", re.DOTALL)
_TYPE_WORDS = {"str": "text", "int": "a whole number", "float": "a decimal", "bool": "true or false"} | {
    "array": "a list",
    "object": "an object",
}
_BOUND_WORDS = {"<=": "of at most", ">=": "of at least", "<": "below", ">": "above"}


def decode_text(data: bytes, encoding: str | None = None, advice: str = "Save the file as UTF-8.") -> str:
    """Without an `encoding`, any form of Unicode that editors and shells save, with or without a byte order mark."""
    encoding = encoding or json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"Line {line} is not valid {encoding.upper().removesuffix('-SIG')}. {advice}") from None


def as_utf8(data: bytes) -> bytes | memoryview:
    """Without a byte order mark. What is UTF-8 already is not copied."""
    if not json.detect_encoding(data).startswith("utf-8"):
        return decode_text(data).encode()
    return memoryview(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]


def loads(text: str, *, keep_as_text: str | None = None, parse_decimal: Callable[[str], Any] | None = None) -> Any:
    """Parse JSON. A top-level member named `keep_as_text` that is an object or a list stays as its source."""
    if keep_as_text is not None:
        text = _quote_member(text, keep_as_text)
    try:
        return json.loads(
            text,
            parse_constant=partial(_refuse_constant, text),
            parse_int=_parse_int,
            parse_float=parse_decimal or _parse_decimal,
        )
    except ArithmeticError:
        raise InputError("Not usable JSON: a number is too large.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"Not valid JSON at line {error.lineno}, column {error.colno}: {_cause(error)}.") from None
    except RecursionError:
        raise InputError("Not usable JSON: it nests too deeply.") from None


def convert(value: Any, kind: type[T], path: str = "$") -> T:
    """Check parsed JSON against a type. The error starts with the path of the fault."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(_reword(str(error), value, kind, path)) from None
    except UnicodeError:
        # Field names and fixed words are compared as UTF-8, which a lone surrogate is not.
        return convert(_escape_names(value), kind, path)


def nests_deeper(text: str, limit: int) -> bool:
    if text.count("[") + text.count("{") <= limit:
        return False
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth > limit:
            return True
    return False


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON. A lone surrogate is written as its escape, so it survives."""
    try:
        return msgspec.json.encode(value)
    except UnicodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-8", "backslashreplace")


def decode(data: bytes, kind: type[T]) -> T:
    """The inverse of `encode`."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError:
        return convert(loads(data.decode()), kind)


def digest(value: Any) -> str:
    return hashlib.sha256(encode(value)).hexdigest()


def pretty(value: Any, indent: str = "", width: int = 60) -> str:
    """Indented JSON in which lists of plain values, and objects that fit `width`, stay on one line."""
    return _pretty(msgspec.to_builtins(value), indent, width).encode("utf-8", "backslashreplace").decode()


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


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 20]
    if not before and not after:
        return "there is no text"
    if after.startswith(("//", "/*", "#")):
        return "JSON allows no comments"
    if after.startswith("```"):
        return "remove the Markdown code fence"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "remove the comma before the closing bracket"
    expected = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"{expected}, at {quoted(after.splitlines()[0]) if after else 'the end'}"


def _refuse_constant(text: str, word: str) -> NoReturn:
    found = next(match for match in re.finditer(f"{_TOKEN.pattern}|{word}", text, re.DOTALL) if match[0] == word)
    raise json.JSONDecodeError(f"{word} is not a JSON value", text, found.start())


def _parse_decimal(digits: str) -> int | float:
    # Spreadsheets and data frames write 80 as 80.0.
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def _parse_int(digits: str) -> int | float:
    # Python refuses to convert integers of thousands of digits.
    return int(digits) if len(digits) < 100 else float(digits)


def _quote_member(text: str, name: str) -> str:
    """Wrap one member's source in quotes without parsing it, however deeply it nests."""
    depth, start, previous = 0, None, ""
    for token in _TOKEN.finditer(text):
        if token[0] in ("[", "{"):
            if depth == 1 and previous == f'"{name}"':
                start = token.start()
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
            if depth == 1 and start is not None:
                return text[:start] + json.dumps(text[start : token.end()]) + text[token.end() :]
        previous = token[0]
    return text


def _escape_names(value: Any) -> Any:
    """Spell out lone surrogates in field names and in the fields that hold a fixed word."""

    def spelled(text: Any) -> Any:
        return text.encode("utf-8", "backslashreplace").decode() if isinstance(text, str) else text

    if isinstance(value, list):
        return [_escape_names(item) for item in value]
    if isinstance(value, dict):
        return {spelled(k): _escape_names(v if k in ("text", "question") else spelled(v)) for k, v in value.items()}
    return value


def _reword(error: str, value: Any, kind: type[Any], root: str) -> str:
    """Turn msgspec's message into the path of the fault and a plain sentence."""
    parts = _ERROR_PLACE.fullmatch(error)
    cause, path = (parts["cause"], parts["path"] or "") if parts else (error, "")
    if "[...]" in path:
        path = path.replace("...", quoted(_member_at_fault(value, kind, path)), 1)
    expected = _type_at(inspect.type_info(kind), path)
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        known = [field.encode_name for field in getattr(expected, "fields", ())]
        cause = f"unknown field {quoted(found[1])}.{suggestion(found[1], known)}"
    elif found := re.fullmatch(r"Object missing required field `(.*)`", cause):
        cause = f"the field {quoted(found[1])} is missing."
    elif found := re.fullmatch(r"Invalid (?:enum )?value '?(.*?)'?", cause, re.DOTALL):
        allowed = ", ".join(str(value) for value in getattr(expected, "values", ()))
        cause = f"{quoted(found[1])} is not allowed. It must be one of: {allowed}."
    else:
        cause = re.sub(r"`([^`]*)`", lambda m: " or ".join(_TYPE_WORDS.get(t, t) for t in m[1].split(" | ")), cause)
        cause = cause.replace("length <=", "length at most").replace("length >=", "length at least")
        for sign, words in _BOUND_WORDS.items():
            cause = cause.replace(f" {sign} ", f" {words} ")
        cause = re.sub(r"(?<=length at most )\d+", lambda limit: f"{int(limit[0]):,}", cause)
        cause = f"{cause[:1].lower()}{cause[1:]}."
    return f"{root}{path}: {cause}"


def _member_at_fault(value: Any, kind: type[Any], path: str) -> str:
    """msgspec does not say which member of a mapping was wrong, so each is tried."""
    mapping_path = path.partition("[...]")[0]
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", mapping_path):
        value = value[name or int(index)]
    member_type = _type_at(inspect.type_info(kind), f"{mapping_path}[...]").cls
    for name, member in value.items():
        try:
            msgspec.convert(member, member_type)
        except (msgspec.ValidationError, UnicodeError):
            return str(name)
    return "…"


def _type_at(info: Any, path: str) -> Any:
    for name in re.findall(r"\.(\w+)|\[[^\]]*\]", path):
        info = getattr(info, "type", info)  # Past a Metadata wrapper.
        if name:
            info = next((f.type for f in getattr(info, "fields", ()) if f.encode_name == name), None)
        else:
            info = getattr(info, "item_type", None) or getattr(info, "value_type", None)
    return getattr(info, "type", info)
