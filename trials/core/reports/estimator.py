"""Computes rates, contrasts, verdicts and ranks from a table of trials.

This module loads SciPy, so code on the start-up path imports it inside a function.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean, median
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict, replace

from trials.core.memory.arm import CEILING
from trials.core.memory.search import AGENT, PACKET_SEARCHES, with_search, without_search
from trials.core.reports.estimates import (
    ArmContrast,
    ArmEstimates,
    CategoryEstimate,
    E,
    Estimates,
    Gain,
    GateResult,
    Part,
    Results,
    Setting,
    Usage,
)
from trials.core.reports.table import MAX_UNANSWERED, Row, TrialTable
from trials.core.runs.protocol import PARTIAL
from trials.core.stats.estimates import contrast, holm, rank_ranges, rate, verdict
from trials.core.stats.values import Contrast, Gate, Observation, Observed, Rate


@dataclass
class Estimator:
    """Computes the estimates for one model, or one study's readers, at one cap."""

    table: TrialTable
    # By arm, in order.
    rows: Mapping[str, Sequence[Row]]
    # People differ, so their estimates also get an interval over readers.
    people: bool = False
    # Arms with no well-formed answer. A gain over one of them shows nothing.
    silent: Collection[str] = ()
    # Arms with too many errors or refusals (see `is_damaged`). Their gates are inconclusive.
    damaged: Collection[str] = ()
    # Why an estimate cannot be made, by arm and metric.
    unknown: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._metrics = self.table.heading.metrics
        self._weighting: dict[str, Any] = {"cluster": self.table.heading.words.cluster, "pooled": self._metrics.pooled}

    def estimates(self, gates: Sequence[Gate] = (), without: Collection[str] = (), lead: str = "") -> Estimates:
        """Compute what a bundle holds.

        Args:
            gates: The claims to judge.
            without: Metrics to leave out.
            lead: A metric besides success on which to contrast the arms.
        """
        success = self._metrics.success
        others = [one.name for one in self._metrics if not one.is_error and one.name not in (success, *without)]
        successes = {arm: self.observe(arm, success) for arm in self.rows}
        return Estimates(
            clusters=len({one.cluster for observed in successes.values() for one in observed}),
            conditions=[
                ArmEstimates(
                    **asdict(self.rate(observed)),
                    condition=arm,
                    label=self.table.arms[arm].label,
                    search=self.table.arms[arm].search,
                    outcomes={name: rate(self.observe(arm, name), **self._weighting) for name in others},
                )
                for arm, observed in successes.items()
            ],
            gates=[self.judge(gate) for gate in gates],
            contrasts=self._ungated_contrasts(success, gates),
            lead_contrasts=self._ungated_contrasts(lead, gates) if lead else UNSET,
            categories=self._categories() if self.table.groups else UNSET,
            flags=list(self.table.heading.flags),
        )

    def completed(self, estimates: E) -> E:
        """Add what a run's bundle lacks: ranks, usage, causes, and any estimate that is newer than the bundle."""
        ranks = self.ranks()
        arms = []
        for arm in estimates.conditions:
            name = arm.condition
            known = (self._metrics.success, *arm.outcomes)
            lacking = {one.name: self.observe(name, one.name) for one in self._metrics if one.name not in known}
            added = {metric: rate(observed, **self._weighting) for metric, observed in lacking.items() if observed}
            failures = self.failures(name) if arm.failures is UNSET else arm.failures
            usage = _usage(self.rows[name])
            arms.append(replace(arm, outcomes=arm.outcomes | added, ranks=ranks[name], failures=failures, usage=usage))
        categories = estimates.categories or (self._categories() if self.table.groups else estimates.categories)
        return replace(estimates, conditions=arms, categories=categories)

    def observe(self, arm: str, metric: str) -> list[Observation]:
        return [] if (arm, metric) in self.unknown else self.table.observe(self.rows[arm], self._metrics[metric])

    def rate(self, observed: Observed) -> Rate:
        return rate(observed, people=self.people, **self._weighting)

    def failures(self, arm: str) -> dict[str, int]:
        """Count the arm's failures by cause."""
        return dict(Counter(cause for row in self.rows[arm] for cause in row.causes))

    def ranks(self) -> dict[str, dict[str, tuple[int, int]]]:
        """Return the best and the worst rank that the data allow, by arm and metric."""
        ranks: dict[str, dict[str, tuple[int, int]]] = {arm: {} for arm in self.rows}
        ranked = [arm for arm in self.rows if self.table.arms[arm].ranked]
        for metric in (metric.name for metric in self._metrics if metric.ranks):
            observed = {arm: found for arm in ranked if (found := self.observe(arm, metric))}
            for arm, own in rank_ranges(observed, people=self.people, pooled=self._metrics.pooled).items():
                ranks[arm][metric] = own
        return ranks

    def judge(self, gate: Gate) -> GateResult:
        conditions = [name for name in (gate.arm, gate.versus) if name]
        sides = [self.observe(name, gate.metric) for name in conditions]
        estimate = self.contrast(*sides) if gate.versus else self.rate(*sides)
        judged = GateResult(**asdict(gate), **asdict(estimate), verdict=verdict(gate, estimate))
        if PARTIAL in self.table.heading.flags:
            return replace(judged, verdict="NOT_TESTED", reason="The run is partial, so its gates get no verdict.")
        labels = {name: self.table.arms[name].label for name in conditions}
        if untested := [name for name in conditions if labels[name] not in (None, CEILING)]:
            return replace(judged, verdict="NOT_TESTED", reason=f"{untested[0]} is labelled {labels[untested[0]]}.")
        if ceilings := [name for name in conditions if labels[name] == CEILING]:
            judged = replace(judged, reason=f"{ceilings[0]} is labelled {CEILING}. {judged.reason or ''}".strip())
        for name in conditions:
            if reason := self.unknown.get((name, gate.metric)):
                return replace(judged, reason=reason)
        if damaged := [name for name in conditions if name in self.damaged]:
            reason = f"More than {MAX_UNANSWERED:.0%} of the trials under {damaged[0]} were errors or refusals."
            return replace(judged, verdict="INCONCLUSIVE", reason=reason)
        if judged.verdict == "MET" and (silent := [name for name in conditions if name in self.silent]):
            return replace(judged, verdict="INCONCLUSIVE", reason=f"No answer under {silent[0]} was well formed.")
        return judged

    def _ungated_contrasts(self, metric: str, gates: Sequence[Gate]) -> list[ArmContrast]:
        """Contrast every two arms that no gate compares. These are exploratory, and are corrected together."""
        observed = {arm: self.observe(arm, metric) for arm in self.rows}
        gated = [{gate.arm, gate.versus} for gate in gates if gate.metric == metric]
        pairs = [pair for pair in combinations(observed, 2) if set(pair) not in gated]
        contrasts = [self.contrast(observed[one], observed[other]) for one, other in pairs]
        corrected = holm([found.p for found in contrasts])
        return [
            ArmContrast(**asdict(found), condition=one, versus=other, p_holm=p_holm, exploratory=True)
            for (one, other), found, p_holm in zip(pairs, contrasts, corrected, strict=True)
        ]

    def contrast(self, one: Observed, other: Observed) -> Contrast:
        return contrast(one, other, people=self.people, **self._weighting)

    def _categories(self) -> dict[str, list[CategoryEstimate]]:
        return {arm: self.by_category(arm) for arm in self.rows}

    def by_category(self, arm: str) -> list[CategoryEstimate]:
        observed = {metric.name: self.observe(arm, metric.name) for metric in self._metrics if metric.by_category}
        estimates = []
        for group in self.table.groups:
            members = set(group.samples)
            for metric, observations in observed.items():
                if own := [one for one in observations if one.sample in members]:
                    estimates.append(
                        CategoryEstimate(
                            category=group.name,
                            without_disputed=group.without_disputed,
                            metric=metric,
                            samples=len({one.sample for one in own}),
                            rate=rate(own, **self._weighting),
                            note=group.note,
                        )
                    )
        return estimates


def results_of(table: TrialTable) -> Results:
    """Estimate everything in a table that has no stored estimates, such as one from `evaluate` or `compare`."""
    parts = []
    for (model, word_cap), rows in table.by_model_and_cap().items():
        estimator = Estimator(table, rows)
        parts.append(Part(model, word_cap, table.arms, estimator.completed(estimator.estimates())))
    return Results(table.heading, parts)


def search_gains(table: TrialTable, metric: str) -> list[Gain]:
    """Contrast each memory, as a model searched it, with the same memory under the checklist, or else asked once."""
    gains = []
    for (model, word_cap), rows in table.by_model_and_cap().items():
        estimator = Estimator(table, rows)
        for arm in (name for name in rows if table.arms[name].search == AGENT):
            others = (with_search(without_search(arm), search) for search in reversed(PACKET_SEARCHES))
            if baseline := next((name for name in others if name in rows), None):
                sides = [estimator.observe(name, metric) for name in (arm, baseline)]
                setting = Setting(model, without_search(arm), word_cap)
                usages = _usage(rows[arm]), _usage(rows[baseline])
                gains.append(Gain(setting, str(table.arms[baseline].search), estimator.contrast(*sides), *usages))
    return gains


def _usage(rows: Sequence[Row]) -> Usage:
    def known(name: str) -> list[float]:
        return [value for row in rows if (value := getattr(row, name)) is not None]

    def mean(name: str) -> float | None:
        return fmean(values) if (values := known(name)) else None

    costs = known("cost")
    return Usage(
        trials=len(rows),
        errors=sum(row.disposition == "error" for row in rows),
        packet_words=fmean(row.packet_words for row in rows),
        input_tokens=mean("input_tokens"),
        output_tokens=mean("output_tokens"),
        cost=fmean(costs) if len(costs) == len(rows) else None,
        total_cost=sum(costs) if len(costs) == len(rows) else None,
        priced=any(row.priced for row in rows),
        median_seconds=median(seconds) if (seconds := known("seconds")) else None,
        source_turns=mean("source_turns"),
        searches=mean("searches"),
    )
