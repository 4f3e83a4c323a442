"""Rates, contrasts and gates' verdicts. Trials are averaged within a sample, then a cluster, then over clusters.

A `pooled` figure is a mean over samples, so a large cluster counts for more. Its interval is still over clusters.
"""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

from msgspec.structs import asdict

from trials.core.stats import intervals
from trials.core.stats.gates import Gate
from trials.core.stats.intervals import IntervalEstimate
from trials.core.stats.values import Contrast, Estimate, Observation, Rate, Verdict


def rate(
    observed: Sequence[Observation], *, cluster: str = "family", people: bool = False, pooled: bool = False
) -> Rate:
    """With `people`, it also gets an interval over its readers. `cluster` is what a reason calls one."""
    clusters = _pooled_values(_sample_means(observed)) if pooled else list(_cluster_means(observed).values())
    readers = _means(observed, lambda one: one.reader) if people else {}
    by_reader = intervals.rate(list(readers.values()), len(observed), "reader") if len(readers) > 1 else None
    estimate = intervals.rate(clusters, len({one.sample for one in observed}), cluster)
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
        by_reader = intervals.difference(list(own.values()), "reader")
    estimate = intervals.difference(by_cluster, cluster)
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
