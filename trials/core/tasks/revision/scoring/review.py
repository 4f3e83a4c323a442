"""Lays an answer beside its key, record by record, for an audit."""

from collections.abc import Iterable
from typing import Literal

from trials.core.tasks.revision.answer import Answer, DecisionAnswer, FormatError, parse_answer
from trials.core.tasks.revision.key import DecisionKey
from trials.core.tasks.revision.scoring.citation import surplus, unmet_needs

# "lost" is a needed record that never reached the packet.
CitationRole = Literal["cited", "surplus", "missing", "lost"]


def well_formed(text: str, decision_ids: Iterable[str]) -> Answer | None:
    try:
        return parse_answer(text, frozenset(decision_ids))
    except FormatError:
        return None


def part_for(answer: Answer | None, decision_id: str) -> DecisionAnswer | None:
    return next((part for part in answer.decisions if part.decision_id == decision_id), None) if answer else None


def citation_roles(key: DecisionKey, cited: Iterable[str], shown: frozenset[str]) -> dict[str, CitationRole]:
    roles: dict[str, CitationRole] = dict.fromkeys(cited, "cited")
    roles |= dict.fromkeys(surplus(key, roles), "surplus")
    for group in unmet_needs(key, roles.keys()):
        roles |= dict.fromkeys(shown.intersection(group), "missing")
    for group in unmet_needs(key, shown):
        roles |= dict.fromkeys(group, "lost")
    return roles
