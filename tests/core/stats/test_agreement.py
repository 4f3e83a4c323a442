import json
import random
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from tests.support.samples import DATA
from trials.core.stats.agreement import Unit, agreement, masi_similarity

PUBLISHED = json.loads((DATA / "statistics.json").read_text())


def nominal(cells):
    return [Unit(str(i), [frozenset([v]) for v in cell if v is not None]) for i, cell in enumerate(cells)]


def test_alpha_matches_krippendorffs_example():
    example = PUBLISHED["krippendorff_alpha"]
    result = agreement(nominal(zip(*example["coders"], strict=True)))
    assert round(result.alpha, 3) == example["nominal"]
    assert result.n == 11


def test_kappa_matches_the_worked_example():
    example = PUBLISHED["fleiss_kappa"]
    cells = [[category for category, count in enumerate(row) for _ in range(count)] for row in example["counts"]]
    assert round(agreement(nominal(cells), categories=5).kappa, 2) == example["kappa"]


def test_ac1_stays_high_where_one_category_prevails():
    # Raw agreement is 0.9 and the shares are 0.95 and 0.05, so chance is 0.905 for kappa and 0.0475 for AC1.
    result = agreement(nominal(["aa"] * 9 + ["ab"]), categories=3)
    assert [getattr(result, name) for name in ("raw", "kappa", "ac1")] == pytest.approx(
        [0.9, -0.005 / 0.095, 0.8525 / 0.9525]
    )


@pytest.mark.parametrize(
    ("one", "other", "similarity"),
    [("", "", 1), ("", "a", 0), ("ab", "abcd", 1 / 3), ("ab", "bc", 1 / 9), ("a", "b", 0)],
)
def test_masi(one, other, similarity):
    assert masi_similarity(frozenset(one), frozenset(other)) == pytest.approx(similarity)


def alpha_by_definition(units):
    def distance(ratings):
        return sum(1 - masi_similarity(a, b) for a, b in permutations(ratings, 2))

    everything = [rating for unit in units for rating in unit.ratings]
    observed = sum(distance(unit.ratings) / (len(unit.ratings) - 1) for unit in units)
    return 1 - observed / (distance(everything) / (len(everything) - 1))


def test_alpha_on_sets_and_its_interval_follow_the_definitions():
    rng = random.Random(3)
    units = [
        Unit(
            f"f{cell % 5}",
            [frozenset(rng.sample(range(cell, cell + 6), rng.randint(0, 4))) for _ in range(2 + cell % 3)],
        )
        for cell in range(150)
    ]
    result = agreement(units)
    left_out = [alpha_by_definition([unit for unit in units if unit.family != f"f{family}"]) for family in range(5)]
    half = stats.t.ppf(0.975, 4) * np.sqrt(4 * np.var(left_out))
    assert result.alpha == pytest.approx(alpha_by_definition(units))
    assert result.intervals["alpha"] == pytest.approx([result.alpha - half, result.alpha + half])


@pytest.mark.parametrize("cells", [[], ["a", "b"]])
def test_no_shared_cell_is_undefined_with_the_reason(cells):
    result = agreement(nominal(cells), categories=3)
    assert [getattr(result, name) for name in ("n", "raw", "alpha", "kappa", "ac1")] == [0, None, None, None, None]
    assert "No cell was answered by two" in result.reason


def test_identical_answers_agree_but_not_beyond_chance():
    result = agreement([Unit(family, [frozenset()] * 2) for family in "ab"], categories=3)
    assert result.raw == 1
    assert result.alpha is None
    assert result.kappa is None
    assert result.ac1 == 1
    assert "cannot be told from chance" in result.reasons["alpha"]
    assert result.intervals["raw"] is None
    assert "do not vary" in result.reasons["raw"]
