"""Read an instance of LongMemEval (Wu et al.) from the benchmark's own file."""

import re
from collections import Counter
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text
from trials.core.tasks.recall.conversations.assembly import Assembly, Said, TurnText, date_and_time
from trials.core.tasks.recall.conversations.suite import MAX_ALTERNATIVES, Case, ConversationSuite

KEYS = ("question_id", "question_type", "haystack_sessions")
LICENCE = "MIT"

_Category = Literal[
    "single-session-user",
    "single-session-assistant",
    "single-session-preference",
    "multi-session",
    "temporal-reasoning",
    "knowledge-update",
]
CATEGORIES: tuple[str, ...] = get_args(_Category)

_UNANSWERABLE = "_abs"
# Such as "7 days. 8 days (including the last day) is also acceptable."
_TWO_ANSWERS = re.compile(
    r"(?P<first>.{1,200}?)[.,;]\s+(?P<other>[^()]{1,200}?)\s*(?:\([^()]*\))?,?\s+(?:is|are) also acceptable\.?"
)
# Such as "11 days (or 12 days, if both are counted)".
_ANSWER_IN_BRACKETS = re.compile(r"(?P<first>[^()]{1,200}?) \(or (?P<other>[^(),]{1,200}?)(?:,? if [^()]*)?\)\.?")
_RANGE = re.compile(r"answers ranging from (?P<low>\d{1,4})(?: \w+)? to (?P<high>\d{1,4}) (?P<unit>\w+)", re.I)


class _Turn(msgspec.Struct):
    role: Name
    content: TurnText
    has_answer: bool | None = None


class _Instance(msgspec.Struct):
    question_id: Name
    question_type: _Category
    question: Text
    answer: Any
    question_date: str
    haystack_dates: list[str]
    # The ids of evidence sessions start with "answer_", which would leak, so ids are counted and never kept.
    haystack_session_ids: list[str]
    haystack_sessions: list[list[_Turn]]


def add_instance(assembly: Assembly, path: str, value: Any) -> None:
    instance = jsontext.convert(value, _Instance, path)
    name = instance.question_id
    asked_on, asked_at = _date_of(f"{path}.question_date", instance.question_date)
    dates = _session_dates(path, instance)
    # Sessions of one date keep the file's order.
    sessions = sorted(zip(dates, instance.haystack_sessions, strict=True), key=lambda dated: dated[0])
    turns = [(when, turn) for when, session in sessions for turn in session]
    _count_oddities(instance, dates, (asked_on, asked_at), assembly.repairs)
    assembly.add_conversation(path, name, [Said(turn.role, *when, turn.content) for when, turn in turns])
    # An unanswerable question's answer only explains why there is none.
    expected = None if name.endswith(_UNANSWERABLE) else assembly.answer_text(f"{path}.answer", instance.answer)
    is_rubric = expected is not None and instance.question_type == "single-session-preference"
    case = Case(
        id=name,
        conversation=name,
        cluster=name.removesuffix(_UNANSWERABLE),
        question=instance.question,
        expected=expected,
        category=instance.question_type,
        date=asked_on,
        time=asked_at,
        evidence=tuple(position for position, (_, turn) in enumerate(turns) if turn.has_answer),
        scoring="none" if is_rubric else "whole",
    )
    assembly.add_case(path, case)


def as_its_authors_score_it(suite: ConversationSuite) -> ConversationSuite:
    """Split each key that gives two answers, and leave unanswerable questions out of evidence recall.

    This is a separate step so that it also applies to a suite that an earlier release stored.
    """
    if suite.origin.benchmark != "longmemeval":
        return suite
    repairs = Counter(suite.origin.repairs)
    cases = []
    for case in suite.cases:
        key = (case.expected or "").strip()
        if case.expected is None and case.evidence:
            repairs["unanswerable questions whose evidence is not counted"] += 1
            case = replace(case, evidence=())
        elif case.scoring != "none" and (both := _TWO_ANSWERS.fullmatch(key) or _ANSWER_IN_BRACKETS.fullmatch(key)):
            repairs["keys split into several acceptable answers"] += 1
            case = replace(case, expected=both["first"], also_accepted=_answers_in(both["other"]))
        cases.append(case)
    return replace(suite, cases=tuple(cases), origin=replace(suite.origin, repairs=dict(sorted(repairs.items()))))


def _answers_in(text: str) -> tuple[str, ...]:
    if span := _RANGE.fullmatch(text):
        numbers = range(int(span["low"]), int(span["high"]) + 1)[:MAX_ALTERNATIVES]
        return tuple(f"{number} {span['unit']}" for number in numbers)
    return (text,)


def _session_dates(path: str, instance: _Instance) -> list[tuple[str, str]]:
    sessions = len(instance.haystack_sessions)
    for key in ("haystack_dates", "haystack_session_ids"):
        if (count := len(getattr(instance, key))) != sessions:
            raise InputError.at(f"{path}.{key}", f"it has {count} entries, and haystack_sessions has {sessions}.")
    return [_date_of(f"{path}.haystack_dates[{index}]", text) for index, text in enumerate(instance.haystack_dates)]


def _date_of(path: str, text: str) -> tuple[str, str]:
    return date_and_time(path, text, "%Y/%m/%d (%a) %H:%M", "2031/03/04 (Tue) 09:30")


def _count_oddities(
    instance: _Instance, dates: list[tuple[str, str]], asked: tuple[str, str], repairs: Counter[str]
) -> None:
    ids = instance.haystack_session_ids
    turns = (turn for session in instance.haystack_sessions for turn in session)
    repairs["conversations whose sessions were put in order of date"] += dates != sorted(dates)
    repairs["sessions that repeat an id, kept"] += len(ids) - len(set(ids))
    repairs["sessions dated after their question, kept"] += sum(when > asked for when in dates)
    repairs["empty turns, kept"] += sum(not turn.content.strip() for turn in turns)
