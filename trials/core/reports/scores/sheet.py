"""A score sheet has a row for each trial of a run or an experiment, with no prompt, reply or key."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from trials.core.runs.flags import flags_of_any
from trials.core.runs.results import Result
from trials.core.runs.settings import MODEL
from trials.core.runs.spending import UNREPORTED, WAYS, Pricing, Tokens, added, tokens_to_pay_for
from trials.core.stats.values import Observation
from trials.core.tasks.registry import every_task
from trials.core.tasks.task import Group, JointMetric, Task

# An amendment took the trial's sample out, so it has no scores.
EXCLUDED = "excluded"


class Heading(Struct, kw_only=True):
    """What must go with every figure."""

    task: str
    variant: str = ""
    # The corpus or suite, with its status.
    dataset: str = field(name="material")
    scorer_version: int
    flags: list[str]
    # One sentence that says where the figures come from. It names the flags.
    source: str
    warnings: list[str] = []
    # Of an experiment or a comparison: those that hold for only some of its parts.
    warnings_of_parts: list[str] = []
    limits: list[str] = []

    @property
    def all_warnings(self) -> list[str]:
        return self.warnings + self.warnings_of_parts

    @property
    def task_key(self) -> str:
        return self.variant or self.task

    @property
    def of_task(self) -> Task[Any, Any]:
        return every_task()[self.task_key]


class ArmNote(Struct, frozen=True):
    label: str | None = None
    # An uncapped arm, a ceiling and an arm with many errors are not.
    ranked: bool = True
    ignores_the_cap: bool = False


class SampleNote(Struct, frozen=True, gc=False):
    cluster: str
    # Of its text and its key. Two runs had the same sample only if this agrees.
    fingerprint: str
    # What trials.csv says of it.
    columns: dict[str, str | None]


class Row(Struct, kw_only=True, gc=False):
    model: str
    arm: str
    # None for a trial that stands for every cap.
    word_cap: int | None
    sample: str
    repeat: int = 1
    disposition: str = "answered"
    scores: dict[str, float | None]
    packet_words: int = 0
    # How many of a conversation's turns the packet came from, where that is known.
    source_turns: int | None = None
    # The model's. None where its server did not say, or its call failed.
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Of the model, the reviewer and `ingestion_cost` together. None if any of them is unknown.
    cost: float | None = None
    # The trial's share of what its memory spent.
    ingestion_cost: float | None = None
    # Its run has prices, so a cost of None is one that is unknown.
    priced: bool = False
    seconds: float | None = None
    cached: bool = False


class TrialTable(Struct, kw_only=True):
    """A folder of results holds it as scores.json."""

    format: Literal["revbench-scores"]
    version: Literal[1]
    heading: Heading
    arms: dict[str, ArmNote]
    samples: dict[str, SampleNote]
    rows: list[Row]
    groups: Sequence[Group] = ()

    def observe(self, rows: Iterable[Row], metric: str) -> list[Observation]:
        """`rows` are of one model, arm and cap."""
        for joint in self.heading.of_task.joint_metrics:
            if joint.name == metric:
                return self._observe_jointly(rows, joint)
        values = ((row, row.scores.get(metric)) for row in rows)
        return [
            Observation(self.samples[row.sample].cluster, row.sample, str(row.repeat), value)
            for row, value in values
            if value is not None
        ]

    def _observe_jointly(self, rows: Iterable[Row], joint: JointMetric) -> list[Observation]:
        groups: dict[tuple[str, str, str], list[float]] = {}
        for one in self.observe(rows, joint.of):
            if group := self.samples[one.sample].columns.get(joint.group):
                groups.setdefault((one.cluster, group, one.reader), []).append(one.value)
        return [Observation(*place, min(both)) for place, both in groups.items() if len(both) == 2]


def sheet_of(
    heading: Heading,
    arms: Mapping[str, ArmNote],
    samples: Mapping[str, SampleNote],
    rows: list[Row],
    groups: Sequence[Group] = (),
) -> TrialTable:
    """Only the samples that have a row are kept."""
    read = {row.sample: samples[row.sample] for row in rows}
    return TrialTable(
        format="revbench-scores", version=1, heading=heading, arms=dict(arms), samples=read, rows=rows, groups=groups
    )


def row_of(
    result: Result, scores: dict[str, float | None], model: str, word_cap: int, pricing: Pricing, ingestion: Tokens
) -> Row:
    """`ingestion` is the trial's share of its memory's tokens."""
    trace = result.trace
    tokens = tokens_to_pay_for(
        call for one in (*result.earlier_attempts, trace) for call in one.calls if not call.reused
    )
    drafting = tokens.get(MODEL, {})
    is_known = not (drafting.get(UNREPORTED) or (trace.error and trace.draft is None))
    input_tokens, output_tokens = (int(drafting.get(way, 0)) if is_known else None for way in WAYS)
    return Row(
        model=model,
        arm=result.condition,
        word_cap=word_cap or None,
        sample=result.sample,
        repeat=result.repeat,
        disposition=trace.disposition,
        scores=scores,
        packet_words=trace.packet_words or sum(len(line.split()) for line in trace.evidence),
        source_turns=None if trace.origins is None else len(trace.origins),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=pricing.whole_cost_of(added(tokens, ingestion)),
        ingestion_cost=pricing.whole_cost_of(ingestion),
        priced=bool(pricing.prices),
        seconds=None if trace.cached else round(trace.seconds, 4),
        cached=trace.cached,
    )


def with_claims(rows: list[Row], task: Task[Any, Any]) -> list[Row]:
    """An arm that claims beyond the cap in any trial gets that score in all of them, so that its mean is whole."""
    for metric, claimed in task.claims.items():
        claiming = {(row.arm, row.word_cap) for row in rows if row.scores.get(claimed) is not None}
        for row in rows:
            if (row.arm, row.word_cap) in claiming and row.scores.get(claimed) is None:
                row.scores[claimed] = row.scores[metric]
    return rows


def joined(sheets: Sequence[TrialTable], heading: Heading) -> TrialTable:
    """An experiment's, from those of its runs in order. A trial that no cap changes is listed once, with no cap."""
    caps = {row.word_cap for sheet in sheets for row in sheet.rows[:1]}
    rows = []
    for sheet in sheets:
        for row in sheet.rows:
            if len(caps) == 1 or not sheet.arms[row.arm].ignores_the_cap:
                rows.append(row)
            elif row.word_cap == sheets[0].rows[0].word_cap:
                rows.append(replace(row, word_cap=None))
    arms = {name: _in_every_run([sheet.arms[name] for sheet in sheets]) for name in sheets[0].arms}
    samples = {name: note for sheet in reversed(sheets) for name, note in sheet.samples.items()}
    return sheet_of(heading, arms, samples, rows, sheets[0].groups)


def _in_every_run(notes: Sequence[ArmNote]) -> ArmNote:
    """An arm keeps its warning if any run has it."""
    label = next((note.label for note in notes if note.label), None)
    return ArmNote(label, all(note.ranked for note in notes), notes[0].ignores_the_cap)


def joined_heading(headings: Mapping[str, Heading], source: str) -> Heading:
    """`headings` are by the name of each run. A warning that does not hold for them all says whose it is."""
    whose: dict[str, list[str]] = {}
    for name, heading in headings.items():
        for warning in dict.fromkeys(heading.all_warnings):
            whose.setdefault(warning, []).append(name)
    common = [warning for warning, names in whose.items() if len(names) == len(headings)]
    own = [f"{'; '.join(names)}: {warning}" for warning, names in whose.items() if len(names) < len(headings)]
    first = next(iter(headings.values()))
    limits = dict.fromkeys(limit for heading in headings.values() for limit in heading.limits)
    flags = flags_of_any(heading.flags for heading in headings.values())
    return replace(first, flags=flags, source=source, warnings=common, warnings_of_parts=own, limits=list(limits))
