"""The charts of a report."""

from collections.abc import Callable, Iterable, Sequence

from trials.core.formats.tables import counted, in_a_sentence, plain
from trials.core.memory.built_in import named
from trials.core.reports.estimates import ArmContrast, ArmEstimates, ArmResult, Results
from trials.core.reports.findings import arms_of, verdict_of
from trials.core.reports.study.estimates import StudyArm, StudyEstimates
from trials.core.reports.tables import EXPLORATORY, best_first, causes_in
from trials.core.tasks.task import Metric
from trials.presentation.charts import Bar, BarChart, BarGroup, Chart, Curve
from trials.presentation.charts.curves import CurveChart
from trials.presentation.charts.forest import ForestChart, ForestRow
from trials.presentation.plain_names import with_plain_names

Charts = dict[str, Chart]


def ranking_charts(results: Results, metric: Metric, name: str) -> Charts:
    """For one run or study, each arm's interval. For an experiment, each arm's score against the cap."""
    heading = results.heading
    if len(results.parts) > 1:
        caps = [cap for cap in results.caps if cap]
        if len(caps) > 1:
            chart = _curves(results, metric, "the word cap", "Word cap", lambda arm: arm.setting.word_cap, caps)
            return {f"{metric.name}-by-cap".replace("_", "-"): chart} if chart else {}
    estimates = results.parts[0].estimates
    has_oracle = (
        len(results.parts) == 1 and isinstance(estimates, StudyEstimates) and metric.name == heading.metrics.success
    )
    captions = [heading.source, EXPLORATORY]
    if has_oracle and estimates.baselines:
        best = max(estimates.baselines, key=lambda row: row.primary)
        captions.append(
            f"The best fixed habit is fully right on {best.primary} of {counted(best.histories, 'history')}."
        )
    rows = []
    for arm in best_first((arm for arm in results.arms if metric.name in arm.rates), metric):
        mark = arm.estimates.oracle.estimate if has_oracle and isinstance(arm.estimates, StudyArm) else metric.chance
        detail = ", ".join(filter(None, (arm.setting.model if len(results.parts) > 1 else "", arm.note.label)))
        rows.append(ForestRow(named(arm.setting.arm), detail, arm.rates[metric.name], mark))
    mark_name = "a perfect reader" if has_oracle else "chance" * bool(metric.chance)
    title = f"{metric.title} by {heading.words.condition}"
    return {name: ForestChart(title, rows, mark_name, captions, False, heading.words.clusters)}


def failure_charts(results: Results) -> Charts:
    """An experiment's runs are added together, and its table has them apart."""
    causes = results.heading.metrics.causes
    found = causes_in(results)
    by_arm: dict[str, list[ArmEstimates]] = {}
    for _, (arm, *_) in results.distinct():
        by_arm.setdefault(arm.setting.arm, []).append(arm.estimates)
    groups = []
    for name, own in by_arm.items():
        whole = causes.per_trial * sum(arm.trials for arm in own)
        bars = [Bar(sum((arm.failures or {}).get(cause, 0) for arm in own), whole) for cause in found]
        groups.append(BarGroup(name, own[0].label, bars))
    title = f"{causes.unit.capitalize()}s that failed, by cause" + ", over all runs" * (len(results.parts) > 1)
    series = [causes.titles[cause] for cause in found]
    return {"failures": BarChart(title, series, groups, [results.heading.source, EXPLORATORY])}


def cost_charts(results: Results) -> Charts:
    """Score against tokens and against cost. One point would show nothing that the table does not."""
    if len(results.distinct()) < 2 or not results.leading_metrics:
        return {}
    metric = results.leading_metrics[0]

    def usage(name: str) -> Callable[[ArmResult], float | None]:
        return lambda arm: getattr(arm.estimates.usage, name)

    charts = {
        f"{metric.name}-by-tokens": _curves(results, metric, "tokens", "Tokens for a trial", usage("tokens")),
        f"{metric.name}-by-cost": _curves(results, metric, "cost", "Cost of a trial", usage("cost")),
    }
    return {name: chart for name, chart in charts.items() if chart}


def gate_charts(results: Results) -> Charts:
    """For one run or study: each gate's interval beside its margin."""
    (part,) = results.parts
    charts: Charts = {}
    for name, title, of_differences in (
        ("gated-contrasts", "Claimed differences against their margins, in points", True),
        ("gated-rates", "Claimed rates against their margins", False),
    ):
        if gates := [gate for gate in part.estimates.gates if bool(gate.versus) == of_differences]:
            rows = [ForestRow(gate.name, arms_of(gate), gate, gate.margin, verdict_of(gate)) for gate in gates]
            labelled = [gate for gate in gates if any(part.arms[arm].label for arm in gate.conditions)]
            captions = [
                results.heading.source,
                *(f"{gate.name}: {with_plain_names(gate.reason or '')}" for gate in labelled),
            ]
            charts[name] = ForestChart(title, rows, "margin", captions, of_differences, results.heading.words.clusters)
    return charts


def contrast_chart(results: Results, contrasts: Iterable[ArmContrast], title: str) -> Chart:
    names = {arm.setting.arm: arm.name for arm in results.arms}
    rows = [ForestRow(names[row.condition], f"minus {in_a_sentence(names[row.versus])}", row) for row in contrasts]
    heading = results.heading
    return ForestChart(f"{title}, in points", rows, "", [heading.source, EXPLORATORY], True, heading.words.clusters)


def _curves(
    results: Results,
    metric: Metric,
    against: str,
    axis: str,
    place_of: Callable[[ArmResult], float | None],
    steps: Sequence[int] = (),
) -> CurveChart | None:
    """A panel for each model, and a curve for each arm. None if no point has a place on this axis."""
    panels: dict[str, list[Curve]] = {}
    for (model, _), series in results.by_model_and_arm().items():
        points = [(x, one.rates[metric.name]) for one in series if (x := place_of(one)) and metric.name in one.rates]
        if points:
            dashed = not all(one.note.ranked for one in series)
            panels.setdefault(model, []).append(Curve(series[0].name, dashed, points))
    if not panels:
        return None
    heading = results.heading
    note = f"Bars are 95% intervals over {heading.words.clusters}."
    if not steps and len(results.caps) > 1:
        note += " A line joins one arm's caps."
    if any(curve.dashed for curves in panels.values() for curve in curves):
        note += " A dashed line is an arm that takes no rank."
    if lacking := [model for model in results.models if model not in panels]:
        note += f" Left out, with no value for {against}: {', '.join(lacking)}."
    drawn = {curve.name for curves in panels.values() for curve in curves}
    if lacking := list(dict.fromkeys(name for one in results.arms if (name := one.name) not in drawn)):
        note += f" Arms with no value for {against}: {', '.join(map(plain, lacking))}."
    title = f"{metric.title} against {against}"
    return CurveChart(title, f"{axis} (log scale)", panels, [note, heading.source], steps)
