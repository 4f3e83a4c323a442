"""Turns observations into the figures that every report has."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from msgspec.structs import asdict, replace

from trials.core.memory.arm import CEILING
from trials.core.memory.built_in import Tag
from trials.core.reports.figures import PRIMARY, ArmContrast, ArmEstimates, Estimates, GateResult
from trials.core.runs.flags import PARTIAL
from trials.core.stats import estimates, intervals
from trials.core.stats.gates import Gate
from trials.core.stats.values import Contrast, Observation, Rate

MOST_UNANSWERED = 0.05


def is_damaged(dispositions: Sequence[str]) -> bool:
    """Whether so many of an arm's trials were errors or refusals that its score tells more of the server."""
    return sum(one in ("error", "refused") for one in dispositions) > MOST_UNANSWERED * len(dispositions)


@dataclass
class Estimator:
    # Each condition, in order.
    tags: Mapping[str, Tag]
    # Takes a condition and a metric.
    observe: Callable[[str, str], Sequence[Observation]]
    # What a cluster is called.
    cluster: str
    # People differ, so their figures also get an interval over readers.
    people: bool = False
    # The conditions under which no answer was well formed. A gain over one of those shows nothing.
    silent: Collection[str] = ()
    # The conditions of which `is_damaged` holds. They settle no claim, either way.
    damaged: Collection[str] = ()
    # By condition and metric: why there is no such figure.
    unknown: Mapping[tuple[str, str], str] = field(default_factory=dict)
    flags: Sequence[str] = ()
    # Every figure is a mean over samples, and not over clusters.
    pooled: bool = False

    def figures(self, metrics: Sequence[str], gates: Sequence[Gate] = ()) -> Estimates:
        """`metrics` are those besides `PRIMARY`."""
        successes = {condition: self.observe(condition, PRIMARY) for condition in self.tags}
        return Estimates(
            clusters=len({one.cluster for observed in successes.values() for one in observed}),
            conditions=[
                ArmEstimates(
                    **asdict(self._rate(observed)),
                    condition=condition,
                    label=self.tags[condition].label,
                    outcomes={
                        name: estimates.rate(self.observe(condition, name), cluster=self.cluster, pooled=self.pooled)
                        for name in metrics
                    },
                )
                for condition, observed in successes.items()
            ],
            gates=[self.judge(gate) for gate in gates],
            contrasts=self.other_contrasts(PRIMARY, gates),
            flags=list(self.flags),
        )

    def judge(self, gate: Gate) -> GateResult:
        conditions = [name for name in (gate.arm, gate.versus) if name]
        sides = [self.observe(name, gate.metric) for name in conditions]
        figure = self._contrast(*sides) if gate.versus else self._rate(*sides)
        judged = GateResult(**asdict(gate), **asdict(figure), verdict=estimates.verdict(gate, figure))
        if PARTIAL in self.flags:
            return replace(judged, verdict="NOT_TESTED", reason="The run is partial, so its gates get no verdict.")
        if labelled := [self.tags[name] for name in conditions if self.tags[name].label not in (None, CEILING)]:
            return replace(judged, verdict="NOT_TESTED", reason=f"{labelled[0].name} is labelled {labelled[0].label}.")
        if ceilings := [name for name in conditions if self.tags[name].label == CEILING]:
            judged = replace(judged, reason=f"{ceilings[0]} is labelled {CEILING}. {judged.reason or ''}".strip())
        for name in conditions:
            if reason := self.unknown.get((name, gate.metric)):
                return replace(judged, reason=reason)
        if damaged := [name for name in conditions if name in self.damaged]:
            reason = f"More than {MOST_UNANSWERED:.0%} of the trials under {damaged[0]} were errors or refusals."
            return replace(judged, verdict="INCONCLUSIVE", reason=reason)
        if judged.verdict == "MET" and (silent := [name for name in conditions if name in self.silent]):
            return replace(judged, verdict="INCONCLUSIVE", reason=f"No answer under {silent[0]} was well formed.")
        return judged

    def other_contrasts(self, metric: str, gates: Sequence[Gate]) -> list[ArmContrast]:
        """They are exploratory, and corrected together."""
        successes = {condition: self.observe(condition, metric) for condition in self.tags}
        gated = [{gate.arm, gate.versus} for gate in gates if gate.metric == metric]
        pairs = [pair for pair in combinations(successes, 2) if set(pair) not in gated]
        contrasts = [self._contrast(successes[one], successes[other]) for one, other in pairs]
        corrected = intervals.holm([contrast.p for contrast in contrasts])
        return [
            ArmContrast(**asdict(contrast), condition=one, versus=other, p_holm=p_holm, exploratory=True)
            for (one, other), contrast, p_holm in zip(pairs, contrasts, corrected, strict=True)
        ]

    def _rate(self, observed: Sequence[Observation]) -> Rate:
        return estimates.rate(observed, cluster=self.cluster, people=self.people, pooled=self.pooled)

    def _contrast(self, one: Sequence[Observation], other: Sequence[Observation]) -> Contrast:
        return estimates.contrast(one, other, cluster=self.cluster, people=self.people, pooled=self.pooled)
