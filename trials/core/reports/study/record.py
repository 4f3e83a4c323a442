"""A study's record, from which its report is computed, and that record as a table of trials."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.memory.arm import companion_name
from trials.core.memory.built_in import takes_a_rank
from trials.core.memory.effort import Effort
from trials.core.memory.packet import Packet
from trials.core.reports.table import ArmNote, Heading, Row, SampleNote, TrialTable, trial_table
from trials.core.studies.manifest import agents_in, tag_as_locked
from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.answer import DecisionAnswer
from trials.core.tasks.revision.corpus import History, Sealed
from trials.core.tasks.revision.metrics import CLAIMED_SHARE, EVIDENCE_SHARE, METRICS, errors_in, grade_of
from trials.core.tasks.revision.scorer import Cause, Score, Scorer, part_for, scorer_of, well_formed
from trials.core.tasks.revision.solver import ids_behind
from trials.core.tasks.revision.task import RevisionTask, columns_of

ENDINGS = ("scored", "format_failure", "withheld", "refused", "error", "exposed", "excluded", "withdrawn", "unanswered")


class Head(msgspec.Struct, frozen=True):
    corpus: str
    status: str
    readers: Literal["people", "simulated", "model"]
    model: str | None
    lock_hash: str
    manifest: dict[str, Any]
    locked_at: str
    closed_at: str | None
    # The seat and position of each planned trial whose answer a withdrawal erased.
    erased: list[tuple[int, int]]
    # What a reader of a model run's results must know first.
    cautions: list[str] = []
    flags: list[str] = []
    # The seat and position of each trial that was planned again, at its seat's end, after its reader was excluded.
    repeated: list[tuple[int, int]] = []


class Submitted(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One submission. Seats count from 1, and positions from 0."""

    session: str
    reader: str
    seat: int
    position: int
    history: str
    arm: str
    exposed: bool
    disposition: Literal["answered", "withheld", "refused", "error"]
    answer: str
    seconds: float
    # The trial first ended in an error, and was retried after the close.
    retried: bool = False
    # The reply was cached from an earlier run, so `seconds` means nothing.
    cached: bool = False
    # If the model searched for itself: all that it was shown, and what the memory took. The cell's packet is empty.
    packet: Packet | None = None
    effort: Effort | None = None


class Entry(msgspec.Struct, frozen=True):
    """An amendment. A correction carries the history's new sealed part."""

    kind: Literal["note", "unblinding", "exclusion", "correction", "withdrawal", "retry"]
    at: str
    text: str
    history: str | None = None
    score_version: int | None = None
    sealed: Sealed | None = None
    reader: str | None = None


class Scores(NamedTuple):
    locked: Score
    latest: Score


class Record(NamedTuple):
    head: Head
    protocol: StudyProtocol
    # The histories as locked. Unused ones may be left out, and so may chatter, here and in the packets.
    histories: Mapping[str, History]
    packets: Mapping[Cell, Packet]
    schedule: Sequence[Sequence[Cell]]
    answers: Sequence[Submitted]
    # By session.
    scores: Mapping[str, Scores]
    amendments: Sequence[Entry]
    # The effort behind each packet that came from an outside memory.
    efforts: Mapping[Cell, Effort] = {}

    def planned(self) -> dict[tuple[int, int], Cell]:
        """Return every planned trial's cell by seat and position, including repeats added after the lock."""
        seats = {number: list(cells) for number, cells in enumerate(self.schedule, 1)}
        for number, position in self.head.repeated:
            if not 0 <= position < len(seats.get(number, ())):
                raise InputError(f"study.json: seat {number} has no trial at position {position} to repeat.")
            seats[number].append(seats[number][position])
        return {(number, position): cell for number, cells in seats.items() for position, cell in enumerate(cells)}

    @property
    def excluded(self) -> set[str | None]:
        """The ids of the excluded histories."""
        return {entry.history for entry in self.amendments if entry.kind == "exclusion" and entry.history}

    @property
    def excluded_readers(self) -> set[str]:
        return {entry.reader for entry in self.amendments if entry.kind == "exclusion" and entry.reader}

    def with_every_reader(self) -> "Record":
        """Return the record as if no reader had been excluded. Every other amendment stands."""
        return self._replace(amendments=[entry for entry in self.amendments if not entry.reader])

    @property
    def rewritten_arms(self) -> Sequence[str]:
        """The arms that showed a memory's own words."""
        found = {one.arm for one in self.searched() if one.packet and one.packet.items}
        return tuple(sorted({*self.head.manifest.get("rewritten_arms", ()), *found}))

    @property
    def agents(self) -> list[str]:
        return agents_in(self.head.manifest)

    def searched(self) -> list[Submitted]:
        """Return the answers that have a packet of their own."""
        return [one for one in self.answers if one.packet] if self.agents else []

    @property
    def scorer(self) -> type[Scorer]:
        """The scorer that the study locked."""
        return scorer_of(self.head.manifest["scorer_version"])

    def shown(self, cells: Iterable[Cell]) -> Iterator[tuple[History, dict[str, Packet]]]:
        """Yield each history of these cells, with its latest key, and its packets by arm.

        Where the model searched for itself, the packet is that of the first repeat that was no error.
        """
        histories = {**self.histories, **self.corrected()}
        in_order = sorted(self.searched(), key=attrgetter("seat"), reverse=True)
        found = {Cell(one.history, one.arm): one.packet for one in in_order if one.disposition != "error"}
        for name, own in groupby(sorted(set(cells)), attrgetter("history")):
            yield histories[name], {cell.arm: found.get(cell) or self.packets[cell] for cell in own}

    def corrected(self) -> dict[str, History]:
        """Return the histories whose keys were corrected, with their latest keys."""
        return {
            entry.history: replace(self.histories[entry.history], sealed=entry.sealed)
            for entry in self.amendments
            if entry.sealed and entry.history
        }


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
    """Return the unexposed, unexcluded trials. `as_locked` ignores every correction, exclusion and retry."""
    histories = record.histories if as_locked else {**record.histories, **record.corrected()}
    excluded = set() if as_locked else record.excluded
    excluded_readers = set() if as_locked else record.excluded_readers
    trials = []
    for submitted in record.answers:
        if submitted.exposed or submitted.history in excluded or submitted.reader in excluded_readers:
            continue
        history = histories[submitted.history]
        scores = record.scores[submitted.session]
        score = scores.locked if as_locked else scores.latest
        if as_locked and submitted.retried:
            submitted = replace(submitted, disposition="error", answer="")
            score = record.scorer(history, record.packets[Cell(submitted.history, submitted.arm)]).score_text("")
        answer = well_formed(submitted.answer, history.sealed.key)
        target = part_for(answer, history.sealed.target)
        trials.append(Trial(submitted, history, score, target, errors_in(answer, history.sealed)))
    return trials


def endings(record: Record, trials: Iterable[Trial]) -> Counter[tuple[str, str]]:
    """Count the planned trials by arm and ending. An excluded reader's trials may have been planned a second time."""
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
    # The causes that the scorer left unattributed and the companion arm settles, by session and decision.
    causes: dict[str, dict[str, Cause]]
    # For each arm with a companion, how many decisions were grounded on the memory's words but not on its sources.
    reversed: Counter[str]


def attribute(record: Record, trials: Iterable[Trial]) -> Attribution:
    """Attribute failures to a memory's rewriting or to the reader, by comparing each arm with its companion.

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
    """Return whether the companion shows this packet's sources. An older arm may merely have a companion's name."""
    packet = record.packets[Cell(history, arm)]
    sources = record.packets[Cell(history, companion_name(arm))]
    behind = ids_behind(packet, record.histories[history].sealed.logic)
    return bool(packet.items) and packet.names_sources and behind == sources.record_ids


def with_causes(score: Any, causes: Mapping[str, str]) -> Any:
    """Fill in the unattributed causes of a score in plain JSON. `causes` are by decision id."""
    if not causes:
        return score
    decisions = [
        one | {"cause": causes.get(one["decision_id"], one["cause"])} if one["cause"] == "unattributed" else one
        for one in score["decisions"]
    ]
    return score | {"decisions": decisions}


def study_table(record: Record, trials: Sequence[Trial], causes: Mapping[str, Mapping[str, str]]) -> TrialTable:
    """Build a study's table of trials. `causes` are those that `attribute` settled, by session and decision."""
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
    samples = {one.id: SampleNote(one.family, "", columns_of(one)) for one in histories}
    heading = Heading(
        task=RevisionTask.name,
        dataset=head.corpus,
        scorer_version=head.manifest["scorer_version"],
        flags=head.flags,
        source="",
    )
    return trial_table(heading, {arm: _arm_note(arm, record) for arm in record.protocol.arms}, samples, rows)


@lru_cache(maxsize=4096)
def _columns(
    score: Score, errors: tuple[tuple[str, bool], ...], settled: tuple[tuple[str, str], ...]
) -> tuple[dict[str, float | None], Sequence[str]]:
    """Return a row's scores and causes. They are cached, since most trials are alike and can share the objects."""
    grade = grade_of(with_causes(msgspec.to_builtins(score), dict(settled)))
    scores = METRICS.scores(grade) | dict(errors)
    if scores[CLAIMED_SHARE] is None:
        scores[CLAIMED_SHARE] = scores[EVIDENCE_SHARE]
    return scores, METRICS.causes.of(grade, "")


def _arm_note(arm: str, record: Record) -> ArmNote:
    label = tag_as_locked(arm, record.head.manifest).label
    fullest = max((packet.words for cell, packet in record.packets.items() if cell.arm == arm), default=0)
    searches = record.head.manifest.get("searches", {})
    is_on_threads = any(history.public.style == "thread" for history in islice(record.histories.values(), 1))
    search = searches.get(arm, "once") if searches or is_on_threads else None
    return ArmNote(label, takes_a_rank(arm, label) and fullest <= record.protocol.word_cap, search=search)
