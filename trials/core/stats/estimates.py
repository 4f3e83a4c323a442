"""Rates, contrasts, verdicts and ranks, with 95% intervals for trials that come in clusters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from math import sqrt
from statistics import fmean
from typing import Any, NamedTuple

from msgspec.structs import asdict
from scipy import special

from trials.core.stats.values import Contrast, Estimate, Gate, Observation, Observed, Rate, Tested, Verdict

# 95% intervals for rates and differences whose trials come in clusters. Korn and Graubard (1998) give the interval
# for a rate, and Holm (1979) the correction for several tests.

# Its functions are SciPy's distributions without the second that `scipy.stats` takes to load.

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


def rate_interval(cluster_means: Sequence[float], most: int, cluster: str = "family") -> IntervalEstimate:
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


def difference_interval(cluster_differences: Sequence[float], cluster: str = "family") -> IntervalEstimate:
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


# Rates, contrasts and gates' verdicts. Trials are averaged within a sample, then a cluster, then over clusters. A
# `pooled` figure is a mean over samples, so a large cluster counts for more. Its interval is still over clusters.


def rate(
    observed: Sequence[Observation], *, cluster: str = "family", people: bool = False, pooled: bool = False
) -> Rate:
    """With `people`, it also gets an interval over its readers. `cluster` is what a reason calls one."""
    clusters = _pooled_values(_sample_means(observed)) if pooled else list(_cluster_means(observed).values())
    readers = _means(observed, lambda one: one.reader) if people else {}
    by_reader = rate_interval(list(readers.values()), len(observed), "reader") if len(readers) > 1 else None
    estimate = rate_interval(clusters, len({one.sample for one in observed}), cluster)
    successes = round(sum(one.value for one in observed))
    return Rate(**asdict(_figure(estimate, len(clusters), by_reader)), successes=successes, trials=len(observed))


def contrast(
    one: Sequence[Observation],
    other: Sequence[Observation],
    *,
    cluster: str = "family",
    people: bool = False,
    pooled: bool = False,
) -> Contrast:
    """`one` less `other`, over the clusters that have both, or if `pooled` over the samples that have both."""
    if pooled:
        by_cluster = _pooled_values(_differences(_sample_means(one), _sample_means(other)))
    else:
        by_cluster = list(_differences(_cluster_means(one), _cluster_means(other)).values())
    by_reader = None
    if people and len({observed.reader for observed in (*one, *other)}) > 1:
        own = _differences(*(_means(side, lambda observed: observed.reader) for side in (one, other)))
        by_reader = difference_interval(list(own.values()), "reader")
    estimate = difference_interval(by_cluster, cluster)
    return Contrast(**asdict(_figure(estimate, len(by_cluster), by_reader)), p=estimate.p)


def verdict(gate: Gate, figure: Estimate) -> Verdict:
    """`figure` is the gate's rate or contrast."""
    if figure.interval is None:
        return "INCONCLUSIVE"
    sign = 1 if gate.below is None else -1

    def leads(interval: Iterable[float] | None) -> list[float]:
        return [sign * (end - gate.margin) for end in interval or ()]

    if min(leads(figure.interval) + leads(figure.reader_interval)) > 0:
        return "MET"
    return "NOT_MET" if max(leads(figure.interval)) < 0 else "INCONCLUSIVE"


def _figure(estimate: IntervalEstimate, clusters: int, by_reader: IntervalEstimate | None) -> Estimate:
    return Estimate(
        estimate=estimate.value,
        interval=estimate.interval,
        clusters=clusters,
        reason=estimate.reason,
        reader_interval=by_reader.interval if by_reader else None,
        reader_reason=by_reader.reason if by_reader else None,
    )


def _means(observed: Iterable[Observation], group: Callable[[Observation], Any]) -> dict[Any, float]:
    values: dict[Any, list[float]] = {}
    for one in observed:
        values.setdefault(group(one), []).append(one.value)
    return {name: fmean(found) for name, found in values.items()}


def _sample_means(observed: Iterable[Observation]) -> dict[tuple[str, str], float]:
    """By cluster and sample."""
    return _means(observed, lambda one: (one.cluster, one.sample))


def _pooled_values(samples: dict[tuple[str, str], float]) -> list[float]:
    """A value for each cluster, such that their mean is the samples' and its variance is the cluster-robust one.

    Each is the overall mean, plus the cluster's total departure from it divided by the usual size of a cluster.
    """
    if not samples:
        return []
    mean = fmean(samples.values())
    departures: dict[str, float] = {}
    for (cluster, _), value in samples.items():
        departures[cluster] = departures.get(cluster, 0.0) + value - mean
    usual_size = len(samples) / len(departures)
    return [mean + departure / usual_size for departure in departures.values()]


def _cluster_means(observed: Iterable[Observation]) -> dict[str, float]:
    samples = _sample_means(observed)
    means = (Observation(cluster, sample, "", mean) for (cluster, sample), mean in samples.items())
    return _means(means, lambda one: one.cluster)


def _differences(one: dict[Any, float], other: dict[Any, float]) -> dict[Any, float]:
    return {name: mean - other[name] for name, mean in one.items() if name in other}


# A difference between means that is smaller than this is rounding.
_TIE = 1e-9


def corrected_tests(
    pairs: Sequence[tuple[Observed, Observed]], cluster: str = "family", *, people: bool = False, pooled: bool = False
) -> list[Tested]:
    """The correction is over the pairs that can be tested, so arms that always agree cost the others no power."""
    contrasts = [contrast(one, other, cluster=cluster, people=people, pooled=pooled) for one, other in pairs]
    made = {index: p for index, contrast in enumerate(contrasts) if (p := _p_value(contrast)) is not None}
    corrected = dict(zip(made, holm(list(made.values())), strict=True))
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
