"""Rates, contrasts, verdicts and ranks, with 95% intervals for trials that come in clusters.

Trials are averaged within a sample, then within a cluster, then over clusters. A `pooled` estimate is a mean over
samples, so a large cluster counts for more, but its interval is still over clusters.

Sources: Korn and Graubard (1998) for a rate's interval, and Holm (1979) for the correction for several tests.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from math import sqrt
from statistics import fmean
from typing import Any, NamedTuple

from msgspec.structs import asdict
from scipy import special  # `scipy.stats` takes a second to import.

from trials.core.stats.values import Contrast, Estimate, Gate, Observation, Observed, Rate, Tested, Verdict

TAIL = 0.025
_ZERO_VARIANCE = 1e-20

# A difference between means that is smaller than this is rounding error.
_TIE = 1e-9


class IntervalEstimate(NamedTuple):
    """A value with its interval. If either is missing, `reason` says why."""

    value: float | None
    interval: tuple[float, float] | None = None
    reason: str | None = None
    # The two-sided p-value for no difference.
    p: float | None = None


def t_quantile(degrees: float) -> float:
    return float(special.stdtrit(degrees, 1 - TAIL))


def _clopper_pearson(successes: float, size: float) -> tuple[float, float]:
    low = special.betaincinv(successes, size - successes + 1, TAIL) if successes > 0 else 0
    high = special.betaincinv(successes + 1, size - successes, 1 - TAIL) if successes < size else 1
    return float(low), float(high)


def rate_interval(cluster_means: Sequence[float], most: int, cluster: str = "family") -> IntervalEstimate:
    """Return the mean with a Clopper-Pearson interval on the effective sample size, which is capped at `most`."""
    if len(cluster_means) < 2:
        return _too_few(cluster_means, cluster)
    mean, variance = _mean_and_its_variance(cluster_means)
    size = float(most)
    if variance > _ZERO_VARIANCE:
        # A variance from few clusters is itself uncertain, which the ratio of quantiles allows for.
        uncertainty = (t_quantile(most - 1) / t_quantile(len(cluster_means) - 1)) ** 2
        size = min(size, mean * (1 - mean) / variance * uncertainty)
    return IntervalEstimate(mean, _clopper_pearson(mean * size, size))


def difference_interval(cluster_differences: Sequence[float], cluster: str = "family") -> IntervalEstimate:
    """Return the mean difference, with Student's t interval and p-value over the clusters."""
    if len(cluster_differences) < 2:
        return _too_few(cluster_differences, cluster)
    mean, variance = _mean_and_its_variance(cluster_differences)
    degrees = len(cluster_differences) - 1
    if variance <= _ZERO_VARIANCE:
        return IntervalEstimate(
            mean, reason=f"Every {cluster} shows the same difference, so there is no interval by {cluster}."
        )
    half = t_quantile(degrees) * sqrt(variance)
    p = 2 * special.stdtr(degrees, -abs(mean) / sqrt(variance))
    return IntervalEstimate(mean, (mean - half, mean + half), p=float(p))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Apply Holm's correction. A test that could not be made (None) still counts in the number of tests."""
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


def rate(
    observed: Sequence[Observation], *, cluster: str = "family", people: bool = False, pooled: bool = False
) -> Rate:
    """Estimate a rate. `people` adds an interval over readers, and `cluster` is the word for a cluster in messages."""
    clusters = _pooled_values(_sample_means(observed)) if pooled else list(_cluster_means(observed).values())
    readers = _means(observed, lambda one: one.reader) if people else {}
    by_reader = rate_interval(list(readers.values()), len(observed), "reader") if len(readers) > 1 else None
    estimate = rate_interval(clusters, len({one.sample for one in observed}), cluster)
    successes = round(sum(one.value for one in observed))
    return Rate(**asdict(_to_estimate(estimate, len(clusters), by_reader)), successes=successes, trials=len(observed))


def contrast(
    one: Sequence[Observation],
    other: Sequence[Observation],
    *,
    cluster: str = "family",
    people: bool = False,
    pooled: bool = False,
) -> Contrast:
    """Estimate `one` minus `other`, over the clusters that have both or, if `pooled`, the samples that have both."""
    if pooled:
        by_cluster = _pooled_values(_differences(_sample_means(one), _sample_means(other)))
    else:
        by_cluster = list(_differences(_cluster_means(one), _cluster_means(other)).values())
    by_reader = None
    if people and len({observed.reader for observed in (*one, *other)}) > 1:
        own = _differences(*(_means(side, lambda observed: observed.reader) for side in (one, other)))
        by_reader = difference_interval(list(own.values()), "reader")
    estimate = difference_interval(by_cluster, cluster)
    return Contrast(**asdict(_to_estimate(estimate, len(by_cluster), by_reader)), p=estimate.p)


def verdict(gate: Gate, estimate: Estimate) -> Verdict:
    """Judge a gate by the intervals of its rate or contrast."""
    if estimate.interval is None:
        return "INCONCLUSIVE"
    sign = 1 if gate.below is None else -1

    def leads(interval: Iterable[float] | None) -> list[float]:
        return [sign * (end - gate.margin) for end in interval or ()]

    if min(leads(estimate.interval) + leads(estimate.reader_interval)) > 0:
        return "MET"
    return "NOT_MET" if max(leads(estimate.interval)) < 0 else "INCONCLUSIVE"


def _to_estimate(estimate: IntervalEstimate, clusters: int, by_reader: IntervalEstimate | None) -> Estimate:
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
    """Return each sample's mean, keyed by cluster and sample."""
    return _means(observed, lambda one: (one.cluster, one.sample))


def _pooled_values(samples: dict[tuple[str, str], float]) -> list[float]:
    """Return a value for each cluster, such that their mean is the pooled mean and its variance is cluster-robust.

    Each value is the pooled mean, plus the cluster's total departure from it divided by the mean cluster size.
    """
    if not samples:
        return []
    mean = fmean(samples.values())
    departures: dict[str, float] = {}
    for (cluster, _), value in samples.items():
        departures[cluster] = departures.get(cluster, 0.0) + value - mean
    mean_size = len(samples) / len(departures)
    return [mean + departure / mean_size for departure in departures.values()]


def _cluster_means(observed: Iterable[Observation]) -> dict[str, float]:
    samples = _sample_means(observed)
    means = (Observation(cluster, sample, "", mean) for (cluster, sample), mean in samples.items())
    return _means(means, lambda one: one.cluster)


def _differences(one: dict[Any, float], other: dict[Any, float]) -> dict[Any, float]:
    return {name: mean - other[name] for name, mean in one.items() if name in other}


def corrected_tests(
    pairs: Sequence[tuple[Observed, Observed]], cluster: str = "family", *, people: bool = False, pooled: bool = False
) -> list[Tested]:
    """Test each pair, with Holm's correction.

    Only the pairs that can be tested count in the correction, so arms that always agree cost the others no power.
    """
    contrasts = [contrast(one, other, cluster=cluster, people=people, pooled=pooled) for one, other in pairs]
    made = {index: p for index, contrast in enumerate(contrasts) if (p := _p_value(contrast)) is not None}
    corrected = dict(zip(made, holm(list(made.values())), strict=True))
    return [Tested(contrast, corrected.get(index)) for index, contrast in enumerate(contrasts)]


def _p_value(contrast: Contrast) -> float | None:
    """Return the t-test's p-value or, if every cluster shows the same difference, the exact sign test's."""
    if contrast.p is not None:
        return contrast.p
    if contrast.clusters < 2 or abs(contrast.estimate or 0) < _TIE:
        return None
    return 2 * 0.5**contrast.clusters


def rank_ranges(
    observed: Mapping[str, Observed], *, people: bool = False, pooled: bool = False
) -> dict[str, tuple[int, int]]:
    """Return each name's best and worst rank, from the corrected tests of every pair.

    The best is 1 plus the number that beat it, and the worst is the last rank minus the number that it beats.
    """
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
