"""Stores trials' results without their evidence and instructions, and reads them back whole.

A stored result names its evidence, and its row refers to the packet that those lines came from. A change to how a
packet's lines are written must therefore keep the old way for stored results. `tests/released` checks that.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from django.db.models import QuerySet
from msgspec.structs import replace

from trials.core.memory.packet import Packet, ShownItem
from trials.core.runs.abbreviation import LARGE_BYTES, Evidence, of_instructions, restored, shortened
from trials.core.runs.trace import Result, read_result
from trials.models import Run, RunTrial
from trials.models.corpora import decode_packet
from trials.services.memories.packets import Body, store_bodies
from trials.services.runs import run_queries
from trials.services.runs.stores.base import Store
from trials.services.transactions.locks import lock_run_row, write_in_batches

# Less evidence than this takes no more room than its name and its row would.
_SMALL_BYTES = 256


class Shortened(NamedTuple):
    """A result as it is stored."""

    text: str
    body: Body | None = None
    is_shortened: bool = True

    @property
    def packet_id(self) -> str | None:
        return self.body.hash if self.body else None


def shorten(text: bytes, lines: Sequence[str], packet: Packet | None, instructions: str) -> Shortened:
    """Shorten a result's JSON. `lines` are its evidence, which came from the sample's `packet` or from a search."""
    evidence = Evidence(lines)
    abbreviations = [of_instructions(instructions)]
    if evidence.size > _SMALL_BYTES and (short := shortened(text, [*evidence.abbreviations, *abbreviations])):
        if packet is None or packet.lines() != lines:
            packet = Packet(0, (), tuple(map(ShownItem, lines)))
        return Shortened(short.decode(), Body.of(packet))
    short = shortened(text, abbreviations)
    return Shortened((short or text).decode(), is_shortened=short is not None)


class Traces:
    """Reads a run's results whole. `run_queries.results` is much quicker, where no prompt is needed."""

    def __init__(self, run: Run, store: Store) -> None:
        self._run = run
        self._store = store
        self._instructions = run_queries.frozen_of(run).prompts.instructions
        # By name, a trial for each large packet that `exported` has met.
        self._large: dict[str, int] = {}

    def whole(self, trial: RunTrial) -> Result:
        return self._restored(trial, self._evidence(trial))

    def with_prompts(self, needs_prompts: Callable[[Result], bool]) -> Iterator[Result]:
        """Yield each result, restoring only those that need it."""
        for trial in self._trials():
            result = run_queries.result_of(trial)
            yield self.whole(trial) if needs_prompts(result) else result

    def exported(self) -> Iterator[Result]:
        """Yield each result for a file: whole, except that large evidence is only named."""
        for trial in self._trials():
            is_known = self._large and str(run_queries.result_of(trial).trace.evidence) in self._large
            evidence = None if is_known else self._evidence(trial)
            if evidence and evidence.size > LARGE_BYTES:
                self._large[evidence.name] = trial.pk
                evidence = None
            yield self._restored(trial, evidence)

    def large_packets(self) -> Iterator[tuple[str, Sequence[str]]]:
        """Yield the name and the lines of each packet that `exported` has only named."""
        for name, trial_id in self._large.items():
            if evidence := self._evidence(self._run.trials.get(pk=trial_id)):
                yield name, evidence.lines

    def shorten_stored(self) -> None:
        """Shorten the results that earlier releases stored whole."""

        def each_shortened() -> Iterator[tuple[RunTrial, Shortened]]:
            for trial_id in list(unshortened().filter(run=self._run).values_list("pk", flat=True)):
                trial = RunTrial.objects.get(pk=trial_id)
                lines = run_queries.result_of(trial).trace.evidence
                packet = self._store.samples(self._run, [trial])[0].packet
                yield trial, shorten(trial.result_json.encode(), lines, packet, self._instructions)

        def save(batch: list[tuple[RunTrial, Shortened]]) -> None:
            lock_run_row(self._run.pk)
            store_bodies(short.body for _, short in batch if short.body)
            for trial, short in batch:
                unchanged = RunTrial.objects.filter(pk=trial.pk, result_json=trial.result_json)
                unchanged.update(result_json=short.text, packet=short.packet_id, is_shortened=short.is_shortened)

        write_in_batches(each_shortened(), save, size=5)

    def _trials(self) -> Iterator[RunTrial]:
        return self._run.trials.exclude(disposition="").select_related("packet").iterator(25)

    def _evidence(self, trial: RunTrial) -> Evidence | None:
        if trial.packet is None:
            return None
        packet = decode_packet(trial.packet.packed)
        if packet.positions:
            turns = self._store.turns(self._run, trial)
            packet = replace(packet, messages=tuple(turns[position].message for position in packet.positions))
        return Evidence(packet.lines())

    def _restored(self, trial: RunTrial, evidence: Evidence | None) -> Result:
        abbreviations = [*(evidence.abbreviations if evidence else ()), of_instructions(self._instructions)]
        return read_result(restored(trial.result_json.encode(), abbreviations if trial.is_shortened else ()))


def unshortened() -> QuerySet[RunTrial]:
    return RunTrial.objects.filter(is_shortened=None, run__deleted_at=None).exclude(result_json="")
