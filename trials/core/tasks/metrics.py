"""A task's metrics. Every column, rate, rank and gate in a report comes from this one table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trials.core.runs.trace import Grade


class Metric(NamedTuple):
    """A value from 0 to 1 for each trial, whose mean is reported with an interval."""

    name: str
    # The plain name. A plural or a mass noun, so that it reads well both in a sentence and over a column.
    title: str
    # Computes it from a trial's grade, and returns None where it does not apply. Unset if a grade cannot show it.
    value: Callable[[Grade], float | None] | None = None
    # Arms are ranked by it, and `compare` tests it for regressions.
    ranks: bool = False
    # Its table is in the body of a report, and not in the appendix.
    leads: bool = False
    # Printed under its table.
    note: str = ""
    # What guessing earns.
    chance: float | None = None
    # One trial can score between 0 and 1, so there is no count of successes.
    is_fraction: bool = False
    # Lower is better.
    is_error: bool = False
    # It is also estimated for each category of samples.
    by_category: bool = False
    # Set for a metric of pairs: a pair scores 1 if both its samples score 1 on the metric named here.
    both_score: str = ""
    # Set for a metric that counts every source that a memory names: the metric that counts only those within the cap.
    claim_on: str = ""


class Causes(NamedTuple):
    """How a task explains its failures."""

    # Plain names, in the order in which a report lists them.
    titles: Mapping[str, str]
    # Takes a grade and its trace's `absence`. Returns a cause for each part of the answer that failed.
    of: Callable[[Grade, str], Sequence[str]]
    # What one such part is called, and how many a trial has.
    unit: str = "answer"
    per_trial: int = 1


def cause_of_failure(grade: Grade, absence: str) -> list[str]:
    """The default for `Causes.of`, which needs no knowledge of the task."""
    if grade.success or (grade.draft_grade == "ungraded" and not absence):
        return []
    return [absence or ("format" if grade.draft_grade == "malformed" else "wrong")]


COMMON_CAUSES = Causes(
    {
        "wrong": "Wrong answer",
        "format": "Malformed answer",
        "withheld": "Withheld",
        "refused": "Refused",
        "error": "Call failed",
    },
    cause_of_failure,
)
SUCCESS = Metric("success", "Successes", lambda grade: int(grade.success), ranks=True, leads=True)


@dataclass(frozen=True)
class Metrics:
    table: Sequence[Metric]
    # The name of the metric that says whether a trial succeeded.
    success: str = SUCCESS.name
    causes: Causes = COMMON_CAUSES
    # Every sample has equal weight in a mean. Otherwise every cluster has, whatever its size.
    pooled: bool = False

    def __iter__(self) -> Iterator[Metric]:
        return iter(self.table)

    def __getitem__(self, name: str) -> Metric:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in self.table}

    @property
    def lead(self) -> str:
        """The first metric besides success that leads a report, if there is one."""
        return next((metric.name for metric in self.table if metric.leads and metric.name != self.success), "")

    @property
    def has_categories(self) -> bool:
        return any(metric.by_category for metric in self.table)

    def scores(self, grade: Grade) -> dict[str, float | None]:
        """A trial's columns in the table of trials."""
        return {metric.name: metric.value(grade) for metric in self.table if metric.value}
