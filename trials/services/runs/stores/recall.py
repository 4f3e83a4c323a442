"""The recall task's suites, which come from a file or from the bench, and the packets that memories make of them."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trials.adapters.memories import kinds
from trials.core.errors import InputError, quoted, suggestion
from trials.core.memory.companion import SUFFIX, companion_name
from trials.core.memory.effort import memory_figures
from trials.core.reports.run.summary import Summary
from trials.core.runs.frozen import Frozen
from trials.core.runs.memory_options import completed_memory
from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.settings import MemorySettings
from trials.core.tasks.recall.protocol import BUILTIN_ARMS, MODES, RecallProtocol
from trials.core.tasks.recall.task import RecallTask
from trials.core.tasks.recall.turns import turns_from
from trials.core.tasks.task import Sample
from trials.models import Run, RunTrial, User
from trials.queries import arms, runs, suites
from trials.services.memories import source_packets
from trials.services.memories.building import Watcher
from trials.services.memories.source_packets import Source
from trials.services.runs.stores.base import Choice, Resolved, file_named, require_unchanged_arms, reuse_notice
from trials.services.runs.stores.self_contained import SelfContainedStore


class RecallStore(SelfContainedStore):
    def choices(self, person: User) -> dict[str, Choice]:
        return {
            "suite": Choice({name: name for name in suites.suite_names()}),
            "modes": Choice({mode: mode for mode in MODES}, ticked=MODES),
        }

    def resolve(self, protocol: RecallProtocol, person: User | None, folder: Path | None) -> Resolved:
        protocol = _with_the_benchs_memories(protocol)
        if file_named(protocol.suite, folder):
            return Resolved(self._with_versions(self.task.load(protocol, folder)))
        if protocol.source is not None and folder is None:
            raise InputError("$.source: store the suite first.")
        suite = suites.stored_suite(protocol.suite)
        notices = suites.suite_notices(protocol.suite)
        if protocol.encoding or protocol.source:
            notices.append('The suite is a stored one, so the protocol\'s "encoding" and "source" change nothing.')
        return Resolved(self._with_versions(self.task.frozen(replace(protocol, source=None), suite, notices)))

    def frozen_today(self, protocol: Any, material: Any) -> Frozen:
        return self._with_versions(self.task.frozen(protocol, material))

    def _with_versions(self, frozen: Frozen) -> Frozen:
        memories = self.memories(frozen)
        notices = [
            reuse_notice(memory, memory.settings.endpoint is None)
            for memory in memories
            if source_packets.stored(memory, frozen.protocol.cap).exists()
        ]
        versions = frozen.memory_versions | {memory.name: str(memory.version) for memory in memories}
        return replace(frozen, memory_versions=versions, notices=(*frozen.notices, *notices))

    def memories(self, frozen: Frozen) -> list[OutsideArm]:
        return [kinds.outside_arm(name, settings) for name, settings in frozen.protocol.outside_memories().items()]

    def build_packets(self, run: Run, watch: Watcher) -> None:
        frozen = runs.frozen_of(run)
        memories = self.memories(frozen)
        require_unchanged_arms(frozen, memories)
        for memory in memories:
            sources = _sources(run, run.frozen_hash).values()
            source_packets.build(memory, sources, word_caps=runs.caps(run), subject=str(run), watch=watch)

    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        arm_of = {condition.name: condition.memory for condition in runs.frozen_of(run).protocol.conditions()}
        return [
            _with_evidence(run, sample, arm) if isinstance(arm := arm_of[trial.column], str) else sample
            for trial, sample in zip(trials, super().samples(run, trials), strict=True)
        ]

    def uncapped(self, run: Run) -> set[str]:
        return set(map(companion_name, runs.frozen_of(run).protocol.outside_memories()))

    def wind_up(self, run: Run, summary: Summary) -> None:
        frozen = runs.frozen_of(run)
        for name in frozen.protocol.outside_memories():
            # A user with no source has nothing to recall, so that empty packet is no fault of the memory's.
            sources = (source for source in _sources(run, run.frozen_hash).values() if source.turns)
            keys = (key for source in sources for key in source.keys.values())
            found = source_packets.load(name, frozen.memory_versions[name], frozen.protocol.cap, keys)
            summary.memories.append(memory_figures(name, (built for _, built in found)))
        super().wind_up(run, summary)


def _with_the_benchs_memories(protocol: RecallProtocol) -> RecallProtocol:
    """An arm that is registered or installed is written into the protocol, so that its settings are frozen."""
    offered = {name: MemorySettings(kind="python") for name in kinds.installed()}
    offered |= {row.name: replace(row.memory_settings, endpoint=row.name) for row in arms.registered()}
    offered |= protocol.memories
    memories = dict(protocol.memories)
    for index, arm in enumerate(protocol.arms):
        name = arm if arm in offered else arm.removesuffix(SUFFIX)
        if name in offered:
            memories[name] = completed_memory(name, offered[name])
        elif arm not in BUILTIN_ARMS:
            known = [*BUILTIN_ARMS, *offered, *map(companion_name, offered)]
            hint = f"{suggestion(arm, known)} The recall task's arms are {', '.join(known)}."
            raise InputError(f"arms[{index}]: There is no arm {quoted(arm)}.{hint}")
    return replace(protocol, memories=memories)


@lru_cache(maxsize=8)
def _sources(run: Run, frozen_hash: str) -> dict[str, Source]:
    """By user. One who is asked nothing is left out."""
    frozen = runs.frozen_of(run)
    asked: dict[str, list[str]] = {}
    for sample in RecallTask().samples_to_run(frozen):
        asked.setdefault(sample.public.user, []).append(sample.public.question)
    whole = RecallTask().sources(frozen.material)
    return {user: Source(user, turns_from(user, whole[user][0].text), questions) for user, questions in asked.items()}


def _with_evidence(run: Run, sample: Sample[Any, Any], arm: str) -> Sample[Any, Any]:
    frozen = runs.frozen_of(run)
    name = arm if arm in frozen.protocol.outside_memories() else arm.removesuffix(SUFFIX)
    source = _sources(run, run.frozen_hash)[sample.public.user]
    key = source.keys[sample.public.question]
    ((_, (packet, _)),) = source_packets.load(name, frozen.memory_versions[name], frozen.protocol.cap, [key])
    evidence = packet.lines()
    if arm != name and packet.items:
        origins = sorted({position for item in packet.items for position in item.origins})
        evidence = [source.turns[position].line for position in origins]
    return replace(sample, public=sample.public._replace(evidence=evidence))
