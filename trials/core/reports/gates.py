"""Each locked gate's verdict, and the contrasts that no gate asked for."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import msgspec

from trials.core.memory.built_in import Tag
from trials.core.reports.study.trials import Trial, observe
from trials.core.stats import estimates, intervals
from trials.core.stats.gates import Gate

ByArm = Mapping[str, Sequence[Trial]]


def judge(gate: Gate, by_arm: ByArm, tags: Mapping[str, Tag], *, people: bool) -> dict[str, Any]:
    arms = [arm for arm in (gate.arm, gate.versus) if arm]
    sides = [observe(by_arm[arm], gate.metric) for arm in arms]
    figure = (estimates.contrast if gate.versus else estimates.rate)(*sides, people=people)
    verdict = estimates.verdict(gate, figure)
    if labelled := [tags[arm] for arm in arms if tags[arm].label]:
        verdict, figure["reason"] = "NOT_TESTED", f"{labelled[0].name} is labelled {labelled[0].label}."
    elif verdict == "MET" and (silent := [arm for arm in arms if not any(trial.target for trial in by_arm[arm])]):
        verdict, figure["reason"] = "INCONCLUSIVE", f"No answer under {silent[0]} was well formed."
    return msgspec.structs.asdict(gate) | figure | {"verdict": verdict}


def secondary_contrasts(gates: Sequence[Gate], by_arm: ByArm, *, people: bool) -> list[dict[str, Any]]:
    """Every other pair of arms on the primary outcome. They are exploratory, and corrected together."""
    gated = [{gate.arm, gate.versus} for gate in gates if gate.metric == "primary"]
    observed = {arm: observe(trials, "primary") for arm, trials in by_arm.items()}
    found = [
        {"arm": arm, "versus": versus, **estimates.contrast(observed[arm], observed[versus], people=people)}
        for arm, versus in combinations(by_arm, 2)
        if {arm, versus} not in gated
    ]
    adjusted = intervals.holm([one["p"] for one in found])
    return [one | {"p_holm": p, "exploratory": True} for one, p in zip(found, adjusted, strict=True)]
