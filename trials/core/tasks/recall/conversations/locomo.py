"""Read a conversation of LoCoMo (Maharana et al.) from the benchmark's own file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text
from trials.core.tasks.recall.conversations.assembly import Assembly, Said, TurnText, date_and_time
from trials.core.tasks.recall.conversations.suite import Case

KEYS = ("sample_id", "conversation", "qa")
LICENCE = "CC BY-NC 4.0"
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}

_SESSION = re.compile(r"session_([0-9]{1,9})")
_DATE_SUFFIX = "_date_time"
# Such as D3:7. The file also has D:11:26 and D30:05.
_TURN_ID = re.compile(r"D:?0*([0-9]+):0*([0-9]+)")


class _Turn(msgspec.Struct):
    speaker: Name
    dia_id: Name
    text: TurnText
    blip_caption: Text | None = None


class _Question(msgspec.Struct):
    question: Text
    category: Any
    evidence: list[Text]
    answer: Any = None


class _Sample(msgspec.Struct):
    """One conversation with its questions. The file's observations and summaries are annotations, and are not read."""

    sample_id: Name
    conversation: dict[str, Any]
    qa: list[_Question]


def add_sample(assembly: Assembly, path: str, value: Any) -> None:
    sample = jsontext.convert(value, _Sample, path)
    transcript, positions = _read_turns(f"{path}.conversation", sample.conversation, assembly.repairs)
    assembly.add_conversation(path, sample.sample_id, transcript)
    for number, asked in enumerate(sample.qa):
        place = f"{path}.qa[{number}]"
        category = _category_of(f"{place}.category", asked.category)
        case = Case(
            id=f"{sample.sample_id}:{number}",
            conversation=sample.sample_id,
            cluster=sample.sample_id,
            question=asked.question,
            expected=_expected(assembly, f"{place}.answer", asked.answer, category),
            category=category,
            evidence=_evidence(asked.evidence, positions, assembly.repairs),
            scoring="parts" if category == "multi-hop" else "whole",
        )
        assembly.add_case(place, case)


def _read_turns(path: str, members: Mapping[str, Any], repairs: Counter[str]) -> tuple[list[Said], dict[str, int]]:
    """Return the turns in order, and each turn's position by its id."""
    sessions = sorted((int(found[1]), key) for key in members if (found := _SESSION.fullmatch(key)))
    if not sessions:
        raise InputError.at(path, 'it has no session, such as "session_1".')
    dated = [key.removesuffix(_DATE_SUFFIX) for key in members if key.endswith(_DATE_SUFFIX)]
    repairs["dates with no session, ignored"] += sum(key not in members for key in dated)
    transcript: list[Said] = []
    positions: dict[str, int] = {}
    for _, key in sessions:
        date, time = _date_of(path, members, key + _DATE_SUFFIX)
        for number, turn in enumerate(jsontext.convert(members[key], list[_Turn], f"{path}.{key}")):
            if turn.dia_id in positions:
                raise InputError.at(f"{path}.{key}[{number}].dia_id", f"{quoted(turn.dia_id)} is used twice.")
            positions[turn.dia_id] = len(transcript)
            caption = f" [image: {turn.blip_caption}]" if turn.blip_caption else ""
            transcript.append(Said(turn.speaker, date, time, turn.text + caption))
    return transcript, positions


def _date_of(path: str, members: Mapping[str, Any], key: str) -> tuple[str, str]:
    if key not in members:
        raise InputError.at(path, jsontext.missing_field(key))
    text = jsontext.convert(members[key], str, f"{path}.{key}")
    return date_and_time(f"{path}.{key}", text, "%I:%M %p on %d %B, %Y", "9:30 am on 4 March, 2031")


def _category_of(path: str, number: Any) -> str:
    for known, name in CATEGORIES.items():
        if number == known and not isinstance(number, bool):
            return name
    raise InputError.at(path, "expected one of the numbers 1 to 5, with no quotes.")


def _expected(assembly: Assembly, path: str, answer: Any, category: str) -> str | None:
    if category == "adversarial":
        assembly.repairs["answers to adversarial questions, ignored"] += answer is not None
        return None
    if answer is None:
        raise InputError.at(path, "it is missing, and only a question of category 5 may have none.")
    text = assembly.answer_text(path, answer)
    if category == "open-domain" and ";" in text:
        assembly.repairs["open-domain answers cut at their first semicolon"] += 1
        return text.partition(";")[0].strip()
    return text


def _evidence(entries: Sequence[str], positions: Mapping[str, int], repairs: Counter[str]) -> tuple[int, ...]:
    found = []
    for entry in entries:
        names = [entry] if entry in positions else re.findall(r"[^\s;,]+", entry)
        repairs["evidence entries split into several ids"] += len(names) > 1
        found += [position for name in names if (position := _position_of(name, positions, repairs)) is not None]
    repairs["evidence ids that were repeated, counted once"] += len(found) - len(set(found))
    return tuple(sorted(set(found)))


def _position_of(name: str, positions: Mapping[str, int], repairs: Counter[str]) -> int | None:
    if name in positions:
        return positions[name]
    parts = _TURN_ID.fullmatch(name)
    position = positions.get(f"D{parts[1]}:{parts[2]}") if parts else None
    repairs["evidence ids that name no turn, dropped" if position is None else "evidence ids respelled"] += 1
    return position
