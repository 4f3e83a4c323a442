"""Whether a recall trial succeeded."""

import json
import re
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

from trials.core.runs.results import DraftGrade
from trials.core.runs.trace import Trace
from trials.core.tasks.recall.near_misses import plain_form


class _Number(NamedTuple):
    digits: str


class _Object(NamedTuple):
    """Members as written, so that a repeated key shows."""

    members: list[tuple[str, Any]]


def grade_draft(draft: str, expected: str | None) -> DraftGrade | Literal["near_miss"]:
    try:
        reply = json.loads(draft, parse_int=_Number, parse_float=_Number, object_pairs_hook=_Object)
    except (ValueError, RecursionError):
        return "malformed"
    if not isinstance(reply, _Object) or [key for key, _ in reply.members] != ["answer"]:
        return "malformed"
    answer = reply.members[0][1]
    if isinstance(answer, _Number):
        # 8443.0 is 8443, but 1.1 is not the version "1.10".
        readings = {answer.digits, re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", answer.digits)}
    elif isinstance(answer, str):
        readings = {_folded(answer)}
    elif answer is None:
        return "right" if expected is None else "wrong"
    else:
        return "malformed"
    if expected is None:
        return "wrong"
    if _folded(expected) in readings:
        return "right"
    return "near_miss" if plain_form(expected) in map(plain_form, readings) else "wrong"


def _folded(text: str) -> str:
    """An accent is the same whether it is part of its letter or follows it."""
    return normalize("NFC", text.strip().casefold())


def succeeded(trace: Trace, grade: DraftGrade | None, expected: str | None) -> bool:
    if trace.disposition == "clarify":
        return expected is None
    return trace.disposition == "answered" and grade == "right"
