"""A comparison as tables."""

from collections.abc import Iterator
from typing import NamedTuple

from trials.core.formats.tables import Cell, Decimals, Percent, Points, Table, Term, difference, plain
from trials.core.memory.built_in import named
from trials.core.reports.comparison import Comparison, Difference
from trials.core.reports.tables import (
    COUNT_COLUMNS,
    EXPLORATORY,
    HOLM_P,
    RATE_COLUMNS,
    shown_as,
    spread,
    with_mean_explained,
)
from trials.core.stats.values import Estimate
from trials.core.tasks.metrics import Metric


class Panel(NamedTuple):
    # Its first four columns say whose estimate each row has: the run, the model, the arm and the cap.
    table: Table
    # One for each row.
    estimates: list[Estimate]
    of_differences: bool

    @property
    def in_common(self) -> dict[str, str]:
        """The run, the model and the cap by column, where every row has the same."""
        first, *others = self.table.text_rows
        same = (index for index in (0, 1, 3) if all(row[index] == first[index] for row in others))
        return {self.table.columns[index]: first[index] for index in same}

    @property
    def said_once(self) -> str:
        return " ".join(f"{column}: {value}." for column, value in self.in_common.items())

    def labels(self) -> Iterator[tuple[str, str]]:
        """For a chart: each row's arm, and whatever else sets it apanel."""
        table = self.table.without(list(self.in_common))
        heads = self.table.columns[:4]
        for row in table.text_rows:
            own = {column: cell for column, cell in zip(table.columns, row, strict=True) if column in heads}
            yield own.pop(heads[2]), ", ".join(map(plain, reversed(own.values())))


def comparison_panels(found: Comparison, noun: str = "Run") -> dict[str, Panel]:
    """By the name of each one's file. `noun` is what the things compared are called."""
    metrics = found.heading.metrics
    panels = {}
    for metric in (metric for metric in metrics if metric.ranks):
        suffix = "" if metric.name == metrics.success else f"-{metric.name}".replace("_", "-")
        panels[f"rates{suffix}"] = _rates(found, metric, noun)
        panels[f"differences{suffix}"] = _differences(found, metric, noun)
    return {name: panel for name, panel in panels.items() if panel.estimates}


def basis(found: Comparison) -> str:
    words = found.heading.words
    shared = f"Each {words.sample} that all of them scored counts, which makes {found.shared_samples:,}."
    return f"{EXPLORATORY} {shared} Intervals are over {words.clusters} alone."


def regression_line(compared: Difference) -> str:
    model, arm, cap = compared.second.setting
    at_cap = f" at {cap:,} words" if cap else ""
    p_holm = Decimals(compared.tested.p_holm or 0)
    points = str(Points(compared.tested.contrast.estimate or 0)).lstrip("+")
    return f"{compared.metric} fell by {points} points under {arm}{at_cap}, read by {model} (Holm p {p_holm})."


def _rates(found: Comparison, metric: Metric, noun: str) -> Panel:
    rows: list[list[Cell]] = []
    shown: list[Estimate] = []
    for name, results in found.results.items():
        for cap, (arm, *_) in results.distinct():
            if rate := arm.rates.get(metric.name):
                heads = [name, arm.setting.model, arm.name, str(cap or "any")]
                rows.append([*heads, rate.successes, rate.trials, *spread(rate, Percent)[:3], rate.reason])
                shown.append(rate)
    columns = [*_head_columns(found, noun), *RATE_COLUMNS, "Note"]
    table = Table(metric.title, columns, rows, basis(found))
    table = table.without(COUNT_COLUMNS) if metric.is_fraction else with_mean_explained(table, found.heading)
    return Panel(table, shown, of_differences=False)


def _differences(found: Comparison, metric: Metric, noun: str) -> Panel:
    labels = {arm.setting.arm: arm.note.label for side in found.results.values() for arm in side.arms if arm.note.label}
    rows: list[list[Cell]] = []
    shown: list[Estimate] = []
    for compared in (one for one in found.differences if one.metric == metric.name):
        contrast, p_holm = compared.tested
        heads = _heads(compared)
        arms = dict.fromkeys((compared.first.setting.arm, compared.second.setting.arm))
        warnings = "".join(f" ({labels[arm]})" for arm in arms if arm in labels)
        heads[2] = Term(heads[2] + warnings, difference(*map(named, arms)).plain + warnings)
        estimates = [contrast.clusters, *spread(contrast, Points)[:3], shown_as(Decimals, p_holm)]
        rows.append([*heads, *estimates, contrast.reason])
        shown.append(contrast)
    clusters = found.heading.words.clusters.capitalize()
    columns = [*_head_columns(found, noun), clusters, "Points", "95% low", "95% high", HOLM_P, "Note"]
    note = f"{basis(found)} Holm's correction is over every table of differences. With no interval, p is a sign test's."
    return Panel(
        Table(f"{metric.title}: paired differences, in points", columns, rows, note), shown, of_differences=True
    )


def _head_columns(found: Comparison, noun: str) -> list[str]:
    return [noun, "Model", found.heading.words.condition.capitalize(), "Cap"]


def _heads(compared: Difference) -> list[str]:
    """Each is such as "512 less 2048", or is given once if the two sides agree."""
    first, second = ((side.name, *side.setting) for side in (compared.first, compared.second))
    values = (dict.fromkeys(str(value or "any") for value in both) for both in zip(first, second, strict=True))
    return [difference(*sides) for sides in values]
