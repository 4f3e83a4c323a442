"""Seeded simulations of rank ranges and of `compare --fail-on-regression`, through the product's own code."""

import numpy as np

from tests.benchmarks.coverage import EFFECT_SD, FAMILY_SD, HISTORIES, HISTORY_SD, shift_for, simulate
from tests.support.sheets import sheet
from trials.core.reports.comparison import compare
from trials.core.stats.estimates import rank_ranges

SIMULATIONS = 2000


def shifts_for(rates):
    return [shift_for(rate, FAMILY_SD, HISTORY_SD, EFFECT_SD) for rate in rates]


def simulated_ranges(families, rates, experiments):
    """`rates` fall from first to last, so an arm's true rank is its place."""
    rng = np.random.default_rng(1)
    shifts = shifts_for(rates)
    return [rank_ranges(dict(enumerate(simulate(rng, families, shifts), 1))) for _ in range(experiments)]


def share_of_true_ranks_held(families, rates, experiments=SIMULATIONS):
    """Of all ranges, and of experiments in which every range holds its own."""
    held = [
        [low <= rank <= high for rank, (low, high) in one.items()]
        for one in simulated_ranges(families, rates, experiments)
    ]
    return np.mean(held), np.mean(np.all(held, axis=1))


def ranks():
    for families in (10, 60):
        for name, rates in (("nearly equal", (0.503, 0.502, 0.501, 0.5)), ("5 points apart", (0.6, 0.55, 0.5, 0.45))):
            each, together = share_of_true_ranks_held(families, rates)
            yield f"{families} families, 4 arms {name}: ranges that hold the rank", each, ">=", 0.95
            yield f"{families} families, 4 arms {name}: all four at once", together, ">=", 0.95
    for families in (10, 20, 30, 60):
        found = simulated_ranges(families, (0.8, 0.5, 0.2), SIMULATIONS)
        distinct = np.mean([all(ends == (rank, rank) for rank, ends in one.items()) for one in found])
        target = (">=", 0.99) if families == 60 else (None, None)
        yield f"{families} families, 3 arms 30 points apart: all ranks distinct", distinct, *target


def share_that_fire(families, pairs_of_shifts, comparisons):
    rng = np.random.default_rng(2)
    fired = 0
    for _ in range(comparisons):
        observed = simulate(rng, families, [shift for pair in pairs_of_shifts for shift in pair])
        outcomes = [np.reshape([one.value for one in arm], (families, HISTORIES)) for arm in observed]
        base, new = ({("m", f"arm{n}", 512): arm for n, arm in enumerate(outcomes[side::2])} for side in (0, 1))
        found = compare({"base": sheet(base), "new": sheet(new)}, for_regressions=True)
        fired += any(difference.is_regression for difference in found.differences)
    return fired / comparisons


def false_alarms(families, arms, rate, comparisons=SIMULATIONS):
    return share_that_fire(families, [shifts_for([rate]) * 2] * arms, comparisons)


def regressions():
    for families, arms, rate in ((10, 1, 0.5), (10, 1, 0.95), (10, 4, 0.5), (60, 1, 0.5), (60, 4, 0.5)):
        yield (
            f"{families} families, {arms} equal arms at {rate:.0%}: alarms",
            false_alarms(families, arms, rate),
            "<=",
            0.05,
        )
    for others in (0, 35):
        fired = share_that_fire(10, [(99, -99)] + [(0, 0)] * others, 200)
        yield f"10 families, a fall from 100% to 0% beside {others} other arms: alarms", fired, ">=", 1
    for families in (10, 60):
        fired = share_that_fire(families, [shifts_for([0.6, 0.5])], SIMULATIONS)
        yield f"{families} families, a fall from 60% to 50%: alarms", fired, None, None
