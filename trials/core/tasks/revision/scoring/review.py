"""Lays an answer beside its key, record by record, for an audit."""

from collections.abc import Iterable
from typing import Literal

from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import Answer, DecisionAnswer, FormatError, parse_answer
from trials.core.tasks.revision.key import DecisionKey, Logic
from trials.core.tasks.revision.readers.oracle import ids_in_reach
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


def citation_roles(key: DecisionKey, cited: Iterable[str], logic: Logic, packet: Packet) -> dict[str, CitationRole]:
    roles: dict[str, CitationRole] = dict.fromkeys(cited, "cited")
    roles |= dict.fromkeys(surplus(key, roles), "surplus")
    for group in unmet_needs(key, roles.keys()):
        roles |= dict.fromkeys(packet.record_ids.intersection(group), "missing")
    roles |= dict.fromkeys(lost_ids([key], logic, packet), "lost")
    return roles


def lost_ids(keys: Iterable[DecisionKey], logic: Logic, packet: Packet) -> frozenset[str]:
    """The needed records that the packet lacks, and on a thread any of their context that it lacks."""
    behind = ids_in_reach(packet, logic)
    groups = (group for key in keys for group in unmet_needs(key, logic.understood(behind)))
    return logic.with_context(name for group in groups for name in group) - behind
