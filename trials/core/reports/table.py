"""The table of trials, from which every estimate is computed. It holds no prompt, reply or answer key."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct, field
from msgspec.structs import replace

from trials.core.memory.search import with_search
from trials.core.runs.protocol import RunProtocol, flags_of_any
from trials.core.runs.settings import MODEL
from trials.core.runs.spending import TOKEN_KEYS, UNREPORTED, Pricing, Tokens, added, tokens_to_pay_for
from trials.core.runs.trace import Grade, Result
from trials.core.stats.values import Observation
from trials.core.tasks.registry import TASKS
from trials.core.tasks.task import LEVEL, Group, Metric, Metrics, Words

# The disposition of a trial whose sample an amendment excluded. It has no scores.
EXCLUDED = "excluded"
MAX_UNANSWERED = 0.05


def is_damaged(dispositions: Sequence[str]) -> bool:
    """Return whether so many of an arm's trials were errors or refusals that its score mostly reflects the server."""
    return sum(one in ("error", "refused") for one in dispositions) > MAX_UNANSWERED * len(dispositions)


class Heading(Struct, kw_only=True):
    """What must be shown with any estimate."""

    task: str
    # For conversations, release 0.2 stored "recall" as the task, and the real task here.
    variant: str = ""
    # The corpus or suite, with its status.
    dataset: str = field(name="material")
    scorer_version: int
    flags: list[str]
    # One sentence that says where the estimates come from. It names the flags.
    source: str
    # What identifies this version of the results, such as a hash.
    imprint: str = ""
    warnings: list[str] = []
    # In an experiment or a comparison: the warnings that hold for only some of its runs.
    warnings_of_parts: list[str] = []
    limits: list[str] = []

    def __post_init__(self) -> None:
        self.task = self.variant or self.task

    @property
    def all_warnings(self) -> list[str]:
        return self.warnings + self.warnings_of_parts

    @property
    def words(self) -> Words:
        return TASKS[self.task].words

    @property
    def metrics(self) -> Metrics:
        return TASKS[self.task].metrics


class ArmNote(Struct, frozen=True):
    label: str | None = None
    # False for an uncapped arm, a ceiling and an arm with many errors.
    ranked: bool = True
    ignores_the_cap: bool = False
    # How it was searched. None where every arm is asked once as a matter of course.
    search: str | None = None


class SampleNote(Struct, frozen=True, gc=False):
    cluster: str
    # A hash of the sample's text and answer key. Two runs had the same sample only if it matches.
    fingerprint: str
    # The sample's columns in trials.csv.
    columns: dict[str, str | None]


class Row(Struct, kw_only=True, gc=False):
    model: str
    arm: str
    # None for a trial that stands for every cap.
    word_cap: int | None
    sample: str
    repeat: int = 1
    # A pseudonym, in a study. In a run the repeat stands for the reader.
    reader: str = ""
    disposition: str = "answered"
    scores: dict[str, float | None]
    # One for each part of the answer that failed.
    causes: Sequence[str] = ()
    packet_words: int = 0
    # How many of a conversation's turns the packet came from, where that is known.
    source_turns: int | None = None
    # None unless the model searched for itself.
    searches: int | None = None
    # The model's tokens. None if its server did not report them, or the call failed.
    input_tokens: int | None = None
    output_tokens: int | None = None
    # The sum of the model's cost, the reviewer's and `ingestion_cost`. None if any of them is unknown.
    cost: float | None = None
    # The trial's share of what its memory spent.
    ingestion_cost: float | None = None
    # The run has prices, so a cost of None means that it is unknown.
    priced: bool = False
    seconds: float | None = None
    cached: bool = False


class TrialTable(Struct, kw_only=True):
    """A row for each trial, with notes on the arms and samples. A folder of results holds it as scores.json."""

    format: Literal["revbench-scores"]
    version: Literal[1]
    heading: Heading
    arms: dict[str, ArmNote]
    samples: dict[str, SampleNote]
    rows: list[Row]
    groups: Sequence[Group] = ()

    def by_model_and_cap(self) -> dict[tuple[str, int | None], dict[str, list[Row]]]:
        """Group each arm's rows by model and cap, from the smallest cap up. A row with no cap goes under every cap."""
        caps: Sequence[int | None] = sorted({row.word_cap for row in self.rows if row.word_cap})
        caps = caps or [None]
        models = dict.fromkeys(row.model for row in self.rows)
        parts = {(model, cap): {arm: list[Row]() for arm in self.arms} for model in models for cap in caps}
        for row in self.rows:
            for cap in [row.word_cap] if row.word_cap else caps:
                parts[row.model, cap][row.arm].append(row)
        return {
            place: {arm: rows for arm, rows in arms.items() if rows}
            for place, arms in parts.items()
            if any(arms.values())
        }

    def observe(self, rows: Iterable[Row], metric: Metric) -> list[Observation]:
        """Return the metric's value in each row that has one. `rows` must share a model, an arm and a cap."""
        column = metric.both_score or metric.name
        observed = [
            Observation(self.samples[row.sample].cluster, row.sample, row.reader or str(row.repeat), value)
            for row in rows
            if (value := row.scores.get(column)) is not None
        ]
        return self._as_pairs(observed) if metric.both_score else observed

    def _as_pairs(self, observed: Iterable[Observation]) -> list[Observation]:
        """Score each complete pair as one sample, so that repeats cannot overstate an estimate's precision."""
        pairs: dict[tuple[str, str, str], list[float]] = {}
        for one in observed:
            if pair := self.samples[one.sample].columns.get("pair"):
                pairs.setdefault((one.cluster, pair, one.reader), []).append(one.value)
        return [Observation(*place, min(both)) for place, both in pairs.items() if len(both) == 2]


def trial_table(
    heading: Heading,
    arms: Mapping[str, ArmNote],
    samples: Mapping[str, SampleNote],
    rows: list[Row],
    groups: Sequence[Group] = (),
) -> TrialTable:
    """Build a table of trials, keeping only the samples that have a row."""
    read = {row.sample: samples[row.sample] for row in rows}
    groups = groups or _by_level(read, TASKS[heading.task].levels)
    return TrialTable(
        format="revbench-scores", version=1, heading=heading, arms=dict(arms), samples=read, rows=rows, groups=groups
    )


def _by_level(samples: Mapping[str, SampleNote], levels: Sequence[str]) -> list[Group]:
    members = (
        (level, [name for name, note in samples.items() if note.columns.get(LEVEL) == level]) for level in levels
    )
    return [Group(level, tuple(names)) for level, names in members if names]


def graded_row(metrics: Metrics, grade: Grade, absence: str = "", **columns: Any) -> Row:
    return Row(scores=metrics.scores(grade), causes=metrics.causes.of(grade, absence), **columns)


def row_of(result: Result, metrics: Metrics, protocol: RunProtocol, pricing: Pricing, ingestion: Tokens) -> Row:
    """Build the row for a run's trial. `ingestion` is the trial's share of its memory's tokens."""
    trace = result.trace
    tokens = tokens_to_pay_for(
        call for one in (*result.earlier_attempts, trace) for call in one.calls if not call.reused
    )
    drafting = tokens.get(MODEL, {})
    is_known = not (drafting.get(UNREPORTED) or (trace.error and trace.draft is None))
    input_tokens, output_tokens = (int(drafting.get(key, 0)) if is_known else None for key in TOKEN_KEYS)
    return graded_row(
        metrics,
        result,
        trace.absence,
        model=protocol.model.shown_name,
        arm=result.condition,
        word_cap=protocol.cap or None,
        sample=result.sample,
        repeat=result.repeat,
        disposition=trace.disposition,
        packet_words=trace.packet_words or sum(len(line.split()) for line in trace.evidence),
        source_turns=None if trace.origins is None else len(trace.origins),
        searches=None if trace.searches is UNSET else trace.searches,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=pricing.whole_cost_of(added(tokens, ingestion)),
        ingestion_cost=pricing.whole_cost_of(ingestion),
        priced=bool(pricing.prices),
        seconds=None if trace.cached else round(trace.seconds, 4),
        cached=trace.cached,
    )


def row_needs_prompts(result: Result) -> bool:
    """Return whether `row_of` must count the evidence's words or estimate a request's tokens."""
    calls = (call for one in (*result.earlier_attempts, result.trace) for call in one.calls if call.stage != "recall")
    is_estimated = any(call.reply is not None and TOKEN_KEYS[0] not in call.reply["usage"] for call in calls)
    return is_estimated or (not result.trace.packet_words and isinstance(result.trace.evidence, str))


def as_excluded(row: Row) -> Row:
    return replace(row, disposition=EXCLUDED, scores=dict.fromkeys(row.scores), causes=())


def with_claims(rows: list[Row], metrics: Metrics) -> list[Row]:
    """If an arm claims sources beyond the cap in any trial, fill in that score for the rest, so its mean covers all."""
    for claim in (metric for metric in metrics if metric.claim_on):
        claiming = {(row.arm, row.word_cap) for row in rows if row.scores.get(claim.name) is not None}
        for row in rows:
            if (row.arm, row.word_cap) in claiming and row.scores.get(claim.name) is None:
                row.scores[claim.name] = row.scores[claim.claim_on]
    return rows


def arms_by_search(runs: Sequence[Mapping[str, ArmNote]]) -> list[dict[str, tuple[str, ArmNote]]]:
    """Give each run's arms their names and notes in an experiment. One that runs search differently gets its search."""
    if any(note.search for notes in runs for note in notes.values()):
        runs = [{arm: replace(note, search=note.search or "once") for arm, note in notes.items()} for notes in runs]
    varied = {arm for arm in runs[0] if len({notes[arm].search for notes in runs}) > 1}
    return [
        {arm: (with_search(arm, note.search) if arm in varied else arm, note) for arm, note in notes.items()}
        for notes in runs
    ]


def joined(tables: Sequence[TrialTable], heading: Heading) -> TrialTable:
    """Join the tables of an experiment's runs. A shared trial is listed once, with no cap if it serves several."""
    caps = {row.word_cap for table in tables for row in table.rows[:1]}
    rows = []
    notes: dict[str, list[ArmNote]] = {}
    listed_by: dict[tuple[str, str, int | None], TrialTable] = {}
    for table, own in zip(tables, arms_by_search([table.arms for table in tables]), strict=True):
        for name, note in own.values():
            notes.setdefault(name, []).append(note)
        for row in table.rows:
            name, note = own[row.arm]
            cap = None if len(caps) > 1 and note.ignores_the_cap else row.word_cap
            if listed_by.setdefault((row.model, name, cap), table) is table:
                rows.append(replace(row, arm=name, word_cap=cap))
    arms = {name: _joined_note(alike) for name, alike in notes.items()}
    samples = {name: note for table in reversed(tables) for name, note in table.samples.items()}
    return trial_table(heading, arms, samples, rows, tables[0].groups)


def _joined_note(notes: Sequence[ArmNote]) -> ArmNote:
    """Join an arm's notes from several runs. The arm keeps its label if any run has one."""
    label = next((note.label for note in notes if note.label), None)
    return replace(notes[0], label=label, ranked=all(note.ranked for note in notes))


def joined_heading(headings: Mapping[str, Heading], source: str) -> Heading:
    """Join runs' headings, given by name. A warning that applies to only some runs is prefixed with their names."""
    whose: dict[str, list[str]] = {}
    for name, heading in headings.items():
        for warning in dict.fromkeys(heading.all_warnings):
            whose.setdefault(warning, []).append(name)
    common = [warning for warning, names in whose.items() if len(names) == len(headings)]
    own = [f"{'; '.join(names)}: {warning}" for warning, names in whose.items() if len(names) < len(headings)]
    first = next(iter(headings.values()))
    limits = dict.fromkeys(limit for heading in headings.values() for limit in heading.limits)
    flags = flags_of_any(heading.flags for heading in headings.values())
    return replace(
        first, flags=flags, source=source, imprint="", warnings=common, warnings_of_parts=own, limits=list(limits)
    )
