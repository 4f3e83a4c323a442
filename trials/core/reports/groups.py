"""Figures for each group of a task's samples, such as each category, and their tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from trials.core.formats.tables import Cell, Table
from trials.core.stats.values import Observed, Rate
from trials.core.tasks.task import Group, Task


class CategoryEstimate(Struct, kw_only=True):
    category: str
    without_disputed: bool
    metric: str
    # How many of the group's samples have this metric.
    samples: int
    rate: Rate
    note: str = ""


def figures_by_group(
    task: Task[Any, Any], groups: Sequence[Group], observed: Mapping[str, Observed]
) -> list[CategoryEstimate]:
    """`observed` is one condition's, by metric."""
    from trials.core.stats import estimates  # SciPy stays out of start-up.

    figures = []
    for group in groups:
        members = set(group.samples)
        for metric, observations in observed.items():
            if own := [one for one in observations if one.sample in members]:
                figures.append(
                    CategoryEstimate(
                        category=group.name,
                        without_disputed=group.without_disputed,
                        metric=metric,
                        samples=len({one.sample for one in own}),
                        rate=estimates.rate(own, cluster=task.words.cluster, pooled=task.pooled),
                        note=group.note,
                    )
                )
    return figures


def group_tables(
    task: Task[Any, Any], columns: Sequence[str], rows: Sequence[tuple[Sequence[Cell], Sequence[CategoryEstimate]]]
) -> dict[str, Table]:
    """A table for each metric, by the name of its file. Each row has its cells under `columns`, and its figures."""
    words = task.words
    note = (
        f"In percent, as a mean over {words.sample}s, with 95% intervals over {words.clusters}. "
        f"Beside each heading is its number of {words.sample}s."
    )
    tables: dict[str, Table] = {}
    for without_disputed in (False, True):
        for metric, title in task.group_metrics.items():
            chosen = [_by_category(figures, metric, without_disputed) for _, figures in rows]
            sizes = {name: one.samples for figures in chosen for name, one in figures.items()}
            cells = [[*heads, *_cells(figures, sizes)] for (heads, _), figures in zip(rows, chosen, strict=True)]
            headings = [*columns, *(f"{name} ({size:,})" for name, size in sizes.items())]
            title += " by category" + ", without the disputed answers" * without_disputed
            own_notes = dict.fromkeys(one.note for figures in chosen for one in figures.values() if one.note)
            table = Table(title, headings, cells, " ".join([note, *own_notes]))
            with_them = tables.get(group_table_name(metric))
            if sizes and not (with_them and with_them.columns == headings):  # Then no case of it is disputed.
                tables[group_table_name(metric, without_disputed)] = table
    return tables


def group_table_name(metric: str, without_disputed: bool = False) -> str:
    return f"categories-{metric}{'-undisputed' * without_disputed}".replace("_", "-")


def with_interval(rate: Rate | None) -> str | None:
    if rate is None or rate.estimate is None:
        return None
    ends = "\u2013".join(f"{100 * end:.0f}" for end in rate.interval or ())
    return f"{100 * rate.estimate:.1f}" + (f" ({ends})" if ends else "")


def as_record(figures: CategoryEstimate) -> dict[str, Any]:
    """A row of a tidy file."""
    low, high = figures.rate.interval or (None, None)
    return {
        "category": figures.category,
        "without_disputed": figures.without_disputed,
        "metric": figures.metric,
        "cases": figures.samples,
        "estimate": figures.rate.estimate,
        "low": low,
        "high": high,
        "clusters": figures.rate.clusters,
    }


def _by_category(
    figures: Iterable[CategoryEstimate], metric: str, without_disputed: bool
) -> dict[str, CategoryEstimate]:
    return {one.category: one for one in figures if one.metric == metric and one.without_disputed == without_disputed}


def _cells(figures: Mapping[str, CategoryEstimate], categories: Iterable[str]) -> list[Cell]:
    return [with_interval(figures[name].rate) if name in figures else "unknown" for name in categories]
