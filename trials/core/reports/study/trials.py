"""A record's answers as blind trials, the causes of their failures, and the study's table of trials."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from trials.core.memory.arm import companion_name
from trials.core.memory.built_in import takes_a_rank
from trials.core.reports.study.record import Record, Scores, Submitted
from trials.core.reports.table import ArmNote, Heading, Row, SampleNote, TrialTable, trial_table
from trials.core.studies.manifest import tag_as_locked
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.answer import DecisionAnswer
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.readers.oracle import ids_behind
from trials.core.tasks.revision.scoring.metrics import (
    CLAIMED_SHARE,
    EVIDENCE_SHARE,
    METRICS,
    errors_in,
    grade_of,
)
from trials.core.tasks.revision.scoring.review import part_for, well_formed
from trials.core.tasks.revision.scoring.score import Cause, Score
from trials.core.tasks.revision.task import RevisionTask

ENDINGS = ("scored", "format_failure", "withheld", "refused", "error", "exposed", "excluded", "withdrawn", "unanswered")


class Trial(NamedTuple):
    submitted: Submitted
    history: History
    score: Score
    # The answer for the target, unless there is no well-formed one.
    target: DecisionAnswer | None
    errors: dict[str, bool]

    @property
    def ending(self) -> str:
        if self.submitted.disposition != "answered":
            return self.submitted.disposition
        return "scored" if self.target else "format_failure"


def blind_trials(record: Record, *, as_locked: bool = False) -> list[Trial]:
    """`as_locked` sets every correction, exclusion and retry aside."""
    histories = record.histories if as_locked else {**record.histories, **record.corrected()}
    excluded = set() if as_locked else record.excluded
    excluded_readers = set() if as_locked else record.excluded_readers
    trials = []
    for submitted in record.answers:
        if not submitted.exposed and submitted.history not in excluded and submitted.reader not in excluded_readers:
            history = histories[submitted.history]
            scores = record.scores[submitted.session]
            if as_locked and submitted.retried:
                submitted = replace(submitted, disposition="error", answer="")
                no_answer = record.scorer(history, record.packets[Cell(submitted.history, submitted.arm)]).score_text(
                    ""
                )
                scores = Scores(no_answer, no_answer)
            answer = well_formed(submitted.answer, history.sealed.key)
            target = part_for(answer, history.sealed.target)
            errors = errors_in(answer, history.sealed)
            trials.append(Trial(submitted, history, scores.locked if as_locked else scores.latest, target, errors))
    return trials


def endings(record: Record, trials: Iterable[Trial]) -> Counter[tuple[str, str]]:
    """How every planned trial ended, by arm. An excluded reader's trials may have been planned a second time."""
    blind = {(trial.submitted.seat, trial.submitted.position): trial.ending for trial in trials}
    others = dict.fromkeys(record.head.erased, "withdrawn")
    excluded_readers = record.excluded_readers
    for one in record.answers:
        others[one.seat, one.position] = "excluded" if one.reader in excluded_readers else "exposed"
    excluded = record.excluded
    return Counter(
        (cell.arm, "excluded" if cell.history in excluded else blind.get(slot) or others.get(slot, "unanswered"))
        for slot, cell in record.planned().items()
    )


class Attribution(NamedTuple):
    # By session and decision, for those that the scorer left unattributed and the companion can settle.
    causes: dict[str, dict[str, Cause]]
    # By arm, where it has a companion: decisions that were grounded on the memory's words, and not on its sources.
    reversed: Counter[str]


def attribute(record: Record, trials: Iterable[Trial]) -> Attribution:
    """Say whether a memory's rewriting or its reader was at fault, by setting each arm beside its companion.

    A reader is compared only with itself, so nothing is settled for people, who read a history once.
    """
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
                settled = found.causes.setdefault(trial.submitted.session, {})
                settled[decision.decision_id] = "rewriting" if is_right_there else "reader"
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


def table_of(record: Record, trials: Sequence[Trial], causes: Mapping[str, Mapping[str, str]]) -> TrialTable:
    """A study's table of trials. `causes` are those that `attribute` settled, by session and decision."""
    head = record.head
    rows = []
    for trial in trials:
        submitted = trial.submitted
        settled = tuple(causes.get(submitted.session, {}).items())
        scores, failed = _columns(trial.score, tuple(trial.errors.items()), settled)
        rows.append(
            Row(
                model=head.model or head.readers,
                arm=submitted.arm,
                word_cap=record.protocol.word_cap,
                sample=submitted.history,
                reader=submitted.reader,
                disposition=submitted.disposition,
                scores=scores,
                causes=failed,
            )
        )
    histories = {trial.history.id: trial.history for trial in trials}.values()
    samples = {one.id: SampleNote(one.family, "", {"pair": one.pair}) for one in histories}
    heading = Heading(
        task=RevisionTask.name,
        dataset=head.corpus,
        scorer_version=head.manifest["scorer_version"],
        flags=head.flags,
        source="",
    )
    return trial_table(heading, {arm: _note_on(arm, record) for arm in record.protocol.arms}, samples, rows)


@lru_cache(maxsize=4096)
def _columns(
    score: Score, errors: tuple[tuple[str, bool], ...], settled: tuple[tuple[str, str], ...]
) -> tuple[dict[str, float | None], Sequence[str]]:
    """A row's scores and causes. Most trials are alike, so they share these objects."""
    grade = grade_of(with_causes(msgspec.to_builtins(score), dict(settled)))
    scores = METRICS.scores(grade) | dict(errors)
    if scores[CLAIMED_SHARE] is None:
        scores[CLAIMED_SHARE] = scores[EVIDENCE_SHARE]
    return scores, METRICS.causes.of(grade, "")


def _note_on(arm: str, record: Record) -> ArmNote:
    label = tag_as_locked(arm, record.head.manifest).label
    fullest = max((packet.words for cell, packet in record.packets.items() if cell.arm == arm), default=0)
    return ArmNote(label, takes_a_rank(arm, label) and fullest <= record.protocol.word_cap)
