"""The values that the estimator computes from a table of trials.

`Estimates` is also a stored format, and a bundle's report.json, so a new field needs a default. Its JSON says "arm"
for a condition and "families" for clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

from trials.core.formats.tables import Term
from trials.core.memory.built_in import named
from trials.core.memory.effort import MemoryStats
from trials.core.memory.search import AGENT, with_search, without_search
from trials.core.reports.shortfalls import ArmShortfall, Shortfall
from trials.core.reports.table import ArmNote, Heading, arms_by_search
from trials.core.stats.values import Contrast, Estimate, Rate, Verdict
from trials.core.tasks.task import Metric, Metrics

# What results.json calls the rate of success, in every task.
PRIMARY = "primary"


class CategoryEstimate(Struct, kw_only=True):
    category: str
    without_disputed: bool
    metric: str
    # How many of the group's samples have this metric.
    samples: int
    rate: Rate
    note: str = ""


class Usage(Struct, kw_only=True):
    """Means per trial, each over the trials where it is known. A cost is None unless it is known for every trial."""

    trials: int
    errors: int
    packet_words: float
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None
    total_cost: float | None
    median_seconds: float | None
    source_turns: float | None = None
    priced: bool = False
    searches: float | None = None

    @property
    def tokens(self) -> float | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


class ArmEstimates(Rate, kw_only=True):
    """One arm's results. The inherited `Rate` fields are its success rate."""

    condition: str = field(name="arm")
    label: str | None
    # The task's other metrics, by name.
    outcomes: dict[str, Rate]
    # The best and worst rank, by metric. A run's bundle has none, since it does not show which arms are ranked.
    ranks: dict[str, tuple[int, int]] | None = None
    search: str | None = None
    # What its packets lacked. Only the revision task has it.
    shortfall: Shortfall | None = None
    # `Estimator.completed` adds these two, for a run.
    failures: dict[str, int] | UnsetType = UNSET
    usage: Usage | UnsetType = UNSET


class GateResult(Estimate, kw_only=True):
    """A gate, its rate or its contrast, and its verdict."""

    name: str
    metric: str
    arm: str
    versus: str | None
    above: float | None
    below: float | None
    verdict: Verdict
    successes: int | UnsetType = UNSET
    trials: int | UnsetType = UNSET
    p: float | UnsetType | None = UNSET
    # The result ignoring every correction, exclusion and retry. None if there were none.
    as_locked: "GateResult | UnsetType | None" = UNSET
    # The result with excluded readers restored, and other amendments kept. Unset if no reader is excluded.
    with_every_reader: "GateResult | UnsetType" = UNSET

    @property
    def side(self) -> str:
        return "above" if self.below is None else "below"

    @property
    def margin(self) -> float:
        return self.above or self.below or 0.0

    @property
    def conditions(self) -> list[str]:
        return [self.arm, self.versus] if self.versus else [self.arm]


class ArmContrast(Contrast, kw_only=True):
    condition: str = field(name="arm")
    versus: str
    p_holm: float | None
    exploratory: bool


class Estimates(Struct, kw_only=True):
    """The results of one model, or one study's readers, at one cap."""

    clusters: int = field(name="families")
    conditions: Sequence[ArmEstimates] = field(name="arms")
    gates: Sequence[GateResult]
    # Contrasts in success between every two conditions that no gate compares.
    contrasts: Sequence[ArmContrast]
    # The same contrasts on the task's other leading metric, if it has one.
    lead_contrasts: Sequence[ArmContrast] | UnsetType = UNSET
    # By condition, if the dataset has categories.
    categories: dict[str, list[CategoryEstimate]] | UnsetType = UNSET
    # Such as "partial". They are shown wherever an estimate is.
    flags: list[str] = []


class AmendmentNote(Struct):
    kind: str
    at: str
    history: str | None
    text: str
    reader: str | None = None

    @property
    def subject(self) -> str | None:
        return self.history or self.reader


E = TypeVar("E", bound=Estimates)


class Part(Struct, Generic[E]):
    """One run or one study. An experiment has a part for each model, cap and search."""

    model: str
    # None in a task that has no cap.
    word_cap: int | None
    arms: dict[str, ArmNote]
    estimates: E
    memories: Sequence[MemoryStats] = ()
    amendments: Sequence[AmendmentNote] = ()


class Setting(NamedTuple):
    model: str
    arm: str
    word_cap: int | None


class Gain(NamedTuple):
    """What a model's own searches of one memory gain over a `baseline` search, and what each took."""

    setting: Setting
    baseline: str
    contrast: Contrast
    usage: Usage
    baseline_usage: Usage


class ArmResult(NamedTuple):
    """One arm under one model and cap: a row of a report's tables."""

    setting: Setting
    note: ArmNote
    # The rate of each metric that some trial of the arm has.
    rates: dict[str, Rate]
    estimates: ArmEstimates
    categories: Sequence[CategoryEstimate]

    @property
    def name(self) -> Term:
        return named(self.setting.arm, self.note.label)

    def ranks(self, metric: str) -> Sequence[int]:
        """Return the arm's best and worst rank, or () if it is unranked."""
        return (self.estimates.ranks or {}).get(metric, ())

    def score(self, metric: str) -> float:
        """Return the estimate as a sort key, or -1 so that an arm with none comes last."""
        rate = self.rates.get(metric)
        return -1 if rate is None or rate.estimate is None else rate.estimate


@dataclass
class Results:
    """All that a report says of a study, a run or an experiment."""

    heading: Heading
    parts: Sequence[Part[Any]]

    @cached_property
    def arms(self) -> list[ArmResult]:
        """Every part's arms. One that ignores the cap appears at every cap, since its rank can differ."""
        return [
            ArmResult(
                Setting(part.model, arm.condition, part.word_cap),
                part.arms[arm.condition],
                _rates_of(arm, self.heading.metrics),
                arm,
                (part.estimates.categories or {}).get(arm.condition, ()),
            )
            for part in self.parts
            for arm in part.estimates.conditions
        ]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(part.model for part in self.parts))

    @property
    def caps(self) -> list[int | None]:
        return list(dict.fromkeys(part.word_cap for part in self.parts))

    @cached_property
    def metrics(self) -> list[Metric]:
        """The task's metrics that some trial has."""
        return [metric for metric in self.heading.metrics if any(metric.name in arm.rates for arm in self.arms)]

    @property
    def ranking_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.ranks]

    @property
    def leading_metrics(self) -> list[Metric]:
        """The metrics that lead the report. No person reads a whole pair, so a pair metric falls back to its base."""
        shown = {metric.name for metric in self.metrics}
        names = [one.name if one.name in shown else one.both_score for one in self.heading.metrics if one.leads]
        return [self.heading.metrics[name] for name in names if name in shown]

    @property
    def shortfalls(self) -> list[ArmShortfall]:
        """What each arm's packets lacked at each cap. Models share their packets, unless they search for themselves."""
        found = []
        for cap, (arm, *_) in self.distinct():
            model, name, _ = arm.setting
            has_own_packets = arm.note.search == AGENT and len(self.models) > 1
            name = with_search(without_search(name), f"{AGENT}, {model}") if has_own_packets else name
            if arm.estimates.shortfall and (has_own_packets or model == self.models[0]):
                found.append(ArmShortfall(name, arm.note.label, cap, arm.estimates.shortfall))
        return found

    def by_model_and_arm(self) -> dict[tuple[str, str], list[ArmResult]]:
        """Group the results by model and arm, each group from the smallest cap up."""
        series: dict[tuple[str, str], list[ArmResult]] = {}
        for arm in self.arms:
            series.setdefault(arm.setting[:2], []).append(arm)
        return series

    def distinct(self) -> list[tuple[int | None, list[ArmResult]]]:
        """List each set of trials once, as its cap (None if it serves several) and the results that rest on it."""
        found: list[tuple[int | None, list[ArmResult]]] = []
        for series in self.by_model_and_arm().values():
            if series[0].note.ignores_the_cap and len(series) > 1:
                found.append((None, series))
            else:
                found += [(arm.setting.word_cap, [arm]) for arm in series]
        return found


def joined_parts(parts: Sequence[Part[Any]]) -> list[Part[Any]]:
    """Name an experiment's arms as `table.joined` does. One that every search shares is estimated once."""
    joined = []
    listed_by: dict[Setting, Part[Any]] = {}
    for part, arms in zip(parts, arms_by_search([part.arms for part in parts]), strict=True):
        names = {arm: name for arm, (name, _) in arms.items()}
        own = {
            arm: name
            for arm, name in names.items()
            if listed_by.setdefault(Setting(part.model, name, part.word_cap), part) is part
        }
        old = part.estimates
        estimates = replace(
            old,
            conditions=[replace(one, condition=own[one.condition]) for one in old.conditions if one.condition in own],
            gates=[replace(gate, arm=names[gate.arm], versus=names.get(gate.versus)) for gate in old.gates],
            categories=old.categories and {names[arm]: found for arm, found in old.categories.items()},
        )
        memories = [replace(one, memory=own.get(one.memory, one.memory)) for one in part.memories]
        joined.append(replace(part, arms=dict(arms.values()), estimates=estimates, memories=memories))
    return joined


def _rates_of(arm: ArmEstimates, metrics: Metrics) -> dict[str, Rate]:
    """Return the arm's rates by metric. A claimed rate is left out if it equals the rate within the cap."""
    rates: dict[str, Rate] = {metrics.success: arm, **arm.outcomes}
    return {
        metric.name: rate
        for metric in metrics
        if (rate := rates.get(metric.name)) and rate.trials and rate != rates.get(metric.claim_on)
    }
