"""Seeded simulations of clustered studies, through the report's own estimators."""

import numpy as np
from scipy.special import expit

from trials.core.stats import estimates, power
from trials.core.stats.values import Gate, Observation

STUDIES = 4000
HISTORIES = 8
# On the logit scale: how families differ, how histories do, and how an arm's effect differs between families.
FAMILY_SD = 0.5
HISTORY_SD = 1.0
EFFECT_SD = 0.4
READER_SD = 0.5
POINTS, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)


def true_rate(shift, *spreads):
    return float(expit(shift + np.hypot.reduce(spreads) * POINTS) @ WEIGHTS / WEIGHTS.sum())


def shift_for(rate, *spreads):
    shifts = np.linspace(-9, 9, 3601)
    return float(np.interp(rate, [true_rate(shift, *spreads) for shift in shifts], shifts))


def simulate(rng, families, shifts, readers=0):
    """One trial a cell, for each arm. Each reader has a skill, and a liking for each arm."""
    base = rng.normal(0, FAMILY_SD, (families, 1)) + rng.normal(0, HISTORY_SD, (families, HISTORIES))
    skill = rng.normal(0, READER_SD, max(readers, 1)) * bool(readers)
    arms = []
    for shift in shifts:
        who = rng.permutation(base.size).reshape(base.shape) % len(skill)
        own = skill + rng.normal(0, READER_SD, len(skill)) * bool(readers)
        right = rng.random(base.shape) < expit(base + shift + rng.normal(0, EFFECT_SD, (families, 1)) + own[who])
        cells = enumerate(zip(who.ravel().tolist(), right.ravel().tolist(), strict=True))
        arms.append([Observation(cell // HISTORIES, cell, reader, value) for cell, (reader, value) in cells])
    return arms


def figures(seed, families, rates, readers=0):
    rng = np.random.default_rng(seed)
    spreads = (FAMILY_SD, HISTORY_SD, EFFECT_SD, *[READER_SD] * 2 * bool(readers))
    shifts = [shift_for(rate, *spreads) for rate in rates]
    estimator = estimates.contrast if rates[1:] else estimates.rate
    return [estimator(*simulate(rng, families, shifts, readers), people=bool(readers)) for _ in range(STUDIES)]


def covered(found, truth):
    return np.mean([bool(f.interval) and f.interval[0] <= truth <= f.interval[1] for f in found])


def passed(gate, found):
    return np.mean([estimates.verdict(gate, figure) == "MET" for figure in found])


def coverage():
    gain = Gate("gain", "primary", "a", "b", above=0.05)
    for families in (10, 60):
        found = figures(1, families, [0.55, 0.5])
        yield f"{families} families: a contrast's coverage", covered(found, 0.05), "in", (0.93, 0.97)
        yield f"{families} families: a contrast's gate at its margin", passed(gain, found), "<=", 0.03
        for rate in (0.01, 0.05, 0.5, 0.97):
            found = figures(2, families, [rate])
            yield f"{families} families: coverage of a rate of {rate:.0%}", covered(found, rate), ">=", 0.95
            bound = Gate("bound", "control_damage", "a", below=rate)
            yield f"{families} families: a bound of {rate:.0%} at its margin", passed(bound, found), "<=", 0.03
    for readers in (6, 12):
        found = figures(3, 60, [0.55, 0.5], readers)
        yield f"{readers} readers who differ: the family interval's coverage", covered(found, 0.05), None, None
        yield f"{readers} readers who differ: a contrast's gate at its margin", passed(gain, found), "<=", 0.03
        for side, rate in (("above", 0.5), ("below", 0.05)):
            gate = Gate("own", "primary", "a", **{side: rate})
            found = figures(4, 60, [rate], readers)
            yield (
                f"{readers} readers who differ: a gate {side} {rate:.0%} at its margin",
                passed(gate, found),
                "<=",
                0.03,
            )
    yield (
        "60 families: a five-point gate at a gain of ten, simulated",
        passed(gain, figures(5, 60, [0.6, 0.5])),
        None,
        None,
    )
    yield "the same, by the planner", power.power_of(gain, power.Size(60, 8, True, 1, 1), 0.1).chance, None, None


def pooled_coverage():
    """Ten conversations of 100 to 260 questions, as a mean over questions weighs them."""
    rng = np.random.default_rng(6)

    def arms(shifts):
        sizes = rng.integers(100, 261, 10)
        clusters = np.repeat(range(len(sizes)), sizes)
        base = rng.normal(0, FAMILY_SD, len(sizes))[clusters] + rng.normal(0, HISTORY_SD, len(clusters))
        for shift in shifts:
            right = rng.random(len(clusters)) < expit(base + shift + rng.normal(0, EFFECT_SD, len(sizes))[clusters])
            yield [
                Observation(c, n, "", v) for n, (c, v) in enumerate(zip(clusters.tolist(), right.tolist(), strict=True))
            ]

    for truth, rates in ((0.05, [0.55, 0.5]), (0.1, [0.1]), (0.5, [0.5]), (0.8, [0.8])):
        shifts = [shift_for(rate, FAMILY_SD, HISTORY_SD, EFFECT_SD) for rate in rates]
        estimator = estimates.contrast if rates[1:] else estimates.rate
        found = [estimator(*arms(shifts), pooled=True) for _ in range(STUDIES)]
        yield f"coverage of a pooled {estimator.__name__} of {truth:.0%}", covered(found, truth), "in", (0.93, 0.97)
