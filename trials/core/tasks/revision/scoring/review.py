"""Lays an answer beside its key, record by record, for an audit."""

from collections.abc import Iterable
from typing import Literal

from trials.core.tasks.revision.answer import Answer, DecisionAnswer, FormatError, parse_answer
from trials.core.tasks.revision.key import DecisionKey
from trials.core.tasks.revision.scoring.citation import surplus, unmet_needs

# "lost" is a needed record that never reached the packet.
RecordMark = Literal["cited", "surplus", "missing", "lost"]


def well_formed(text: str, decision_ids: Iterable[str]) -> Answer | None:
    try:
        return parse_answer(text, frozenset(decision_ids))
    except FormatError:
        return None


def part_for(answer: Answer | None, decision_id: str) -> DecisionAnswer | None:
    return next((part for part in answer.decisions if part.decision_id == decision_id), None) if answer else None


def record_marks(key: DecisionKey, cited: Iterable[str], shown: frozenset[str]) -> dict[str, RecordMark]:
    marks: dict[str, RecordMark] = dict.fromkeys(cited, "cited")
    marks |= dict.fromkeys(surplus(key, marks), "surplus")
    for group in unmet_needs(key, marks.keys()):
        marks |= dict.fromkeys(shown.intersection(group), "missing")
    for group in unmet_needs(key, shown):
        marks |= dict.fromkeys(group, "lost")
    return marks
