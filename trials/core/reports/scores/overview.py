"""The figures of each model, arm and cap."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from msgspec import Struct

from trials.core.reports.groups import CategoryEstimate, figures_by_group
from trials.core.reports.scores.sheet import ArmNote, Heading, Row, TrialTable
from trials.core.stats.values import Observed, Rate


class Setting(NamedTuple):
    model: str
    arm: str
    # None in a task that has no cap.
    word_cap: int | None


class Usage(Struct, kw_only=True):
    """Means for a trial, over those for which each is known. A cost is known only if it is for every trial."""

    trials: int
    errors: int
    packet_words: float
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None
    total_cost: float | None
    median_seconds: float | None
    source_turns: float | None = None
    priced: bool = False

    @property
    def tokens(self) -> float | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


class SettingFigures(Struct, kw_only=True):
    setting: Setting
    note: ArmNote
    rates: dict[str, Rate]
    # By headline metric: its best and its worst rank among the arms of that model and cap.
    ranks: dict[str, tuple[int, int]]
    usage: Usage
    groups: list[CategoryEstimate] = []


class Overview(Struct):
    heading: Heading
    # An arm that ignores the cap is here at every cap, since its rank can differ.
    settings: list[SettingFigures]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(one.setting.model for one in self.settings))

    @property
    def caps(self) -> list[int | None]:
        return list(dict.fromkeys(one.setting.word_cap for one in self.settings))

    @property
    def headlines(self) -> dict[str, str]:
        """Those of the task that these trials can show."""
        titles = self.heading.of_task.headlines.items()
        return {name: title for name, title in titles if any(name in one.rates for one in self.settings)}

    def by_model_and_arm(self) -> dict[tuple[str, str], list[SettingFigures]]:
        """From the smallest cap up."""
        series: dict[tuple[str, str], list[SettingFigures]] = {}
        for one in self.settings:
            series.setdefault((one.setting.model, one.setting.arm), []).append(one)
        return series

    def distinct(self) -> list[tuple[int | None, list[SettingFigures]]]:
        """Each set of trials once: its cap, or None if it stands for several, and the settings that rest on it."""
        found: list[tuple[int | None, list[SettingFigures]]] = []
        for series in self.by_model_and_arm().values():
            if series[0].note.ignores_the_cap and len(series) > 1:
                found.append((None, series))
            else:
                found += [(one.setting.word_cap, [one]) for one in series]
        return found


def rows_by_setting(sheet: TrialTable) -> dict[Setting, list[Row]]:
    """Model by model, then cap by cap, then arm by arm. A row that stands for every cap is under each."""
    caps: Sequence[int | None] = sorted({row.word_cap for row in sheet.rows if row.word_cap})
    caps = caps or [None]
    models = dict.fromkeys(row.model for row in sheet.rows)
    rows = {Setting(model, arm, cap): list[Row]() for model in models for cap in caps for arm in sheet.arms}
    for row in sheet.rows:
        for cap in [row.word_cap] if row.word_cap else caps:
            rows[Setting(row.model, row.arm, cap)].append(row)
    return {setting: found for setting, found in rows.items() if found}


def overview_of(sheet: TrialTable) -> Overview:
    from trials.core.stats import estimates, significance  # SciPy stays out of start-up.

    task = sheet.heading.of_task
    metrics = [*(sheet.rows[0].scores if sheet.rows else ()), *(joint.name for joint in task.joint_metrics)]
    settings = []
    # By model, cap and headline metric, and then by arm.
    to_rank: dict[tuple[str, int | None, str], dict[str, Observed]] = {}
    for setting, rows in rows_by_setting(sheet).items():
        note = sheet.arms[setting.arm]
        rates = {}
        for metric in metrics:
            if observed := sheet.observe(rows, metric):
                rates[metric] = estimates.rate(observed, cluster=task.words.cluster, pooled=task.pooled)
                if note.ranked and metric in task.headlines:
                    to_rank.setdefault((setting.model, setting.word_cap, metric), {})[setting.arm] = observed
        groups = figures_by_group(task, sheet.groups, {name: sheet.observe(rows, name) for name in task.group_metrics})
        usage = _usage(rows)
        settings.append(SettingFigures(setting=setting, note=note, rates=rates, ranks={}, usage=usage, groups=groups))
    ranks_of = {one.setting: one.ranks for one in settings}
    for (model, cap, metric), arms in to_rank.items():
        for arm, ranks in significance.rank_ranges(arms, pooled=task.pooled).items():
            ranks_of[Setting(model, arm, cap)][metric] = ranks
    return Overview(sheet.heading, settings)


def _usage(rows: Sequence[Row]) -> Usage:
    def known(name: str) -> list[float]:
        return [value for row in rows if (value := getattr(row, name)) is not None]

    def mean(name: str) -> float | None:
        return fmean(values) if (values := known(name)) else None

    costs = known("cost")
    return Usage(
        trials=len(rows),
        errors=sum(row.disposition == "error" for row in rows),
        packet_words=fmean(row.packet_words for row in rows),
        input_tokens=mean("input_tokens"),
        output_tokens=mean("output_tokens"),
        cost=fmean(costs) if len(costs) == len(rows) else None,
        total_cost=sum(costs) if len(costs) == len(rows) else None,
        priced=any(row.priced for row in rows),
        median_seconds=median(seconds) if (seconds := known("seconds")) else None,
        source_turns=mean("source_turns"),
    )
