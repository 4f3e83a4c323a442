"""Words what is wrong with some JSON for the person who must mend it."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import inspect

from trials.core.errors import quoted, suggestion

_ERROR_PLACE = re.compile(r"(?P<cause>.*?)(?: - at (?:`key` in )?`\$(?P<path>[^`]*)`)?", re.DOTALL)
_TYPE_WORDS = {"str": "text", "int": "a whole number", "float": "a decimal", "bool": "true or false"} | {
    "array": "a list",
    "object": "an object",
}
_BOUND_WORDS = {"<=": "of at most", ">=": "of at least", "<": "below", ">": "above"}


def syntax_fault(error: json.JSONDecodeError) -> str:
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


def type_fault(error: str, value: Any, kind: type[Any], root: str) -> str:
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
    return f"{root}{path}: {cause}"


def missing_field(name: str) -> str:
    return f"the field {quoted(name)} is missing."


def _with_members_named(path: str, value: Any, still_fails: Callable[[], bool]) -> str:
    """msgspec writes [...] for the member of a mapping that was wrong. `path` leads from `value`."""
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
    for name in re.findall(r"\.(\w+)|\[[^\]]*\]", path):
        info = getattr(info, "type", info)  # Past a Metadata wrapper.
        if name:
            info = next((f.type for f in getattr(info, "fields", ()) if f.encode_name == name), None)
        else:
            info = getattr(info, "item_type", None) or getattr(info, "value_type", None)
    return info
