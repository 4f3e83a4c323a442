"""What both kinds of recall suite share: memories make a packet for each question before the first trial."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from trials.adapters.memories import kinds
from trials.core.errors import InputError, quoted, suggestion
from trials.core.memory.companion import SUFFIX, companion_name
from trials.core.memory.effort import Built, Effort, memory_stats
from trials.core.memory.interface import Question
from trials.core.memory.packet import Packet, word_count
from trials.core.reports.calls import Summary
from trials.core.runs.frozen import Frozen
from trials.core.runs.ingestion_estimates import Workload
from trials.core.runs.memory_options import completed_memory
from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.settings import MemorySettings
from trials.core.tasks.recall.protocol import RecallProtocol
from trials.core.tasks.task import Sample
from trials.models import Run, RunTrial
from trials.queries import arms, runs
from trials.services.memories import scopes, source_packets
from trials.services.memories.source_packets import Source
from trials.services.runs.stores.base import Progress, require_unchanged_arms, spread_over
from trials.services.runs.stores.self_contained import SelfContainedStore


class RememberedStore(SelfContainedStore):
    @abstractmethod
    def sources(self, run: Run) -> Collection[Source]:
        """Those of which the run asks something."""

    @abstractmethod
    def with_evidence(self, run: Run, sample: Sample[Any, Any], arm: str | None) -> Sample[Any, Any]:
        """`arm` is None under a condition that has no packets."""

    def frozen_today(self, protocol: Any, dataset: Any) -> Frozen:
        return self.with_versions(self.task.frozen(protocol, dataset))

    def with_versions(self, frozen: Frozen) -> Frozen:
        versions = {memory.name: str(memory.version) for memory in self.memories(frozen)}
        return replace(frozen, memory_versions=frozen.memory_versions | versions)

    def memories(self, frozen: Frozen) -> list[OutsideArm]:
        return [kinds.outside_arm(name, settings) for name, settings in frozen.protocol.outside_memories().items()]

    def use_cached_packets(self, run: Run) -> int:
        memories = self.memories(runs.frozen_of(run))
        place = self.sources(run), scopes.of_run(run), runs.caps(run)
        return sum(source_packets.use_the_cache(memory, *place) for memory in memories)

    def build_packets(self, run: Run, progress: Progress) -> None:
        frozen = runs.frozen_of(run)
        memories = self.memories(frozen)
        require_unchanged_arms(frozen, memories)
        place: dict[str, Any] = {"scope": scopes.of_run(run), "word_caps": runs.caps(run), "subject": str(run)}
        for memory in memories:
            progress.fund(memory)
            source_packets.build(memory, self.sources(run), watch=progress, **place)

    def efforts(self, run: Run) -> dict[str, list[Effort]]:
        return {
            name: [effort for _, effort in packets_of(run, name, self.sources(run)) if effort]
            for name in runs.frozen_of(run).protocol.outside_memories()
        }

    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        conditions = runs.frozen_of(run).protocol.conditions()
        arm_of = {condition.name: condition.memory for condition in conditions if isinstance(condition.memory, str)}
        paired = zip(trials, super().samples(run, trials), strict=True)
        return [self.with_evidence(run, sample, arm_of.get(trial.condition)) for trial, sample in paired]

    def wind_up(self, run: Run, summary: Summary) -> None:
        for name in runs.frozen_of(run).protocol.outside_memories():
            # With no turns there is nothing to recall, so that empty packet is no fault of the memory's.
            sources = [source for source in self.sources(run) if source.has_turns]
            summary.memories.append(memory_stats(name, packets_of(run, name, sources)))
        super().wind_up(run, summary)


def workload_of(sources: Collection[Source]) -> Workload:
    filled = [source for source in sources if source.has_turns]
    typical = ((source.turns(), next(iter(source.keys))) for source in spread_over(filled))
    return Workload(len(filled), sum(len(source.keys) for source in filled), typical)


def packets_of(run: Run, memory: str, sources: Collection[Source]) -> Iterator[Built]:
    return _load(run, memory, [key for source in sources for key in source.keys.values()])


def principal_of(run: Run, arm: str) -> str:
    """The memory whose packets the arm shows. It is the arm itself, unless that is a companion."""
    return arm if arm in runs.frozen_of(run).memory_versions else arm.removesuffix(SUFFIX)


def packet_under(run: Run, arm: str, source: Source, question: Question) -> Packet:
    """As the reader gets it. A companion's holds the original turns behind its memory's items."""
    memory = principal_of(run, arm)
    ((packet, _),) = _load(run, memory, [source.keys[question]])
    if packet.positions or (packet.items and arm != memory):
        turns = source.turns()
        messages = tuple(turns[position].message for position in packet.origins)
        return Packet(sum(map(word_count, messages)), messages, positions=tuple(packet.origins))
    return packet


def _load(run: Run, memory: str, keys: Sequence[str]) -> Iterator[Built]:
    frozen = runs.frozen_of(run)
    version = scopes.of_run(run).stored_version(memory, frozen.memory_versions[memory])
    return source_packets.load(memory, version, frozen.protocol.cap, keys)


def with_the_benchs_memories(protocol: RecallProtocol) -> RecallProtocol:
    """An arm that is registered or installed is written into the protocol, so that its settings are frozen."""
    offered = {name: MemorySettings(kind="python") for name in kinds.installed()}
    offered |= {row.name: replace(row.memory_settings, endpoint=row.name) for row in arms.registered()}
    offered |= protocol.memories
    memories = dict(protocol.memories)
    for index, arm in enumerate(protocol.arms):
        name = arm if arm in offered else arm.removesuffix(SUFFIX)
        if name in offered:
            memories[name] = completed_memory(name, offered[name])
        elif arm not in protocol.built_in_arms:
            known = [*protocol.built_in_arms, *offered, *map(companion_name, offered)]
            hint = f"{suggestion(arm, known)} This suite's arms are {', '.join(known)}."
            raise InputError(f"arms[{index}]: There is no arm {quoted(arm)}.{hint}")
    return replace(protocol, memories=memories)
