"""Studies side by side, on the cells that they all share. It is always exploratory."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from trials.core.stats import estimates, intervals
from trials.core.stats.estimates import Observation


def compare(cells_by_study: Mapping[str, Sequence[Sequence[Any]]]) -> dict[str, Any]:
    """Each study's cells come from `figures.cell_rates`. Two cells are one if history, key and packet are equal."""
    keyed = {slug: {tuple(cell[:3]): cell[3:] for cell in cells} for slug, cells in cells_by_study.items()}
    shared = sorted(set.intersection(*(set(cells) for cells in keyed.values())))
    observed: dict[str, dict[str, list[Observation]]] = {}
    for cell in shared:
        for slug, cells in keyed.items():
            family, mean = cells[cell]
            observed.setdefault(cell[0], {}).setdefault(slug, []).append(Observation(family, cell[1], slug, mean))
    rates = [
        {"arm": arm, "study": slug, **estimates.rate(found), "successes": sum(one.value for one in found)}
        for arm, studies in observed.items()
        for slug, found in studies.items()
    ]
    contrasts = [
        {"arm": arm, "study": one, "versus": other, **estimates.contrast(studies[one], studies[other])}
        for arm, studies in observed.items()
        for one, other in combinations(studies, 2)
    ]
    for contrast, p in zip(contrasts, intervals.holm([contrast["p"] for contrast in contrasts]), strict=True):
        contrast["p_holm"] = p
    counts = {slug: len(cells) for slug, cells in keyed.items()}
    return {"exploratory": True, "cells": counts, "shared_cells": len(shared), "rates": rates, "contrasts": contrasts}
