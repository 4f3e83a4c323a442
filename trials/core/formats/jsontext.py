"""Parse, validate, write and hash JSON. Errors give the path of the fault, and lone surrogates are preserved."""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin

import msgspec
from msgspec import inspect

from trials.core.errors import Fault, InputError, quoted, spelled_out, suggestion, utf8

T = TypeVar("T")

# A string or a bracket.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_ERROR_PLACE = re.compile(r"(?P<cause>.*?)(?: - at (?:`key` in )?`\$(?P<path>[^`]*)`)?", re.DOTALL)
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a decimal",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}
_BOUND_WORDS = {"<=": "of at most", ">=": "of at least", "<": "below", ">": "above"}
_LISTS = (list, tuple)
_one_line = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def nests_deeper(text: str, limit: int) -> bool:
    """Return whether the JSON nests more than `limit` levels deep, without parsing it."""
    if text.count("[") + text.count("{") <= limit:
        return False
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth > limit:
            return True
    return False


def _quote_member(text: str, name: str) -> str:
    """Turn the source of the top-level member `name` into a JSON string, without parsing it.

    An answer must be stored as it was sent, even if it nests too deeply to parse or holds a lone surrogate.
    `msgspec.Raw` refuses both.
    """
    depth = 0
    start = None
    previous = ""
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


def syntax_fault(error: json.JSONDecodeError) -> str:
    """Explain a JSON syntax error, with advice for the common mistakes."""
    before = error.doc[: error.pos].rstrip()
    after = error.doc[error.pos : error.pos + 20]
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


def _type_fault(error: str, value: Any, kind: type[Any], root: str) -> Fault:
    """Turn msgspec's message into the path of the fault and a plain sentence."""
    parts = _ERROR_PLACE.fullmatch(error)
    cause, path = (parts["cause"], parts["path"] or "") if parts else (error, "")
    described = _type_at(inspect.type_info(kind), path)
    expected = getattr(described, "type", described)
    path = _with_members_named(path, value, lambda: _error_of(value, kind) == error)
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        known = [field.encode_name for field in getattr(expected, "fields", ())]
        cause = f"unknown field {quoted(found[1])}.{suggestion(found[1], known)}"
    elif found := re.fullmatch(r"Object missing required field `(.*)`", cause):
        cause = missing_field(found[1])
    elif found := re.fullmatch(r"Invalid (?:enum )?value '?(.*?)'?", cause, re.DOTALL):
        allowed = ", ".join(str(value) for value in getattr(expected, "values", ()))
        cause = f"{quoted(found[1])} is not allowed. It must be one of: {allowed}."
    elif "matching regex" in cause and (form := getattr(described, "extra_json_schema", None)):
        cause = f"expected {form['description']}."
    else:
        cause = re.sub(r"`([^`]*)`", lambda m: " or ".join(_TYPE_WORDS.get(t, t) for t in m[1].split(" | ")), cause)
        cause = cause.replace("length <=", "length at most").replace("length >=", "length at least")
        for sign, words in _BOUND_WORDS.items():
            cause = cause.replace(f" {sign} ", f" {words} ")
        cause = re.sub(r"(?<=length at most )\d+", lambda limit: f"{int(limit[0]):,}", cause)
        cause = f"{cause[:1].lower()}{cause[1:]}."
    return Fault(root + path, cause)


def missing_field(name: str) -> str:
    return f"the field {quoted(name)} is missing."


def _with_members_named(path: str, value: Any, still_fails: Callable[[], bool]) -> str:
    """Replace each `[...]` in a path into `value` with the key of the member that failed validation.

    msgspec does not give the key, so it is found by bisection: `value` is truncated in place and validated again.
    """
    before, unnamed, after = path.partition("[...]")
    if not unnamed:
        return path
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", before):
        value = value[name or int(index)]
    members = list(value.items())

    def fails_with_first(count: int) -> bool:
        value.clear()
        value.update(members[:count])
        fails = still_fails()
        value.update(members)
        return fails

    name, member = members[bisect_left(range(1, len(members)), True, key=fails_with_first)]
    return f"{before}[{quoted(name)}]{_with_members_named(after, member, still_fails)}"


def _error_of(value: Any, kind: type[Any]) -> str:
    try:
        msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    return ""


def _type_at(info: Any, path: str) -> Any:
    """Return msgspec's type information for the value at `path`."""
    for name in re.findall(r"\.(\w+)|\[[^\]]*\]", path):
        info = getattr(info, "type", info)  # Past a Metadata wrapper.
        if name:
            info = next((f.type for f in getattr(info, "fields", ()) if f.encode_name == name), None)
        else:
            info = getattr(info, "item_type", None) or getattr(info, "value_type", None)
    return info


def encode(value: Any) -> bytes:
    """Return compact UTF-8 JSON. A lone surrogate is written as its escape, so it survives."""
    try:
        return msgspec.json.encode(value)
    except UnicodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return utf8(text)


def digest(value: Any) -> str:
    return hashlib.sha256(encode(value)).hexdigest()


def on_one_line(value: Any) -> str:
    """Return JSON on one line, with a space after each comma and colon, as in `pretty`."""
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except UnicodeError:
        return spelled_out(_one_line(msgspec.to_builtins(value)))


def pretty(value: Any, indent: str = "", width: int = 60) -> str:
    """Return indented JSON in which lists of plain values, and objects that fit `width`, stay on one line."""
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
        if isinstance(member, str) or not member:  # The common case, tested first for speed.
            continue
        if isinstance(member, dict) or (isinstance(member, _LISTS) and isinstance(member[0], dict)):
            return True
    return False


def loads(text: str, *, keep_as_text: str | None = None, parse_decimal: Callable[[str], Any] | None = None) -> Any:
    """Parse JSON. If the top-level member `keep_as_text` is an object or a list, return it as its source text."""
    if keep_as_text is not None:
        text = _quote_member(text, keep_as_text)
    try:
        return json.loads(
            text,
            parse_constant=partial(_refuse_constant, text),
            parse_int=parse_int,
            parse_float=parse_decimal or _parse_decimal,
        )
    except ArithmeticError:
        raise InputError("Not usable JSON: a number is too large.") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"Not valid JSON at line {error.lineno}, column {error.colno}: {syntax_fault(error)}."
        ) from None
    except RecursionError:
        raise InputError("Not usable JSON: it nests too deeply.") from None


def convert(value: Any, kind: type[T], path: str = "$") -> T:
    """Validate parsed JSON against a type, and convert it. Raise `InputError` with the first fault."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(_type_fault(str(error), value, kind, path)) from None
    except UnicodeError:
        # msgspec compares field names and literals as UTF-8, which cannot hold a lone surrogate.
        return convert(_escape_names(value), kind, path)


def faults_in(value: Any, kind: Any, path: str = "$") -> Iterator[Fault]:
    """Yield every fault in a value. `convert` stops at the first."""
    try:
        convert(value, kind, path)
    except InputError as error:
        yield error.summary
        yield from (fault for fault in _faults_within(value, kind, path) if fault != error.summary)


def _faults_within(value: Any, kind: Any, path: str) -> Iterator[Fault]:
    while get_origin(kind) is Annotated:
        kind = get_args(kind)[0]
    if isinstance(value, list) and get_origin(kind) in (list, tuple):
        for index, item in enumerate(value):
            yield from faults_in(item, get_args(kind)[0], f"{path}[{index}]")
    elif isinstance(value, dict) and get_origin(kind) is dict:
        for key, item in value.items():
            yield from faults_in(item, get_args(kind)[1], f"{path}[{quoted(key)}]")
    elif isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        for key, item in value.items():
            if key in fields:
                yield from faults_in(item, fields[key].type, f"{path}.{key}")
            else:
                yield next(faults_in({key: item}, kind, path))
        # Beside an unknown field, a missing one is most likely the same field, misspelt.
        if value.keys() <= fields.keys():
            missing = (key for key, field in fields.items() if field.required and key not in value)
            yield from (Fault(path, missing_field(key)) for key in missing)


def decode(data: bytes | str, kind: type[T]) -> T:
    """Parse JSON that `encode` wrote."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError:
        return convert(loads(data if isinstance(data, str) else data.decode()), kind)


def _refuse_constant(text: str, word: str) -> NoReturn:
    found = next(match for match in re.finditer(f"{_TOKEN.pattern}|{word}", text, re.DOTALL) if match[0] == word)
    raise json.JSONDecodeError(f"{word} is not a JSON value", text, found.start())


def _parse_decimal(digits: str) -> int | float:
    # Spreadsheets and data frames write 80 as 80.0.
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def parse_int(digits: str) -> int | float:
    # Python refuses to convert integers of thousands of digits.
    return int(digits) if len(digits) < 100 else float(digits)


def _escape_names(value: Any) -> Any:
    """Escape lone surrogates everywhere but in the fields that hold free text."""
    if isinstance(value, list):
        return [_escape_names(item) for item in value]
    if isinstance(value, dict):
        return {
            _escape_names(key): item if key in ("text", "question") and isinstance(item, str) else _escape_names(item)
            for key, item in value.items()
        }
    return spelled_out(value) if isinstance(value, str) else value


class FrozenDocument:
    """A stored JSON document whose hash must never change.

    Hash and publish `content`, never a struct that was read from it. A struct also has the fields of later releases,
    with their defaults, and so would give another hash.
    """

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def content(self) -> dict[str, Any]:
        return decode(self.text, dict)

    @property
    def hash(self) -> str:
        return digest(self.content)
