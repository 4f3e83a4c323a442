"""How far readers agree, beyond chance, on the cells that they share.

Sources: Krippendorff (2011), Computing Krippendorff's Alpha-Reliability. Fleiss (1971) for kappa, and Gwet (2008)
for AC1, each averaged over cells so that cells may have different numbers of readers. Passonneau (2006) for MASI.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy import sparse

from trials.core.stats.estimates import t_quantile
from trials.core.stats.values import FieldAgreement, Interval

# A rating is a set. A single category is a set of one, for which MASI gives the nominal distance.
Rating = frozenset[Hashable]
_NOTHING: Rating = frozenset([object()])
_BLOCK = 256

_NO_SHARED_CELL = "No cell was answered by two or more readers."
_NO_VARIATION = "Every answer is the same, so agreement cannot be told from chance."


class Unit(NamedTuple):
    family: str
    ratings: Sequence[Rating]


def masi_similarity(one: Rating, other: Rating) -> float:
    if one == other:  # Two empty sets agree.
        return 1.0
    weight = 2 / 3 if one <= other or other <= one else 1 / 3
    return weight * len(one & other) / len(one | other)


def agreement(units: Iterable[Unit], categories: int | None = None) -> FieldAgreement:
    """Return raw agreement and alpha, and also kappa and AC1 if the number of `categories` is given.

    An undefined estimate is None, with its reason in `reasons`. Intervals are 95%, by a jackknife over families.
    """
    shared = [Unit(u.family, [rating or _NOTHING for rating in u.ratings]) for u in units if len(u.ratings) > 1]
    names = ["raw", "alpha", *(["kappa", "ac1"] if categories else [])]
    result = FieldAgreement(
        len(shared), intervals=dict.fromkeys(names), reasons={}, reason=None, **dict.fromkeys(names)
    )
    if not shared:
        return replace(result, reasons=dict.fromkeys(names, _NO_SHARED_CELL), reason=_NO_SHARED_CELL)
    sums = _Sums(shared, categories or 0)
    for name in names:
        statistic: Callable[[int | None], float | None] = getattr(sums, name)
        estimate = statistic(None)
        setattr(result, name, estimate)
        if estimate is None:
            result.reasons[name] = result.reason = _NO_VARIATION
        elif isinstance(found := _jackknife(estimate, statistic, sums.families, 0 if name == "raw" else -1), str):
            result.reasons[name] = found
        else:
            result.intervals[name] = found
    return result


def _jackknife(estimate: float, statistic: Callable[[int], float | None], families: int, floor: int) -> Interval | str:
    if families < 2:
        return "One family gives no interval."
    left_out = np.array([statistic(family) for family in range(families)], dtype=float)
    if np.isnan(left_out).any():
        return "All the variation lies in one family, so there is no interval."
    if np.ptp(left_out) < 1e-12:
        return "The families do not vary, so there is no interval."
    half = t_quantile(families - 1) * np.sqrt((families - 1) * left_out.var())
    return float(max(floor, estimate - half)), float(min(1, estimate + half))


class _Sums:
    """Sums by family, from which each statistic follows with any one family left out."""

    def __init__(self, units: Sequence[Unit], categories: int) -> None:
        by_family: dict[str, list[Sequence[Rating]]] = {}
        for unit in units:
            by_family.setdefault(unit.family, []).append(unit.ratings)
        self.families = len(by_family)
        self._categories = categories
        counts = [Counter(rating for cell in cells for rating in cell) for cells in by_family.values()]
        total = Counter(rating for unit in units for rating in unit.ratings)
        similarity_to_all = dict(zip(total, _summed_similarities(total), strict=True))

        self._rows = np.array([_family_row(cells) for cells in by_family.values()])
        self._with_all = np.array([sum(n * similarity_to_all[value] for value, n in c.items()) for c in counts])
        self._within = [float(np.dot([*c.values()], _summed_similarities(c))) for c in counts]
        self._shares = np.array(
            [
                [sum(cell.count(value) / len(cell) for cell in cells) for value in (total if categories else ())]
                for cells in by_family.values()
            ]
        )

    def raw(self, without: int | None) -> float:
        cells, _, exact, _ = _total(self._rows, without)
        return float(exact / cells)

    def alpha(self, without: int | None) -> float | None:
        _, ratings, _, observed = _total(self._rows, without)
        alike = self._with_all.sum()
        if without is not None:
            alike += self._within[without] - 2 * self._with_all[without]
        expected = ratings**2 - alike
        return None if expected < 1e-6 else float(1 - (ratings - 1) * observed / expected)

    def kappa(self, without: int | None) -> float | None:
        return self._chance_corrected(without, (self._prevalence(without) ** 2).sum())

    def ac1(self, without: int | None) -> float | None:
        shares = self._prevalence(without)
        return self._chance_corrected(without, (shares * (1 - shares)).sum() / (self._categories - 1))

    def _prevalence(self, without: int | None) -> Any:
        return _total(self._shares, without) / _total(self._rows, without)[0]

    def _chance_corrected(self, without: int | None, chance: float) -> float | None:
        return None if chance > 1 - 1e-12 else float((self.raw(without) - chance) / (1 - chance))


def _total(rows: NDArray[np.float64], without: int | None) -> Any:
    return rows.sum(axis=0) - (0 if without is None else rows[without])


def _family_row(cells: Sequence[Sequence[Rating]]) -> list[float]:
    """Return a family's totals: cells, ratings, shares of exactly agreeing pairs, and observed disagreement."""
    exact = observed = 0.0
    for cell in cells:
        counts = Counter(cell)
        exact += sum(n * (n - 1) for n in counts.values()) / (len(cell) * (len(cell) - 1))
        distances = (counts[a] * counts[b] * (1 - masi_similarity(a, b)) for a, b in permutations(counts, 2))
        observed += sum(distances) / (len(cell) - 1)
    return [len(cells), sum(map(len, cells)), exact, observed]


def _summed_similarities(counts: Counter[Rating]) -> NDArray[np.float64]:
    """Return each distinct rating's summed MASI similarity to all ratings. Only sets that intersect are compared."""
    column: dict[Hashable, int] = {}
    cells = [(row, column.setdefault(member, len(column))) for row, value in enumerate(counts) for member in value]
    members = sparse.csr_array((np.ones(len(cells)), tuple(np.array(cells).T)))
    sizes = np.array([len(value) for value in counts])
    weights = np.array(list(counts.values()))
    sums = []
    for start in range(0, len(counts), _BLOCK):
        common = (members[start : start + _BLOCK] @ members.T).tocoo()
        one = sizes[start + common.row]
        other = sizes[common.col]
        thirds = 1 + (common.data == np.minimum(one, other)) + (common.data == np.maximum(one, other))
        similarity = thirds / 3 * common.data / (one + other - common.data)
        sums.append(np.bincount(common.row, similarity * weights[common.col], common.shape[0]))
    return np.concatenate(sums)
