"""The bench's own file for a suite of conversations, which is version 2 of the suite format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from trials.core.errors import InputError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.json_files import Part
from trials.core.formats.text import Name, Text, Value
from trials.core.memory.history import MAX_MESSAGES, moment_of
from trials.core.memory.interface import Turn
from trials.core.tasks.recall.conversations.assembly import Assembly, TurnText, require_room_for_a_case
from trials.core.tasks.recall.conversations.suite import MAX_ALTERNATIVES, Case, ConversationSuite, Scoring
from trials.core.tasks.recall.conversations.transcripts import Said
from trials.core.tasks.recall.suite import MAX_CASES

_MOMENT_FORM = "a date such as 2031-03-04, or with a time, 2031-03-04 09:30"
_Moment = Annotated[
    str,
    msgspec.Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?$", description=_MOMENT_FORM),
]


class TurnEntry(Value, frozen=True, kw_only=True):
    # Needed only by a turn that is some case's evidence. No memory or reader gets it.
    id: Name | None = None
    speaker: Name
    date: _Moment
    text: TurnText


class ConversationEntry(Value, frozen=True):
    id: Name
    turns: Annotated[tuple[TurnEntry, ...], msgspec.Meta(max_length=MAX_MESSAGES)]


class CaseEntry(Value, frozen=True, kw_only=True):
    """`expected` is text or a number, or null where the conversation does not hold the answer."""

    id: Name
    conversation: Name
    question: Text
    expected: Any
    category: Name | None = None
    date: _Moment | None = None
    evidence: tuple[Name, ...] = ()
    # By default, its conversation.
    cluster: Name | None = None
    scoring: Scoring = "whole"
    also_accepted: Annotated[tuple[Text, ...], msgspec.Meta(max_length=MAX_ALTERNATIVES)] = ()


class Head(Value, frozen=True, kw_only=True):
    format: Literal["revbench-recall"]
    version: Literal[2]
    name: str
    licence: Name | None = None


class SuiteFile(Head, frozen=True, kw_only=True):
    conversations: tuple[ConversationEntry, ...]
    cases: Annotated[tuple[CaseEntry, ...], msgspec.Meta(min_length=1, max_length=MAX_CASES)]


def read_parts(assembly: Assembly, parts: Iterable[Part]) -> Head:
    """The cases may come before their conversations, so they are added last."""
    head = {}
    cases: list[tuple[str, CaseEntry]] = []
    # By conversation, and then by a turn's id.
    positions: dict[str, dict[str, int]] = {}
    for part in parts:
        if part.key not in SuiteFile.__struct_fields__:
            raise InputError(f"$: unknown field {quoted(part.key)}.{suggestion(part.key, SuiteFile.__struct_fields__)}")
        if part.key in Head.__struct_fields__:
            head[part.key] = part.value if part.position is None else [part.value]
        elif part.position is None:
            raise InputError(f"{part.path}: expected a list.")
        elif part.key == "cases":
            require_room_for_a_case(part.path, len(cases))
            cases.append((part.path, jsontext.convert(part.value, CaseEntry, part.path)))
        else:
            entry = jsontext.convert(part.value, ConversationEntry, part.path)
            positions[entry.id] = _add_conversation(assembly, part.path, entry)
    for path, case in cases:
        _add_case(assembly, path, case, positions)
    return jsontext.convert(head | {"version": 2}, Head)


def _add_conversation(assembly: Assembly, path: str, entry: ConversationEntry) -> dict[str, int]:
    transcript = []
    positions: dict[str, int] = {}
    for position, turn in enumerate(entry.turns):
        place = f"{path}.turns[{position}]"
        if turn.id is not None and positions.setdefault(turn.id, position) != position:
            raise InputError(f"{place}.id: {quoted(turn.id)} is used twice.")
        transcript.append(Said(turn.speaker, *_date_and_time(f"{place}.date", turn.date), turn.text))
    assembly.add_conversation(path, entry.id, transcript)
    return positions


def _add_case(assembly: Assembly, path: str, entry: CaseEntry, positions: dict[str, dict[str, int]]) -> None:
    name = entry.conversation
    if name not in positions:
        raise InputError(f"{path}.conversation: there is no conversation {quoted(name)}.{suggestion(name, positions)}")
    for turn_id in (turn_id for turn_id in entry.evidence if turn_id not in positions[name]):
        raise InputError(f"{path}.evidence: the conversation {quoted(name)} has no turn {quoted(turn_id)}.")
    if entry.expected is None and entry.scoring == "none":
        raise InputError(f'{path}.scoring: "none" is for a rubric, and this case expects null.')
    if entry.also_accepted and (entry.expected is None or not all(map(str.strip, entry.also_accepted))):
        raise InputError(f"{path}.also_accepted: it needs an expected answer, and none of its own may be empty.")
    date, time = _date_and_time(f"{path}.date", entry.date) if entry.date else (None, None)
    case = Case(
        id=entry.id,
        conversation=name,
        cluster=entry.cluster or name,
        question=entry.question,
        expected=None if entry.expected is None else assembly.answer_text(f"{path}.expected", entry.expected),
        category=entry.category,
        date=date,
        time=time,
        evidence=tuple(sorted({positions[name][turn_id] for turn_id in entry.evidence})),
        scoring=entry.scoring,
        also_accepted=entry.also_accepted,
    )
    assembly.add_case(path, case)


def _date_and_time(path: str, text: str) -> tuple[str, str | None]:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{path}: there is no such date or time as {quoted(text)}.") from None
    return moment.date().isoformat(), f"{moment:%H:%M}" if ":" in text else None


def as_file(suite: ConversationSuite, turns_of: Callable[[str], Sequence[Turn]]) -> Iterator[bytes]:
    """`turns_of` takes a conversation's hash. A turn's id is its position."""
    head = Head(format=suite.format, version=suite.version, name=suite.name, licence=suite.origin.licence)
    conversations = (ConversationEntry(c.id, _entries(turns_of(c.hash))) for c in suite.conversations)
    yield jsontext.encode(head).removesuffix(b"}")
    for key, entries in (("conversations", conversations), ("cases", map(_case_entry, suite.cases))):
        yield f',\n"{key}":['.encode()
        for index, entry in enumerate(entries):
            yield (b",\n" if index else b"\n") + jsontext.encode(entry)
        yield b"]"
    yield b"}\n"


def _entries(turns: Sequence[Turn]) -> tuple[TurnEntry, ...]:
    return tuple(
        TurnEntry(id=str(position), speaker=str(turn.speaker), date=moment_of(turn.date, turn.time), text=turn.text)
        for position, turn in enumerate(turns)
    )


def _case_entry(case: Case) -> CaseEntry:
    same = ("id", "conversation", "question", "expected", "category", "cluster", "scoring", "also_accepted")
    return CaseEntry(
        **{name: getattr(case, name) for name in same},
        date=moment_of(case.date, case.time) or None,
        evidence=tuple(map(str, case.evidence)),
    )
