"""Whether a recall trial succeeded."""

import json
import re
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

from trials.core.runs.trace import DraftGrade, Trace
from trials.core.tasks.recall.near_misses import are_told_apart, plain_form


class _Number(NamedTuple):
    digits: str


class _Object(NamedTuple):
    """Members as written, so that a repeated key shows."""

    members: list[tuple[str, Any]]


def readings_of(draft: str, *, drops_any_zeros: bool = False) -> list[str] | None:
    """The texts that its answer can stand for, as written first. A null has none, and a malformed draft gives None.

    The bare number 8443.0 also stands for 8443. With `drops_any_zeros`, as in earlier scorers, 3.10 stands for 3.1.
    """
    try:
        reply = json.loads(draft, parse_int=_Number, parse_float=_Number, object_pairs_hook=_Object)
    except (ValueError, RecursionError):
        return None
    if not isinstance(reply, _Object) or [key for key, _ in reply.members] != ["answer"]:
        return None
    answer = reply.members[0][1]
    if isinstance(answer, _Number):
        zeros = r"(\.\d*[1-9])0+$|\.0+$" if drops_any_zeros else r"()\.0+$"
        return [answer.digits, re.sub(zeros, r"\1", answer.digits)]
    if isinstance(answer, str):
        return [answer]
    return [] if answer is None else None


def grade_draft(
    draft: str, expected: str | None, source: str = "", *, drops_any_zeros: bool = False
) -> DraftGrade | Literal["near_miss"]:
    """Two spellings of a number that `source` both holds are two answers, and no near miss."""
    as_written = readings_of(draft, drops_any_zeros=drops_any_zeros)
    if as_written is None:
        return "malformed"
    if expected is None or not as_written:
        return "right" if expected is None and not as_written else "wrong"
    readings = set(map(_folded, as_written))
    if _folded(expected) in readings:
        return "right"
    is_near = plain_form(expected) in map(plain_form, readings)
    return "near_miss" if is_near and not are_told_apart(as_written[0], expected, source) else "wrong"


def _folded(text: str) -> str:
    """An accent is the same whether it is part of its letter or follows it."""
    return normalize("NFC", text.strip().casefold())


def succeeded(trace: Trace, grade: DraftGrade | None, expected: str | None) -> bool:
    if trace.disposition == "clarify":
        return expected is None
    return trace.disposition == "answered" and grade == "right"
