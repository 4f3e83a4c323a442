"""Which of several paired differences are more than chance, and the ranks that follow."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from trials.core.stats import estimates, intervals
from trials.core.stats.values import Contrast, Observed, Tested

# A difference between means that is smaller than this is rounding.
_TIE = 1e-9


def corrected_tests(
    pairs: Sequence[tuple[Observed, Observed]], cluster: str = "family", *, people: bool = False, pooled: bool = False
) -> list[Tested]:
    """The correction is over the pairs that can be tested, so arms that always agree cost the others no power."""
    contrasts = [estimates.contrast(one, other, cluster=cluster, people=people, pooled=pooled) for one, other in pairs]
    made = {index: p for index, contrast in enumerate(contrasts) if (p := _p_value(contrast)) is not None}
    corrected = dict(zip(made, intervals.holm(list(made.values())), strict=True))
    return [Tested(contrast, corrected.get(index)) for index, contrast in enumerate(contrasts)]


def _p_value(contrast: Contrast) -> float | None:
    """Student's t has none where every cluster shows the same difference. The exact sign test then gives it."""
    if contrast.p is not None:
        return contrast.p
    if contrast.clusters < 2 or abs(contrast.estimate or 0) < _TIE:
        return None
    return 2 * 0.5**contrast.clusters


def rank_ranges(
    observed: Mapping[str, Observed], *, people: bool = False, pooled: bool = False
) -> dict[str, tuple[int, int]]:
    """The best rank is one more than the number that beat it. The worst is the last, less the number that it beats."""
    best = dict.fromkeys(observed, 1)
    worst = dict.fromkeys(observed, len(observed))
    pairs = list(combinations(observed, 2))
    tests = corrected_tests([(observed[one], observed[other]) for one, other in pairs], people=people, pooled=pooled)
    for pair, test in zip(pairs, tests, strict=True):
        if test.direction:
            winner, loser = pair[:: test.direction]
            best[loser] += 1
            worst[winner] -= 1
    return {name: (best[name], worst[name]) for name in observed}
