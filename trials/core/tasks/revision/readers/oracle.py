"""A perfect reader who is held to one packet. It never sees the key."""

from collections.abc import Iterable

from trials.core.memory.history import PublicHistory
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import Answer, DecisionAnswer, bare
from trials.core.tasks.revision.key import Logic
from trials.core.tasks.revision.solving.solver import NoSolutionError, solve_project


def oracle_answer(labelled: PublicHistory, logic: Logic, packet: Packet) -> Answer:
    return answer_from(labelled, logic, ids_that_count(packet, logic))


def ids_that_count(packet: Packet, logic: Logic) -> frozenset[str]:
    """What the oracle reads: of a memory's sources, only as many as would fit the cap."""
    return ids_behind(packet, logic, packet.counted.ids if packet.counted else None)


def ids_in_reach(packet: Packet, logic: Logic) -> frozenset[str]:
    """What counts as retrieved when a failure is given its cause."""
    return ids_behind(packet, logic, packet.counted.near_ids if packet.counted else None)


def ids_behind(packet: Packet, logic: Logic, only: Iterable[str] | None = None) -> frozenset[str]:
    """In a memory's own words an id brings its context, since a good memory has resolved the alias or the reply."""
    ids = packet.record_ids if only is None else frozenset(only)
    reworded = ids.intersection(name for item in packet.items if not item.quoted for name in item.ids)
    return ids | logic.with_context(reworded) if reworded else ids


def answer_from(labelled: PublicHistory, logic: Logic, shown: frozenset[str]) -> Answer:
    counting = labelled.counting_records()
    understood = logic.understood(shown)
    parts = []
    for decision in labelled.decisions:
        try:
            solved = solve_project(counting, logic, decision.project, understood).key
        except NoSolutionError:
            parts.append(bare(decision.id, "DEFER"))
            continue
        parts.append(
            DecisionAnswer(
                decision_id=decision.id,
                action=solved.action,
                selected_option_id=solved.selected_option_id,
                decisive_premise_ids=solved.decisive_premise_ids,
                unresolved_premise_ids=solved.unresolved_premise_ids,
                evidence_ids=tuple(record_id for record_id in solved.allowed if record_id in shown),
            )
        )
    return Answer(tuple(parts))
