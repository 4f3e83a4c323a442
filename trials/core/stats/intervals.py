"""95% intervals for rates and differences whose trials come in clusters.

Korn and Graubard (1998) give the interval for a rate, and Holm (1979) the correction for several tests.
"""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean
from typing import NamedTuple

# Its functions are SciPy's distributions without the second that `scipy.stats` takes to load.
from scipy import special

TAIL = 0.025

_NO_SPREAD = 1e-20


class IntervalEstimate(NamedTuple):
    """`reason` says why there is no value or no interval."""

    value: float | None
    interval: tuple[float, float] | None = None
    reason: str | None = None
    # Two-sided, against no difference.
    p: float | None = None


def t_quantile(degrees: float) -> float:
    return float(special.stdtrit(degrees, 1 - TAIL))


def clopper_pearson(successes: float, size: float) -> tuple[float, float]:
    low = special.betaincinv(successes, size - successes + 1, TAIL) if successes > 0 else 0
    high = special.betaincinv(successes + 1, size - successes, 1 - TAIL) if successes < size else 1
    return float(low), float(high)


def rate(cluster_means: Sequence[float], most: int, cluster: str = "family") -> IntervalEstimate:
    """Clopper and Pearson's interval on the sample size that the clusters' variance implies, up to `most`."""
    if len(cluster_means) < 2:
        return _too_few(cluster_means, cluster)
    mean, variance = _mean_and_its_variance(cluster_means)
    size = float(most)
    if variance > _NO_SPREAD:
        # A variance from few clusters is itself uncertain, which the ratio of quantiles allows for.
        uncertainty = (t_quantile(most - 1) / t_quantile(len(cluster_means) - 1)) ** 2
        size = min(size, mean * (1 - mean) / variance * uncertainty)
    return IntervalEstimate(mean, clopper_pearson(mean * size, size))


def difference(cluster_differences: Sequence[float], cluster: str = "family") -> IntervalEstimate:
    """Student's t over the clusters."""
    if len(cluster_differences) < 2:
        return _too_few(cluster_differences, cluster)
    mean, variance = _mean_and_its_variance(cluster_differences)
    degrees = len(cluster_differences) - 1
    if variance <= _NO_SPREAD:
        return IntervalEstimate(
            mean, reason=f"Every {cluster} shows the same difference, so there is no interval by {cluster}."
        )
    half = t_quantile(degrees) * sqrt(variance)
    p = 2 * special.stdtr(degrees, -abs(mean) / sqrt(variance))
    return IntervalEstimate(mean, (mean - half, mean + half), p=float(p))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """A test that could not be made still counts among those that were tried."""
    adjusted = list(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(sorted((p, index) for index, p in enumerate(p_values) if p is not None)):
        adjusted[index] = highest = min(1.0, max(highest, p * (len(p_values) - rank)))
    return adjusted


def _mean_and_its_variance(values: Sequence[float]) -> tuple[float, float]:
    mean = fmean(values)
    return mean, fmean((value - mean) ** 2 for value in values) / (len(values) - 1)


def _too_few(values: Sequence[float], cluster: str) -> IntervalEstimate:
    if values:
        return IntervalEstimate(values[0], reason=f"One {cluster} gives no interval.")
    return IntervalEstimate(None, reason=f"No {cluster} has the blind trials that this needs.")
