"""Says whether a memory's rewriting or its reader was at fault, by setting each arm beside its companion."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from trials.core.memory.companion import companion_name
from trials.core.reports.study.record import Record
from trials.core.reports.study.trials import Trial
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.readers.oracle import ids_behind
from trials.core.tasks.revision.scoring.score import Cause


class Attribution(NamedTuple):
    # By session and decision, for those that the scorer left unattributed and the companion can settle.
    causes: dict[tuple[str, str], Cause]
    # By arm, where it has a companion: decisions that were grounded on the memory's words, and not on its sources.
    reversed: Counter[str]


def attribute(record: Record, trials: Iterable[Trial]) -> Attribution:
    """A reader is compared only with itself, so nothing is settled for people, who read a history once."""
    answered = {
        (trial.submitted.reader, trial.submitted.history, trial.submitted.arm): trial
        for trial in trials
        if trial.submitted.disposition == "answered"
    }
    found = Attribution({}, Counter())
    for (reader, history, arm), trial in answered.items():
        companion = answered.get((reader, history, companion_name(arm)))
        if companion is None or not _shows_the_sources(record, history, arm):
            continue
        right_on_sources = {decision.decision_id for decision in companion.score.decisions if decision.grounded}
        for decision in trial.score.decisions:
            is_right_there = decision.decision_id in right_on_sources
            found.reversed[arm] += decision.grounded and not is_right_there
            if decision.cause == "unattributed":
                found.causes[trial.submitted.session, decision.decision_id] = (
                    "rewriting" if is_right_there else "reader"
                )
    return found


def _shows_the_sources(record: Record, history: str, arm: str) -> bool:
    """The ids are compared because an arm from before there were companions may merely have such a name."""
    packet = record.packets[Cell(history, arm)]
    sources = record.packets[Cell(history, companion_name(arm))]
    behind = ids_behind(packet, record.histories[history].sealed.logic)
    return bool(packet.items) and packet.names_sources and behind == sources.record_ids


def with_causes(score: Any, causes: Mapping[str, str]) -> Any:
    """`score` is plain JSON, and `causes` are by decision."""
    if not causes:
        return score
    decisions = [
        one | {"cause": causes.get(one["decision_id"], one["cause"])} if one["cause"] == "unattributed" else one
        for one in score["decisions"]
    ]
    return score | {"decisions": decisions}
