"""The store of any task whose whole dataset is frozen with each run, such as a recall suite."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from django.db import transaction
from msgspec.structs import replace

from trials.adapters.memories import sources
from trials.core.formats import jsontext
from trials.core.formats.archives import write_archive
from trials.core.memory.arm import SUFFIX, Arm
from trials.core.memory.effort import Built, memory_stats
from trials.core.memory.interface import Turn
from trials.core.memory.items import original_messages
from trials.core.memory.methods.arms import FullHistory
from trials.core.memory.packet import Packet, can_be_traced, word_count
from trials.core.memory.search import AGENT
from trials.core.reports.bundles import Files
from trials.core.reports.calls import Summary
from trials.core.reports.estimates import Estimates, Results
from trials.core.reports.run_bundle import RunCover, run_bundle_files, run_estimates, run_results, sample_notes
from trials.core.reports.table import SampleNote
from trials.core.runs import release_0_2
from trials.core.runs.frozen import Product, Prompt
from trials.core.runs.protocol import Condition, RunProtocol, rotated, spread_over
from trials.core.tasks.recall.conversations.task import BUILT_IN_ARMS, ConversationProtocol
from trials.core.tasks.recall.protocol import RecallProtocol
from trials.core.tasks.registry import TASKS, samples_to_run, task_of
from trials.core.tasks.task import Sample, Source, packet_key, spaces_of
from trials.models import BundlePart, Run, RunAnalysis, RunTrial, SourcePacket, User, log
from trials.services.memories import arm_queries, building, packets
from trials.services.memories.building import Workload
from trials.services.runs import run_queries
from trials.services.runs.stores.base import PlannedTrial, Resolved, Store
from trials.services.runs.stores.suites import resolve_suite
from trials.services.runs.traces import Traces
from trials.services.transactions.locks import lock_run_row, write_in_batches

PART_BYTES = 8 * 1024**2


class SnapshotStore(Store):
    packet_table = SourcePacket

    def resolve(self, protocol: Any, person: User | None, folder: Path | None) -> Resolved:
        if isinstance(protocol, RecallProtocol):
            return resolve_suite(protocol, folder)
        return Resolved(TASKS[protocol.task].load(protocol, folder))

    def arms(self, protocol: RunProtocol) -> list[Arm]:
        """Leave out companions, whose packets are derived from their memory's when they are read."""
        wanted = dict.fromkeys(one.memory for one in protocol.conditions() if isinstance(one.memory, str))
        # Release 0.2 did not freeze `shows_originals` with a run on conversations, and took it from the endpoint.
        showing_originals = arm_queries.showing_originals() if isinstance(protocol, ConversationProtocol) else ()
        arms = [sources.local_makers()[name]() for name in wanted if name in BUILT_IN_ARMS]
        for name, settings in protocol.outside_memories().items():
            if settings.endpoint in showing_originals:
                settings = replace(settings, shows_originals=True)
            arms.append(sources.outside_arm(name, settings))
        # There is no checklist here, so a memory whose own settings name a search is asked once.
        return [own if (own := arm.searching(protocol.search or "once")).search == AGENT else arm for arm in arms]

    def count_samples(self, resolved: Resolved) -> int:
        return len(samples_to_run(resolved.frozen))

    def example_prompts(self, resolved: Resolved, condition: Condition, *, longest: bool = False) -> list[Prompt]:
        task = task_of(resolved.frozen)
        by_name = _sources_of(resolved) if condition.memory else {}
        cap = None if condition.memory == FullHistory.name else condition.word_cap

        def size(sample: Sample[Any, Any]) -> int:
            words = source.words if (source := by_name.get(sample.source)) else 0
            return len(task.prompt(sample.public, None).question.split()) + min(words, cap or words)

        samples = samples_to_run(resolved.frozen)
        return [
            replace(task.prompt(sample.public, None), evidence=_start_of(by_name.get(sample.source), cap))
            for sample in ([max(samples, key=size)] if longest else spread_over(samples))
        ]

    def workload(self, resolved: Resolved, run: Run | None = None) -> Workload:
        if run:
            return _snapshot(run).workload
        return Workload(SourcePacket, spaces_of(samples_to_run(resolved.frozen), _sources_of(resolved)))

    def plan(self, run: Run) -> Iterator[PlannedTrial]:
        protocol = run_queries.frozen_of(run).protocol
        conditions = protocol.condition_names
        for repeat in range(protocol.repeats):
            for number, sample in enumerate(_snapshot(run).samples):
                for condition in rotated(conditions, number + repeat):
                    yield PlannedTrial(sample.id, number, condition, repeat + 1)

    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        return list(map(_snapshot(run).sample_of, trials))

    def packet_keys(self, run: Run, trials: Sequence[RunTrial]) -> list[str]:
        snapshot = _snapshot(run)
        return [snapshot.key_of(snapshot.samples[trial.sample_number]) for trial in trials]

    def turns(self, run: Run, trial: RunTrial) -> Sequence[Turn]:
        snapshot = _snapshot(run)
        return snapshot.sources[snapshot.samples[trial.sample_number].source].turns()

    def wind_up(self, run: Run, summary: Summary) -> None:
        snapshot = _snapshot(run)
        for name in snapshot.frozen.protocol.outside_memories():
            # A space with no turns has nothing to recall, so its empty packets do not count against the memory.
            keys = [key for space in snapshot.workload.spaces if space.has_turns for key in space.keys]
            summary.memories.append(memory_stats(name, snapshot.packets(name, keys)))
        self._analyse(run, summary)

    def analyse(self, run: Run) -> None:
        if summary := run_queries.summary_of(run):
            self._analyse(run, summary)

    def _analyse(self, run: Run, summary: Summary) -> None:
        if RunAnalysis.objects.filter(run=run).exists():
            return
        frozen = run_queries.frozen_of(run)
        cover = _cover(run, summary)
        estimates = run_estimates(frozen, cover, run_queries.results(run))
        traces = Traces(run, self)
        results = run_results(frozen, cover, estimates)
        files = run_bundle_files(
            cover, run_queries.document_of(run), traces.exported(), traces.large_packets(), results
        )
        _store_bundle(run, jsontext.encode(estimates).decode(), files)

    def forget_analysis(self, run: Run) -> None:
        forget_bundle(run)

    def results(self, runs: Sequence[Run]) -> Iterator[Results | None]:
        stored = dict(RunAnalysis.objects.filter(run__in=runs).values_list("run", "figures_json"))
        return (_results_from(stored[run.pk], run) if run.pk in stored else None for run in runs)

    def bundle(self, run: Run, person: User | None) -> Iterable[bytes] | None:
        analysis = RunAnalysis.objects.filter(run=run).defer("figures_json").first()
        if analysis is None:
            return None
        parts = BundlePart.objects.filter(run=run).order_by("pk")
        part_ids = list(parts.filter(attempt=analysis.rest).values_list("pk", flat=True)) if analysis.rest else []
        log.record(actor=person, action="bundle exported", subject=run)
        return chain([bytes(analysis.bundle)], (bytes(BundlePart.objects.get(pk=pk).data) for pk in part_ids))

    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        frozen = run_queries.frozen_of(run)
        return sample_notes(task_of(frozen), frozen.dataset, samples_to_run(frozen))


class _Snapshot:
    """A run's samples and sources, with the packets that are stored for them."""

    def __init__(self, run: Run) -> None:
        self.frozen = run_queries.frozen_of(run)
        self.samples = samples_to_run(self.frozen)
        versions = self.frozen.memory_versions
        self._places = {arm: packets.place_in_run(run, arm, version) for arm, version in versions.items()}
        conditions = self.frozen.protocol.conditions()
        self._arm_of = {one.name: one.memory for one in conditions if isinstance(one.memory, str)}
        self._is_traced = cache(lambda memory: can_be_traced(one.packet for one in self.packets(memory)))

    @cached_property
    def sources(self) -> Mapping[str, Source]:
        return _sources_of(Resolved(self.frozen))

    @cached_property
    def workload(self) -> Workload:
        return Workload(SourcePacket, spaces_of(self.samples, self.sources))

    def packets(self, memory: str, keys: Iterable[str] | None = None) -> Iterator[Built]:
        return building.load(self.workload, self._places[memory], keys)

    def key_of(self, sample: Sample[Any, Any]) -> str:
        return packet_key(self.sources[sample.source].stamp, sample.question)

    def sample_of(self, trial: RunTrial) -> Sample[Any, Any]:
        sample = self.samples[trial.sample_number]
        if (arm := self._arm_of.get(trial.condition)) is None:
            return sample
        if self.frozen.searches.get(arm) == AGENT:
            return replace(sample, packet=Packet(0, ()))
        memory = arm if arm in self.frozen.memory_versions else arm.removesuffix(SUFFIX)
        source = self.sources[sample.source]
        ((packet, _),) = self.packets(memory, [self.key_of(sample)])
        # A stored packet has only the positions of original turns. A companion shows the turns behind a memory's items.
        if packet.positions or (packet.items and arm != memory):
            turns = source.turns()
            messages = tuple(turns[position].message for position in packet.origins)
            packet = Packet(sum(map(word_count, messages)), messages, positions=tuple(packet.origins))
        return replace(sample, packet=packet, is_traced=self._is_traced(memory))


def _snapshot(run: Run) -> _Snapshot:
    return _cached_snapshot(run, run.uuid)


@lru_cache(maxsize=8)
def _cached_snapshot(run: Run, run_id: UUID) -> _Snapshot:
    """Cache by `run_id` too, since runs compare by primary key, which a restored database may give to another run."""
    return _Snapshot(run)


def _sources_of(resolved: Resolved) -> Mapping[str, Source]:
    transcripts = resolved.unstored.turns if resolved.unstored else _stored_turns
    return task_of(resolved.frozen).sources(resolved.frozen.dataset, transcripts)


@lru_cache(maxsize=4)
def _stored_turns(transcript_hash: str) -> Sequence[Turn]:
    """Return a transcript's turns. Trials go conversation by conversation, so caching the last few is enough."""
    return run_queries.turns_of(transcript_hash)


def _start_of(source: Source | None, word_cap: int | None) -> list[str]:
    """Return as much of the source as the cap allows. In a dry run it stands in for a memory's evidence."""
    from trials.core.memory.methods.splitting import first_words  # `regex` stays out of start-up.

    if source is None or not source.has_turns:
        return []
    if source.searched and word_cap:
        return [first_words(source.searched[0].text, word_cap)]
    messages = [turn.message for turn in source.turns()]
    return original_messages(range(len(messages)), messages, word_cap).lines()


def _results_from(figures_json: str, run: Run) -> Results:
    estimates = jsontext.convert(release_0_2.as_todays_estimates(jsontext.decode(figures_json, dict)), Estimates)
    return run_results(run_queries.frozen_of(run), _cover(run, run_queries.summary_of(run)), estimates)


def _cover(run: Run, summary: Summary | None) -> RunCover:
    return RunCover(
        format="revbench-run-bundle",
        version=1,
        id=run.uuid,
        frozen_hash=run.frozen_hash,
        product=jsontext.convert(run.product, Product),
        cautions=run_queries.cautions(run, summary),
        amendments=run_queries.amendments(run),
        memories=summary.memories if summary else [],
        flags=run_queries.flags(run, summary),
    )


def _store_bundle(run: Run, figures_json: str, files: Files) -> None:
    """Store the estimates and the bundle. If two attempts race, the first to finish wins.

    A part is not visible until the `RunAnalysis` names its attempt.
    """
    attempt = uuid4()
    with tempfile.TemporaryFile() as bundle:
        write_archive(bundle, files)
        bundle.seek(0)
        first = bundle.read(PART_BYTES)
        rest = iter(partial(bundle.read, PART_BYTES), b"")
        parts = (BundlePart(run=run, attempt=attempt, data=data) for data in rest)
        write_in_batches(parts, BundlePart.objects.bulk_create, size=1)
    with transaction.atomic():
        lock_run_row(run.pk)
        stored = {"figures_json": figures_json, "bundle": first, "rest": attempt}
        _, is_first = RunAnalysis.objects.get_or_create(run=run, defaults=stored)
        if not is_first:
            BundlePart.objects.filter(run=run, attempt=attempt).delete()


def forget_bundle(run: Run) -> None:
    """Delete the stored estimates and bundle. The parts of an attempt that is still under way are kept."""
    analysis = RunAnalysis.objects.filter(run=run)
    BundlePart.objects.filter(run=run, attempt__in=analysis.values("rest")).delete()
    analysis.delete()
