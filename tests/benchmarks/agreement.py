"""Seeded simulations of how often an agreement interval holds the true figure."""

import numpy as np
from scipy.special import expit

from tests.benchmarks.coverage import FAMILY_SD, HISTORIES, HISTORY_SD, READER_SD
from trials.core.stats import agreement as measured

STUDIES = 1000
OVERLAP = 3
READERS = 6
RECORDS = 3
# So many that a figure over them stands for the true one.
ALL_FAMILIES = 10_000
KEYED_ACTIONS = np.array([0, 0, 0, 1, 1, 1, 1, 2])[:, None]


def study(rng, families, shift, skills):
    """A reader who errs gives either other action, and misses each needed record with the same chance."""
    shape = (families, HISTORIES, OVERLAP)
    first = rng.integers(len(skills), size=(families, HISTORIES, 1))
    ease = rng.normal(shift, FAMILY_SD, (families, 1, 1)) + rng.normal(0, HISTORY_SD, first.shape)
    chance = expit(ease + skills[(first + np.arange(OVERLAP)) % len(skills)])
    actions = (KEYED_ACTIONS + (rng.random(shape) > chance) * rng.integers(1, 3, shape)) % 3
    ids = np.arange(1, first.size * RECORDS + 1).reshape(*first.shape, RECORDS)
    cited = ids * (rng.random((*shape, RECORDS)) < chance[..., None])

    def units(ratings):
        return [
            measured.Unit(family, [frozenset(filter(None, rating)) for rating in cell])
            for family, cells in enumerate(ratings.tolist())
            for cell in cells
        ]

    fields = measured.agreement(units(actions[..., None] + 1), categories=3), measured.agreement(units(cited))
    return [(getattr(field, name), interval) for field in fields for name, interval in field.intervals.items()]


def coverages(truths, studies):
    """For each statistic, among the studies that gave it an interval."""
    return [
        np.mean([interval[0] <= truth <= interval[1] for _, interval in found if interval])
        for (truth, _), *found in zip(truths, *studies, strict=True)
    ]


def agreement():
    rng = np.random.default_rng(1)
    skills = rng.normal(0, READER_SD, READERS)
    for shift in (0.5, 2, 4):
        truths = study(rng, ALL_FAMILIES, shift, skills)
        for families in (10, 60):
            found = coverages(truths, [study(rng, families, shift, skills) for _ in range(STUDIES)])
            what = f"{families} families, raw agreement of {truths[0][0]:.0%}"
            yield f"{what}: the lowest coverage", min(found), None, None
            yield f"{what}: the highest coverage", max(found), None, None
    truths = study(rng, ALL_FAMILIES, 2, rng.normal(0, READER_SD, ALL_FAMILIES * HISTORIES))
    found = coverages(truths, [study(rng, 60, 2, rng.normal(0, READER_SD, READERS)) for _ in range(STUDIES)])
    yield "60 families, for readers in general: the lowest coverage", min(found), None, None
    yield "60 families, for readers in general: the highest coverage", max(found), None, None
