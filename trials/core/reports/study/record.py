"""All that a study's report is computed from."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.memory.effort import Effort
from trials.core.memory.packet import Packet
from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.key import Sealed
from trials.core.tasks.revision.scoring.score import Score
from trials.core.tasks.revision.scoring.scorer import Scorer, scorer_of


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
    # Likewise of each trial that was planned again, at the end of its seat, because its reader was excluded.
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
    # It ended in an error at first, and was tried again after the close.
    retried: bool = False
    # An earlier run's reply stood for it, so its time means nothing.
    cached: bool = False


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
    # As locked. Those that are not in use may be left out, and so may chatter, here and in the packets.
    histories: Mapping[str, History]
    packets: Mapping[Cell, Packet]
    schedule: Sequence[Sequence[Cell]]
    answers: Sequence[Submitted]
    # By session.
    scores: Mapping[str, Scores]
    amendments: Sequence[Entry]
    # Of the packets that an outside memory was called for.
    efforts: Mapping[Cell, Effort] = {}

    def planned(self) -> dict[tuple[int, int], Cell]:
        """Every trial by its seat and position: those that were locked, and the repeats."""
        seats = {number: list(cells) for number, cells in enumerate(self.schedule, 1)}
        for number, position in self.head.repeated:
            if not 0 <= position < len(seats.get(number, ())):
                raise InputError(f"study.json: seat {number} has no trial at position {position} to repeat.")
            seats[number].append(seats[number][position])
        return {(number, position): cell for number, cells in seats.items() for position, cell in enumerate(cells)}

    @property
    def excluded(self) -> set[str | None]:
        """Histories."""
        return {entry.history for entry in self.amendments if entry.kind == "exclusion" and entry.history}

    @property
    def excluded_readers(self) -> set[str]:
        return {entry.reader for entry in self.amendments if entry.kind == "exclusion" and entry.reader}

    def with_every_reader(self) -> "Record":
        """As if no reader had been excluded. Every other amendment stands."""
        return self._replace(amendments=[entry for entry in self.amendments if not entry.reader])

    @property
    def rewritten_arms(self) -> Sequence[str]:
        """Those that showed a memory's own words."""
        return tuple(self.head.manifest.get("rewritten_arms", ()))

    @property
    def scorer(self) -> type[Scorer]:
        """The one that the study locked."""
        return scorer_of(self.head.manifest["scorer_version"])

    def corrected(self) -> dict[str, History]:
        """The histories whose keys were corrected, as they now stand."""
        return {
            entry.history: replace(self.histories[entry.history], sealed=entry.sealed)
            for entry in self.amendments
            if entry.sealed and entry.history
        }
