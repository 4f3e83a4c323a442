"""Studies side by side, on the cells that they all share. It is always exploratory."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from trials.core.reports.study.figures import CellRate
from trials.core.stats.values import Figure, Observation


class Compared(NamedTuple):
    arm: str
    # One study for a rate, and two for a contrast.
    studies: tuple[str, ...]
    figure: Figure
    # Of a rate. A cell counts by the share of its readers who were right.
    cells_right: float = 0
    cells: int = 0
    p_holm: float | None = None


class Comparison(NamedTuple):
    # How many each study has.
    cells: dict[str, int]
    shared_cells: int
    rates: list[Compared]
    contrasts: list[Compared]


def compare(cells_by_study: Mapping[str, Sequence[CellRate]]) -> Comparison:
    from trials.core.stats import estimates, intervals  # SciPy stays out of start-up.

    keyed = {slug: {(c.arm, c.history, c.fingerprint): c for c in cells} for slug, cells in cells_by_study.items()}
    shared = sorted(set.intersection(*(set(cells) for cells in keyed.values())))
    observed: dict[str, dict[str, list[Observation]]] = {}
    for slug, cell in ((slug, cells[key]) for key in shared for slug, cells in keyed.items()):
        own = observed.setdefault(cell.arm, {}).setdefault(slug, [])
        own.append(Observation(cell.family, cell.history, slug, cell.primary))
    rates = [
        Compared(arm, (slug,), estimates.rate(found), sum(one.value for one in found), len(found))
        for arm, studies in observed.items()
        for slug, found in studies.items()
    ]
    pairs = [(arm, pair) for arm, studies in observed.items() for pair in combinations(studies, 2)]
    figures = [estimates.contrast(observed[arm][one], observed[arm][other]) for arm, (one, other) in pairs]
    corrected = intervals.holm([figure.p for figure in figures])
    contrasts = [Compared(*pair, figure, p_holm=p) for pair, figure, p in zip(pairs, figures, corrected, strict=True)]
    return Comparison({slug: len(cells) for slug, cells in keyed.items()}, len(shared), rates, contrasts)
