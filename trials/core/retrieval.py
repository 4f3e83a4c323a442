"""Measures evidence recall on a suite of conversations. It needs no reader and no database, and stores nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from statistics import fmean
from typing import Any, NamedTuple

from msgspec.structs import replace

from trials.core.formats.tables import Cell, Percent, Table
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import Tag, describe
from trials.core.memory.effort import Built, memory_stats
from trials.core.memory.interface import Question, Turn
from trials.core.memory.packet import can_be_traced
from trials.core.reports.estimates import CategoryEstimate
from trials.core.reports.findings import ORACLE, WORDING_UNTESTED, warnings_about
from trials.core.reports.run_bundle import sample_notes
from trials.core.reports.table import ArmNote, Heading, Row, SampleNote, TrialTable, trial_table
from trials.core.reports.tables import tables_by_category
from trials.core.reports.tidy import category_record
from trials.core.runs.packet_builder import OutsideArm, build_packets
from trials.core.runs.protocol import after_a_name
from trials.core.stats.values import Observation
from trials.core.tasks.recall.conversations.scoring import CLAIMED_RECALL, EVIDENCE_RECALL, Key, evidence_recall
from trials.core.tasks.recall.conversations.suite import ConversationSuite, notices_of
from trials.core.tasks.recall.conversations.task import BUILT_IN_ARMS, ConversationTask
from trials.core.tasks.task import Sample, limited, packet_key, spaces_of

_TASK = ConversationTask()
_HEADING = Heading(task=_TASK.name, dataset="", scorer_version=_TASK.scorer_version, flags=[], source="")


class Retrieved(NamedTuple):
    """What one arm found at one cap."""

    arm: Tag
    version: str
    # None for an arm that is not held to a cap.
    word_cap: int | None
    # Evidence recall by case id, for the cases where it is defined.
    recalls: dict[str, float]
    categories: Sequence[CategoryEstimate]
    mean_words: float
    # Source turns per packet, counting only those that fit the cap.
    mean_sources: float
    # These two count every source that the memory names. None unless it names more than fit the cap.
    claimed_sources: float | None
    claimed_recall: float | None
    warnings: list[str]
    # One for each case that has an evidence recall.
    rows: list[Row]


def retrieve(
    suite: ConversationSuite,
    turns_of: Callable[[str], Sequence[Turn]],
    arm: Arm,
    word_caps: Sequence[int],
    limit: int | None,
    watch: Callable[[int, int], None],
) -> list[Retrieved]:
    """Build the arm's packets for a suite, and return their evidence recall at each cap.

    `turns_of` loads a conversation by its hash. `watch` is called with the conversations done and their total.
    """
    samples = limited(_TASK, _TASK.samples(suite), limit)
    spaces = spaces_of(samples, _TASK.sources(suite, turns_of))
    word_caps = word_caps if arm.capped else word_caps[:1]
    built: dict[int, dict[str, Built]] = {cap: {} for cap in word_caps}
    with closing(arm) if isinstance(arm, OutsideArm) else nullcontext():
        for done, space in enumerate(spaces):
            watch(done, len(spaces))
            for cap, packets in build_packets(arm, space.read(), word_caps).items():
                built[cap].update(zip(space.keys, map(_without_turns, packets), strict=True))
    watch(len(spaces), len(spaces))
    keys = [packet_key(sample.source, sample.question) for sample in samples]
    return [_measure(suite, arm, cap, samples, [packets[key] for key in keys]) for cap, packets in built.items()]


def _without_turns(built: Built) -> Built:
    """Drop the turns' text, to limit memory use."""
    return built._replace(packet=built.packet.as_stored())


def _measure(
    suite: ConversationSuite, arm: Arm, cap: int, samples: Sequence[Sample[Question, Key]], built: Sequence[Built]
) -> Retrieved:
    packets = [one.packet for one in built]
    is_traced = can_be_traced(packets)
    observed = [
        Observation(sample.cluster, sample.id, "", recall)
        for sample, packet in zip(samples, packets, strict=True)
        if (recall := evidence_recall(sample.sealed.evidence, packet.counted_origins if is_traced else None))
        is not None
    ]
    recalls = {one.sample: one.value for one in observed}
    claims = any(packet.counted for packet in packets)
    claimed = [evidence_recall(s.sealed.evidence, packet.origins) for s, packet in zip(samples, packets, strict=True)]
    return Retrieved(
        arm=Tag(arm.name, arm.name, arm.label),
        version=str(arm.version),
        word_cap=cap if arm.capped else None,
        recalls=recalls,
        categories=_by_category(suite, observed),
        mean_words=fmean(packet.words for packet in packets),
        mean_sources=fmean(len(packet.counted_origins) for packet in packets),
        claimed_sources=fmean(len(packet.origins) for packet in packets) if claims else None,
        claimed_recall=fmean(recall for recall in claimed if recall is not None) if claims and observed else None,
        rows=[
            Row(
                model=ORACLE,
                arm=arm.name,
                word_cap=cap if arm.capped else None,
                sample=sample.id,
                scores={EVIDENCE_RECALL: recalls[sample.id], CLAIMED_RECALL: all_claimed if claims else None},
                packet_words=packet.words,
                source_turns=len(packet.counted_origins),
            )
            for sample, packet, all_claimed in zip(samples, packets, claimed, strict=True)
            if sample.id in recalls
        ],
        warnings=[] if arm.name in BUILT_IN_ARMS else list(warnings_about(memory_stats(arm.name, built))),
    )


def _by_category(suite: ConversationSuite, observed: Sequence[Observation]) -> list[CategoryEstimate]:
    from trials.core.reports.estimator import Estimator  # SciPy stays out of start-up.

    rows = [
        Row(model="", arm="", word_cap=None, sample=one.sample, scores={EVIDENCE_RECALL: one.value}) for one in observed
    ]
    samples = {one.sample: SampleNote(one.cluster, "", {}) for one in observed}
    table = trial_table(_HEADING, {}, samples, rows, _TASK.groups(suite))
    return Estimator(table, {"": rows}).by_category("")


def table_of_trials(suite: ConversationSuite, flags: list[str], found: Sequence[Retrieved]) -> TrialTable:
    """Return a row for each arm, cap and case. The samples are described as a run's are, so the two can be compared."""
    heading = replace(
        _HEADING,
        dataset=suite.name,
        flags=flags,
        source=f"Evidence recall, with no reader{after_a_name(flags)}. Suite {suite.name}.",
        warnings=[WORDING_UNTESTED, *notices_of(suite), *dict.fromkeys(text for one in found for text in one.warnings)],
    )
    arms = {one.arm.name: ArmNote(one.arm.label, one.word_cap is not None, one.word_cap is None) for one in found}
    samples = sample_notes(_TASK, suite, _TASK.samples(suite))
    return trial_table(heading, arms, samples, [row for one in found for row in one.rows], _TASK.groups(suite))


def retrieval_tables(found: Sequence[Retrieved]) -> Iterator[Table]:
    heads: list[list[Cell]] = [[describe(one.arm), one.word_cap or "any"] for one in found]
    rows = [(own, one.categories) for own, one in zip(heads, found, strict=True)]
    yield from tables_by_category(_HEADING, ["Arm", "Cap"], rows).values()
    sizes = [[*own, round(one.mean_words), f"{one.mean_sources:.1f}"] for own, one in zip(heads, found, strict=True)]
    yield Table("The mean packet", ["Arm", "Cap", "Words", "Source turns"], sizes)
    claims = [
        [*own, Percent(fmean(one.recalls.values())), Percent(one.claimed_recall), f"{one.claimed_sources:.1f}"]
        for own, one in zip(heads, found, strict=True)
        if one.claimed_recall is not None
    ]
    if claims:
        columns = ["Arm", "Cap", "Evidence recall", "Claimed", "Claimed turns"]
        yield Table("Sources that are claimed beyond the cap", columns, claims)


def retrieval_record(found: Retrieved) -> dict[str, Any]:
    return {
        "arm": found.arm.name,
        "label": found.arm.label,
        "version": found.version,
        "word_cap": found.word_cap,
        "mean_words": found.mean_words,
        "mean_sources": found.mean_sources,
        "claimed_sources": found.claimed_sources,
        "claimed_recall": found.claimed_recall,
        "warnings": found.warnings,
        "categories": list(map(category_record, found.categories)),
        "cases": found.recalls,
    }
