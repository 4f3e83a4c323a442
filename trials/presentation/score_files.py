"""What runs and experiments both have: the tidy files, the table for a paper, and its charts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from trials.core.formats import jsontext
from trials.core.formats.terms import plain
from trials.core.reports.scores import tidy
from trials.core.reports.scores.overview import Overview, SettingFigures
from trials.core.reports.scores.sheet import TrialTable
from trials.core.reports.scores.tables import USAGE, arm_name, overview_tables, table_name
from trials.core.tasks.task import Task
from trials.errors import NotFoundError
from trials.presentation.charts import Chart, Curve, CurveChart
from trials.presentation.report_files import Section

SHEET_FILE = "scores.json"
CATEGORIES_FILE = "categories.csv"


class Scored(Protocol):
    """Each is None until the run or the experiment has finished, and its figures are computed."""

    @property
    def overview(self) -> Overview | None: ...

    def sheet(self) -> TrialTable | None: ...


def _trials_csv(view: Scored) -> Iterable[bytes] | None:
    return tidy.as_csv(tidy.trial_records(sheet)) if (sheet := view.sheet()) else None


def _summary_csv(view: Scored) -> Iterable[bytes] | None:
    return tidy.as_csv(tidy.summary_records(view.overview)) if view.overview else None


def _categories_csv(view: Scored) -> Iterable[bytes] | None:
    overview = view.overview
    return tidy.as_csv(tidy.category_records(overview)) if overview and overview.heading.of_task.group_metrics else None


def _scores_json(view: Scored) -> Iterable[bytes] | None:
    return [jsontext.encode(sheet), b"\n"] if (sheet := view.sheet()) else None


FILES: dict[str, Callable[[Scored], Iterable[bytes] | None]] = {
    "trials.csv": _trials_csv,
    "summary.csv": _summary_csv,
    CATEGORIES_FILE: _categories_csv,
    SHEET_FILE: _scores_json,
}


def require_offered(filename: str, task: Task[Any, Any]) -> None:
    if filename == CATEGORIES_FILE and not task.group_metrics:
        raise NotFoundError(f"Only a suite of conversations gives {filename}.")


def sections(overview: Overview) -> list[Section]:
    charts: dict[str, dict[str, Chart | None]] = {}
    caps = [cap for cap in overview.caps if cap]
    for metric in overview.headlines if len(caps) > 1 else ():
        by_cap = _chart(overview, metric, "the word cap", "Word cap", lambda one: one.setting.word_cap, caps)
        charts[table_name(metric)] = {f"{metric}-by-cap".replace("_", "-"): by_cap}
    for metric in list(overview.headlines)[:1]:
        charts[USAGE] = {
            f"{metric}-by-tokens": _chart(
                overview, metric, "tokens", "Tokens for a trial", lambda one: one.usage.tokens
            ),
            f"{metric}-by-cost": _chart(overview, metric, "cost", "Cost of a trial", lambda one: one.usage.cost),
        }
    return [
        Section(name, table, {key: chart for key, chart in charts.get(name, {}).items() if chart})
        for name, table in overview_tables(overview).items()
    ]


def _chart(
    overview: Overview,
    metric: str,
    against: str,
    axis: str,
    place_of: Callable[[SettingFigures], float | None],
    steps: Sequence[int] = (),
) -> CurveChart | None:
    """A panel for each model, and a curve for each arm. None if no point has a place on this axis."""
    panels: dict[str, list[Curve]] = {}
    for (model, _), series in overview.by_model_and_arm().items():
        points = [(x, one.rates[metric]) for one in series if (x := place_of(one)) and metric in one.rates]
        if points:
            dashed = not all(one.note.ranked for one in series)
            panels.setdefault(model, []).append(Curve(arm_name(series[0]), dashed, points))
    if not panels:
        return None
    heading = overview.heading
    note = f"Bars are 95% intervals over {heading.of_task.words.clusters}."
    if not steps and len(overview.caps) > 1:
        note += " A line joins one arm's caps."
    if any(curve.dashed for curves in panels.values() for curve in curves):
        note += " A dashed line is an arm that takes no rank."
    if lacking := [model for model in overview.models if model not in panels]:
        note += f" Left out, with no figure for {against}: {', '.join(lacking)}."
    drawn = {curve.name for curves in panels.values() for curve in curves}
    if lacking := list(dict.fromkeys(name for one in overview.settings if (name := arm_name(one)) not in drawn)):
        note += f" Arms with no figure for {against}: {', '.join(map(plain, lacking))}."
    title = f"{overview.headlines[metric]} against {against}"
    chart = CurveChart(title, f"{axis} (log scale)", panels, [note, heading.source], steps)
    chart.limits = heading.limits
    return chart
