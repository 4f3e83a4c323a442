"""The one list of a report's sections and charts, for a study, a run and an experiment.

A report says what was found, how the arms rank, why answers failed, what it cost and what limits the claim. The rest
is an appendix. A table with no rows is left out, and so is a section with nothing to say.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.tables import Cell, Table, counted, in_a_sentence, plain, readable_time
from trials.core.memory.built_in import SAME_AT_EVERY_CAP, named
from trials.core.memory.search import AGENT
from trials.core.reports.calls import call_tables, remarks
from trials.core.reports.comparison import Comparison, basis, comparison_panels, flip_lines
from trials.core.reports.estimates import ArmContrast, ArmEstimates, ArmResult, Results
from trials.core.reports.findings import (
    Judged,
    arms_of,
    findings,
    name_of_run,
    title_of_report,
    verdict_count,
    verdict_of,
    verdicts_in,
)
from trials.core.reports.shortfalls import advice, shortfall_tables
from trials.core.reports.study.estimates import StudyArm, StudyEstimates, study_tables
from trials.core.reports.table import Heading
from trials.core.reports.tables import (
    EXPLORATORY,
    amendment_table,
    best_first,
    category_table_name,
    category_tables,
    causes_in,
    contrast_table,
    failure_table,
    gate_table,
    memory_table,
    other_rates_table,
    paper_table,
    ranked_table,
    usage_table,
)
from trials.core.runs.pipeline import Ingestion
from trials.core.tasks.registry import TASKS, task_of
from trials.core.tasks.task import LEVEL, Metric
from trials.models import Study, User
from trials.presentation.charts import Bar, BarChart, BarGroup, Chart, Curve, CurveChart, ForestChart, ForestRow
from trials.presentation.plain_words import with_plain_names
from trials.services.runs import run_queries
from trials.services.runs.viewing import ExperimentView, RunView
from trials.services.studies.study_queries import readers_of

Charts = dict[str, Chart]
_AS_RUN = "These are the trials as they were run, before any exclusion or correction."


class Exhibit(NamedTuple):
    """A table, with any charts of its numbers."""

    # The name of its files, and its anchor on the page.
    name: str
    table: Table
    charts: Mapping[str, Chart] = {}
    # A table of text, such as the amendments, gets no CSV or LaTeX file.
    is_text: bool = False
    # The page folds a long table away when its charts say the same.
    is_folded: bool = False


class Section(NamedTuple):
    name: str
    title: str
    paragraphs: Sequence[str] = ()
    verdicts: Sequence[Judged] = ()
    exhibits: Sequence[Exhibit] = ()
    warnings: Sequence[str] = ()
    # Warnings that hold for only some of the runs.
    warnings_of_parts: Sequence[str] = ()
    bullets: Sequence[str] = ()


@dataclass
class Report:
    title: str
    heading: Heading
    sections: Sequence[Section]
    appendix: Sequence[Exhibit] = ()
    # A study's research question.
    question: str = ""

    def __post_init__(self) -> None:
        shown = (section._replace(exhibits=_with_rows(section.exhibits)) for section in self.sections)
        self.sections = [section for section in shown if any(section[2:])]
        self.appendix = _with_rows(self.appendix)
        for exhibit in self.exhibits:
            for chart in exhibit.charts.values():
                chart.limits = self.heading.limits

    @property
    def exhibits(self) -> list[Exhibit]:
        return [*(exhibit for section in self.sections for exhibit in section.exhibits), *self.appendix]


def _with_rows(exhibits: Iterable[Exhibit]) -> list[Exhibit]:
    return [exhibit for exhibit in exhibits if exhibit.table.rows]


def report_of(results: Results, view: ExperimentView | None = None) -> Report:
    """Build the report. `view` is the run or the experiment, and is None for a study of people or for `retrieval`."""
    first = results.parts[0].estimates
    is_one_study = len(results.parts) == 1 and isinstance(first, StudyEstimates)
    of_study = study_tables(first, {arm.setting.arm: arm.name for arm in results.arms}) if is_one_study else {}
    study_exhibits = {name: Exhibit(name, table) for name, table in of_study.items()}

    lacked = [Exhibit(name, table) for name, table in shortfall_tables(results.shortfalls).items()]

    def take(name: str) -> list[Exhibit]:
        return [study_exhibits.pop(name)] if name in study_exhibits else []

    sections = [
        Section("findings", "What was found", findings(results)),
        _verdicts(results),
        _ranking(results, view),
        Section(
            "why",
            "Why answers failed",
            exhibits=[*_failures(results), *take("causes"), *lacked[:1]],
            bullets=_advice(results),
        ),
        _cost(results, view, take("time")),
        _limits(results.heading),
    ]
    appendix = [
        *lacked[1:],
        *_other_estimates(results),
        *study_exhibits.values(),
        *(_calls(view.first) if view and view.is_single else ()),
        Exhibit("amendments", amendment_table(results.parts), is_text=True),
        *(frozen_exhibits(view) if view else ()),
    ]
    return Report(title_of_report(results), results.heading, sections, appendix, first.question if is_one_study else "")


def report_of_study(person: User, study: Study, results: Results) -> Report:
    """Build a study's report. If the study holds a run's answers, that is the run's report, once it is computed."""
    if run := readers_of(study).run:
        view = ExperimentView(run_queries.as_experiment(run), person)
        if view.results:
            return report_of(view.results, view)
    return report_of(results)


def _verdicts(results: Results) -> Section:
    judged = verdicts_in(results)
    if len(results.parts) == 1 or not judged:
        return Section("verdicts", "Verdicts", verdicts=judged)
    return Section("verdicts", "Verdicts", [verdict_count(judged), 'The appendix has each one, under "Gates".'])


def _ranking(results: Results, view: ExperimentView | None) -> Section:
    remarked: list[str] = []
    if view and view.is_single and (run := view.first).summary:
        remarked += remarks(run.frozen, run.summary, run.conditions, results.parts[0].estimates)
    exhibits = [_ranked(results, metric, with_chart=not index) for index, metric in enumerate(results.leading_metrics)]
    exhibits[1:1] = _by_level(results)
    exhibits[1:1] = [Exhibit("gains", view.gains)] if view and view.gains else []
    conditions = f"{results.heading.words.condition}s"
    title = f"How the {conditions} rank" if len(results.parts[0].arms) > 1 else "The score"
    return Section("ranking", title, remarked, exhibits=exhibits)


def _ranked(results: Results, metric: Metric, *, with_chart: bool) -> Exhibit:
    if len(results.parts) > 1:
        name = f"ranks-{metric.name}".replace("_", "-")
        table = paper_table(results, metric, sort=True)
    else:
        name = "rates" if metric.name == results.heading.metrics.success else f"rates-{metric.name}".replace("_", "-")
        table = ranked_table(results, metric)
    is_worth_a_chart = with_chart or len(results.caps) > 1
    return Exhibit(name, table, ranking_charts(results, metric, name) if is_worth_a_chart else {})


def _by_level(results: Results) -> list[Exhibit]:
    """Return the headline by level, if the samples have levels."""
    heading = results.heading
    metric = heading.metrics[heading.metrics.success]
    name = category_table_name(metric.name)
    table = category_tables(results).get(name) if heading.words.category == LEVEL else None
    if table is None:
        return []
    found = {one.category for arm in results.arms for one in arm.categories}
    levels = [level for level in TASKS[heading.task].levels if level in found]
    steps = {level: 10**index for index, level in enumerate(levels)}  # These are evenly spaced on the chart's log axis.
    panels: dict[str, list[Curve]] = {}
    for arm in results.arms:
        points = [(steps[one.category], one.rate) for one in arm.categories if one.metric == metric.name]
        panel = name_of_run(arm.setting.model, arm.setting.word_cap)
        panels.setdefault(panel, []).append(Curve(arm.name, not arm.note.ranked, points))
    captions = [f"Bars are 95% intervals over {heading.words.clusters}.", heading.source]
    chart = CurveChart(table.title, "Level", panels, captions, list(steps.values()), levels)
    return [Exhibit(name, table, {f"{metric.name}-by-level": chart})]


def _advice(results: Results) -> list[str]:
    """Advise on each memory that someone could improve, at its largest cap."""
    largest = {one.arm: one for one in results.shortfalls if one.arm not in SAME_AT_EVERY_CAP}
    return list(filter(None, map(advice, largest.values())))


def _failures(results: Results) -> list[Exhibit]:
    if not causes_in(results):
        return []
    return [Exhibit("failures", failure_table(results), failure_charts(results), is_folded=len(results.parts) > 1)]


def _cost(results: Results, view: ExperimentView | None, time_on_task: Sequence[Exhibit]) -> Section:
    exhibits = list(time_on_task)
    if view:
        charts = cost_charts(results)
        exhibits.append(
            Exhibit("usage", usage_table(results), charts, is_folded=bool(charts) and len(results.parts) > 1)
        )
    # An experiment's models share their packets, so the first model's runs have every memory at every cap.
    parts = [part for part in results.parts if part.model == results.models[0]]
    memories = [
        replace(memory, memory=name_of_run(memory.memory, part.word_cap if len(parts) > 1 else None))
        for part in parts
        for memory in part.memories
    ]
    exhibits.append(Exhibit("memories", memory_table(memories)))
    spent = [f"Spent: {view.spent}. That includes the warm-up calls."] if view and view.spent else []
    return Section("cost", "What it cost", spent, exhibits=exhibits)


def _limits(heading: Heading) -> Section:
    limits = [limit for limit in heading.limits if limit not in heading.warnings]
    return Section(
        "limits",
        "What limits the claim",
        warnings=heading.warnings,
        warnings_of_parts=heading.warnings_of_parts,
        bullets=limits,
    )


def _other_estimates(results: Results) -> Iterator[Exhibit]:
    ranked = [metric for metric in results.ranking_metrics if metric not in results.leading_metrics]
    yield from (_ranked(results, metric, with_chart=False) for metric in ranked)
    by_level = [exhibit.name for exhibit in _by_level(results)]
    yield from (Exhibit(name, table) for name, table in category_tables(results).items() if name not in by_level)
    if len(results.parts) > 1:
        yield Exhibit("gates", gate_table(results))
        return  # Each run's own report has the rest.
    estimates = results.parts[0].estimates
    metrics = results.heading.metrics
    yield Exhibit("gates", gate_table(results), gate_charts(results))
    lead = getattr(estimates, "lead_metric", metrics.lead)
    for name, metric, contrasts in (
        ("contrasts", metrics.success, estimates.contrasts),
        ("lead-contrasts", lead, estimates.lead_contrasts),
    ):
        if contrasts:
            table = contrast_table(results, contrasts, metrics[metric])
            yield Exhibit(name, table, {name: contrast_chart(results, contrasts, table.title)})
    others = [metric for metric in results.metrics if metric not in (*ranked, *results.leading_metrics)]
    yield Exhibit("metrics", other_rates_table(results, others))


def _calls(view: RunView) -> Iterator[Exhibit]:
    assert view.summary is not None
    ingestions = jsontext.convert(view.run.ingestion or [], list[Ingestion])
    is_amended = any(note.history for note in view.amendments)
    for name, table in call_tables(view.summary, view.conditions, task_of(view.frozen).words, ingestions).items():
        yield Exhibit(name, table._replace(note=f"{table.note} {_AS_RUN}".strip()) if is_amended else table)


def frozen_exhibits(view: ExperimentView) -> list[Exhibit]:
    """Return the tables of what was frozen and of earlier runs, which a run has before it has results."""
    facts: list[list[Cell]] = [[name, value] for name, value in view.facts.items()]
    earlier: list[list[Cell]] = [
        [readable_time(run.created_at), run.id, run.status, run.what_differed] for run in view.earlier_runs
    ]
    title = f"Earlier runs on this {view.first.frozen.protocol.dataset_key}"
    return _with_rows(
        [
            Exhibit("frozen", Table("What was frozen", ["Item", "Value"], facts), is_text=True),
            Exhibit("earlier-runs", Table(title, ["When", "Run", "Status", "What differed"], earlier), is_text=True),
        ]
    )


def report_of_comparison(found: Comparison, noun: str = "Run") -> Report:
    """Build the report of `compare`. `noun` heads the column that names what is compared."""
    heading = found.heading
    exhibits = []
    for name, panel in comparison_panels(found, noun).items():
        rows = [ForestRow(*labels, estimate) for labels, estimate in zip(panel.labels(), panel.estimates, strict=True)]
        captions = [panel.said_once, basis(found), heading.source]
        chart = ForestChart(panel.table.title, rows, "", captions, panel.of_differences, heading.words.clusters)
        exhibits.append(Exhibit(name, panel.table, {name: chart}))
    sections = [
        Section("left-out", "Left out", bullets=found.left_out),
        Section("ranking", "Rates and paired differences", exhibits=exhibits),
        Section("flips", "What flipped", list(flip_lines(found))),
        _limits(heading),
    ]
    # A table that is published alone must also say what was left out.
    cautioned = replace(heading, warnings=[*found.left_out, *heading.warnings])
    return Report(f"Comparison of {', '.join(found.results)}", cautioned, sections)


def ranking_charts(results: Results, metric: Metric, name: str) -> Charts:
    """Chart each arm's interval or, for an experiment with several caps, each arm's score against the cap."""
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
    """Chart the failures by cause. An experiment's runs are added together."""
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
    """Chart score against tokens and against cost. A single run gets one of the two, and a single arm neither."""
    if len(results.distinct()) < 2 or not results.leading_metrics:
        return {}
    metric = results.leading_metrics[0]

    def usage(name: str) -> Callable[[ArmResult], float | None]:
        return lambda arm: getattr(arm.estimates.usage, name)

    charts = {
        f"{metric.name}-by-tokens": _curves(results, metric, "tokens", "Tokens for a trial", usage("tokens")),
        f"{metric.name}-by-cost": _curves(results, metric, "cost", "Cost of a trial", usage("cost")),
    }
    drawn = [(name, chart) for name, chart in charts.items() if chart]
    drawn = drawn if len(results.parts) > 1 else drawn[-1:]
    # A model that searches for itself may read far less than the cap.
    if any(arm.note.search == AGENT for arm in results.arms) and (
        by_words := _curves(results, metric, "words read", "Words read in a trial", usage("packet_words"))
    ):
        drawn.insert(0, (f"{metric.name}-by-words", by_words))
    return dict(drawn)


def gate_charts(results: Results) -> Charts:
    """Chart each gate's interval beside its margin, for one run or study."""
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
    """Draw a panel for each model and a curve for each arm. Return None if no point has a value on this axis."""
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
    names = list(dict.fromkeys(one.name for one in results.arms))
    if lacking := [name for name in names if name not in drawn]:
        note += f" Arms with no value for {against}: {', '.join(map(plain, lacking))}."
    title = f"{metric.title} against {against}"
    return CurveChart(title, f"{axis} (log scale)", panels, [note, heading.source], steps, names=names)
