"""Grade a recall trial's draft as right, wrong, malformed or a near miss."""

import json
import re
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

from trials.core.runs.trace import DraftGrade, Trace

_LOOK_ALIKES = {
    "'": "\u2018\u2019\u201a\u02bc\u2032\u00b4",
    '"': "\u201c\u201d\u201e\u00ab\u00bb\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    "...": "\u2026",
    "": "\u00ad\u200b\u2060\ufeff",
}
_TO_ASCII = {ord(fancy): plain for plain, forms in _LOOK_ALIKES.items() for fancy in forms}
_TO_ASCII |= {0xFF01 + offset: chr(0x21 + offset) for offset in range(94)}  # Full-width letters, digits and signs.
# Neither pattern matches a number that is part of something longer, such as "v2.0" or "10.0.0.1".
_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?!\d|,\d)")
_EMPTY_FRACTION = re.compile(r"(?<![\w.])(\d+)\.0+(?!\w|\.\d)")
# Matches only a number that is the whole answer, since "Python 3.10" is not "Python 3.1".
_PADDED_FRACTION = re.compile(r"\A(\W{0,2}\d+\.\d*[1-9])0+(\W{0,2})\Z")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def _plain_form(text: str) -> str:
    """Normalise typography and numbers. Two answers get the same form only if they are equal or a near miss."""
    text = _THOUSANDS.sub(lambda number: number[0].replace(number[1], ""), _without_typography(text))
    return _PADDED_FRACTION.sub(r"\1\2", _EMPTY_FRACTION.sub(r"\1", text))


def _source_has_both_spellings(answer: str, expected: str, source: str) -> bool:
    """Return whether the two spell a number differently and the source has both, as with versions 3.1 and 3.10."""
    given, wanted = (_NUMBER.findall(_without_typography(text)) for text in (answer, expected))
    differing = set(given) ^ set(wanted)
    return bool(differing) and differing <= set(_NUMBER.findall(source))


def _without_typography(text: str) -> str:
    text = " ".join(normalize("NFC", text.translate(_TO_ASCII).casefold()).split())
    return re.sub(r"(?<=[^.])[.\u3002]\Z", "", text)


class _Number(NamedTuple):
    digits: str


class _Object(NamedTuple):
    """A JSON object's members as written, so that a repeated key can be detected."""

    members: list[tuple[str, Any]]


def readings_of(draft: str, *, drops_any_zeros: bool = False) -> list[str] | None:
    """Return the texts that a draft's answer can stand for, the literal one first: [] for null, or None if malformed.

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
    """Grade a draft. Another spelling of a number is wrong, and not a near miss, if `source` has both spellings."""
    as_written = readings_of(draft, drops_any_zeros=drops_any_zeros)
    if as_written is None:
        return "malformed"
    if expected is None or not as_written:
        return "right" if expected is None and not as_written else "wrong"
    readings = set(map(_folded, as_written))
    if _folded(expected) in readings:
        return "right"
    is_near = _plain_form(expected) in map(_plain_form, readings)
    return "near_miss" if is_near and not _source_has_both_spellings(as_written[0], expected, source) else "wrong"


def _folded(text: str) -> str:
    """Fold case, and normalise accents so that composed and decomposed forms compare equal."""
    return normalize("NFC", text.strip().casefold())


def succeeded(trace: Trace, grade: DraftGrade | None, expected: str | None) -> bool:
    if trace.disposition == "clarify":
        return expected is None
    return trace.disposition == "answered" and grade == "right"
