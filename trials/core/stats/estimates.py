"""Rates, contrasts and gates' verdicts. Trials are averaged within a history, then a family, then over families."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

from trials.core.stats import intervals
from trials.core.stats.gates import Gate
from trials.core.stats.intervals import Estimate

Verdict = Literal["MET", "NOT_MET", "INCONCLUSIVE", "NOT_TESTED"]


class Observation(NamedTuple):
    family: str
    history: str
    reader: str
    value: float


def rate(observed: Sequence[Observation], *, people: bool = False) -> dict[str, Any]:
    """With `people`, it also gets an interval over its readers."""
    families, histories = _family_means(observed), len({one.history for one in observed})
    readers = _means(observed, lambda one: one.reader) if people else {}
    by_reader = intervals.rate(list(readers.values()), len(observed), "reader") if len(readers) > 1 else None
    counts = {"successes": round(sum(one.value for one in observed)), "trials": len(observed)}
    return counts | _fields(intervals.rate(list(families.values()), histories), len(families), by_reader)


def contrast(one: Sequence[Observation], other: Sequence[Observation], *, people: bool = False) -> dict[str, Any]:
    """`one` less `other`, over the families that have both."""
    by_family = _differences(_family_means(one), _family_means(other))
    by_reader = None
    if people and len({observed.reader for observed in (*one, *other)}) > 1:
        own = _differences(*(_means(side, lambda observed: observed.reader) for side in (one, other)))
        by_reader = intervals.difference(own, "reader")
    estimate = intervals.difference(by_family)
    return _fields(estimate, len(by_family), by_reader) | {"p": estimate.p}


def verdict(gate: Gate, figure: dict[str, Any]) -> Verdict:
    """`figure` is the gate's rate or contrast."""
    if figure["interval"] is None:
        return "INCONCLUSIVE"
    sign, margin = 1 if gate.below is None else -1, gate.margin

    def leads(interval: Iterable[float] | None) -> list[float]:
        return [sign * (end - margin) for end in interval or ()]

    if min(leads(figure["interval"]) + leads(figure["reader_interval"])) > 0:
        return "MET"
    return "NOT_MET" if max(leads(figure["interval"])) < 0 else "INCONCLUSIVE"


def _fields(estimate: Estimate, families: int, by_reader: Estimate | None) -> dict[str, Any]:
    return {
        "estimate": estimate.value,
        "interval": estimate.interval,
        "families": families,
        "reason": estimate.reason,
        "reader_interval": by_reader and by_reader.interval,
        "reader_reason": by_reader and by_reader.reason,
    }


def _means(observed: Iterable[Observation], group: Callable[[Observation], Any]) -> dict[Any, float]:
    values: dict[Any, list[float]] = {}
    for one in observed:
        values.setdefault(group(one), []).append(one.value)
    return {name: fmean(found) for name, found in values.items()}


def _family_means(observed: Iterable[Observation]) -> dict[str, float]:
    histories = _means(observed, lambda one: one[:2])
    means = (Observation(family, history, "", mean) for (family, history), mean in histories.items())
    return _means(means, lambda one: one.family)


def _differences(one: dict[str, float], other: dict[str, float]) -> list[float]:
    return [mean - other[name] for name, mean in one.items() if name in other]
