"""Results as the tables that pages, files and the console share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from trials.core.formats.tables import (
    Cell,
    Decimals,
    Money,
    Percent,
    Points,
    Table,
    Term,
    as_text,
    counted,
    difference,
    in_a_sentence,
    plural,
    readable_time,
)
from trials.core.memory.built_in import named
from trials.core.memory.effort import MemoryStats
from trials.core.memory.search import without_search
from trials.core.reports.estimates import ArmContrast, ArmResult, CategoryEstimate, Gain, Part, Results
from trials.core.reports.findings import subject, verdict_of, verdicts_in
from trials.core.reports.table import Heading
from trials.core.stats.values import Estimate, Rate
from trials.core.tasks.task import Metric

EXPLORATORY = "Exploratory."
COUNT_COLUMNS = ("Count", "Out of")
RATE_COLUMNS = (*COUNT_COLUMNS, "Rate", "95% low", "95% high")
READER_COLUMNS = (Term("Readers low", "Low, over readers"), Term("Readers high", "High, over readers"))
HOLM_P = Term("Holm p", "Corrected p")
_SPREAD_COLUMNS = ("95% low", "95% high", *READER_COLUMNS)
_RANK_NOTE = "A range of ranks means that paired tests, with Holm's correction, cannot tell those places apart."
_UNRANKED_NOTE = "Uncapped arms, ceilings and arms with many errors or refusals take no rank."
_CLAIM_NOTE = "Claimed counts every source that a memory names, even beyond the cap, and takes no rank."


def ranked_table(results: Results, metric: Metric) -> Table:
    """Tabulate one run or study: a row for each arm, best first, with its counts and its interval."""
    words = results.heading.words
    claim = _claim_on(results, metric)
    rows: list[list[Cell]] = []
    for arm in best_first(results.arms, metric):
        rate = arm.rates.get(metric.name) or arm.estimates.outcomes.get(metric.name, arm.estimates)
        claimed = with_interval(arm.rates.get(claim))
        rows.append([arm.name, arm.note.search, rank_range(arm, metric.name), *rate_cells(rate), claimed, rate.reason])
    notes = [EXPLORATORY, metric.note, f"Intervals are over {words.clusters}, so repeats do not count as more of them."]
    columns = [words.condition.capitalize(), "Search", "Rank", *RATE_COLUMNS, "Claimed", "Note"]
    table = Table(f"{metric.title} by {words.condition}", columns, rows)
    if len(rows) > 1 and any(arm.ranks(metric.name) for arm in results.arms):
        notes += [_RANK_NOTE, _UNRANKED_NOTE * any(not arm.note.ranked for arm in results.arms)]
    else:
        table = table.without(["Rank"])
    table = table._replace(note=" ".join(filter(None, [*notes, _CLAIM_NOTE * bool(claim)]))).without_empty()
    return table.without(COUNT_COLUMNS) if metric.is_fraction else with_mean_explained(table, results.heading)


def best_first(arms: Iterable[ArmResult], metric: Metric) -> list[ArmResult]:
    """Sort arms by score, with those that take no rank last."""
    return sorted(arms, key=lambda arm: (not arm.note.ranked, -arm.score(metric.name)))


def paper_table(results: Results, metric: Metric, *, sort: bool = False) -> Table:
    """Tabulate for a paper or the console: a row for each model and arm, with a score and a rank for each cap."""
    words = results.heading.words
    claim = _claim_on(results, metric)
    columns = ["Model", words.condition.capitalize(), "Search"]
    for cap in results.caps:
        columns += [f"{cap:,} words" if cap else "Score", "Rank", *["Claimed"] * bool(claim)]

    def place(series: Sequence[ArmResult]) -> tuple[int, bool, float]:
        model = results.models.index(series[0].setting.model)
        return model, not series[0].note.ranked, -sum(arm.score(metric.name) for arm in series)

    every_series = list(results.by_model_and_arm().values())
    rows = []
    for series in sorted(every_series, key=place) if sort else every_series:
        model, name, _ = series[0].setting
        row: list[Cell] = [model, named(without_search(name), series[0].note.label), series[0].note.search]
        for arm in series:
            row += [with_interval(arm.rates.get(metric.name)), rank_range(arm, metric.name)]
            row += [with_interval(arm.rates.get(claim))] * bool(claim)
        rows.append(row)
    has_several_searches = any(without_search(arm.setting.arm) != arm.setting.arm for arm in results.arms)
    run = "model, cap and search" if has_several_searches else "model and cap"
    notes = [
        f"In percent, with 95% intervals over {words.clusters}.",
        f"A rank is among the {words.condition}s of one {run}. {_RANK_NOTE}",
        _UNRANKED_NOTE * any(not arm.note.ranked for arm in results.arms),
        _CLAIM_NOTE * bool(claim),
    ]
    table = Table(
        f"{metric.title}, with ranks" if metric.ranks else metric.title, columns, rows, " ".join(filter(None, notes))
    )
    has_searches = any(arm.note.search for arm in results.arms)
    return table.without(["Search"] * (not has_searches) + ["Rank"] * (not metric.ranks))


def _claim_on(results: Results, metric: Metric) -> str:
    return next((one.name for one in results.metrics if one.claim_on == metric.name), "")


def rank_range(arm: ArmResult, metric: str) -> str | None:
    return "\u2013".join(map(str, dict.fromkeys(arm.ranks(metric)))) or None


def console_lines(results: Results, metrics: Sequence[Metric] = ()) -> Iterator[str]:
    """Yield the tables of `metrics`, which by default are those that rank, in all and by category."""
    metrics = metrics or results.ranking_metrics
    tables = [paper_table(results, metric) for metric in metrics]
    by_category = category_tables(results)
    for without_disputed in (False, True):
        names = (category_table_name(metric.name, without_disputed) for metric in metrics)
        tables += [by_category[name] for name in names if name in by_category]
    for table in tables:
        yield from as_text(table)
        yield ""
    yield from (table.note for table in tables[:1])
    yield from dict.fromkeys(one.note for arm in results.arms for one in arm.categories if one.note)
    yield results.heading.source


def _heads(results: Results) -> tuple[list[str], list[tuple[list[Cell], ArmResult]]]:
    """Return the columns that identify a row, and their cells for each set of trials. One run needs only the arm."""
    condition = results.heading.words.condition.capitalize()
    if len(results.parts) == 1:
        return [condition], [([arm.name], arm) for arm in results.arms]
    return ["Model", condition, "Cap"], [
        ([arm.setting.model, arm.name, cap or "any"], arm) for cap, (arm, *_) in results.distinct()
    ]


def _arm_table(
    results: Results, title: str, columns: Sequence[str], cells: Callable[[ArmResult], Iterable[Cell]], note: str
) -> Table:
    first_columns, heads = _heads(results)
    return Table(title, [*first_columns, *columns], [[*own, *cells(arm)] for own, arm in heads], note)


def causes_in(results: Results) -> list[str]:
    """Return the causes that occurred, in the task's order."""
    found = {cause for arm in results.arms for cause, count in (arm.estimates.failures or {}).items() if count}
    return [cause for cause in results.heading.metrics.causes.titles if cause in found]


def failure_table(results: Results) -> Table:
    causes = results.heading.metrics.causes
    found = causes_in(results)

    def cells(arm: ArmResult) -> list[Cell]:
        failures = arm.estimates.failures or {}
        return [causes.per_trial * arm.estimates.trials, *(failures.get(cause, 0) for cause in found)]

    units = f"{causes.unit.capitalize()}s"
    columns = [units, *(Term(cause.replace("_", " ").capitalize(), causes.titles[cause]) for cause in found)]
    note = (
        f"{EXPLORATORY} A trial has {counted(causes.per_trial, causes.unit)}." if causes.per_trial > 1 else EXPLORATORY
    )
    return _arm_table(results, f"{units} that failed, by cause", columns, cells, note)


def usage_table(results: Results) -> Table:
    """Tabulate words, tokens, time and cost. Only a run's arms have these."""
    usages = {arm.setting: usage for arm in results.arms if (usage := arm.estimates.usage)}

    def cells(arm: ArmResult) -> list[Cell]:
        usage = usages[arm.setting]
        means = (usage.packet_words, usage.input_tokens, usage.output_tokens)
        return [
            usage.trials,
            usage.errors,
            *("unknown" if mean is None else round(mean) for mean in means),
            None if usage.source_turns is None else f"{usage.source_turns:.1f}",
            None if usage.searches is None else f"{usage.searches:.1f}",
            shown_as(Decimals, usage.median_seconds),
            *("unknown" if cost is None else Money(cost) for cost in (usage.cost, usage.total_cost)),
        ]

    costs = ["Cost of a trial", "Cost in all"]
    columns = ["Trials", "Errors", "Evidence words", "Input tokens", "Output tokens", "Source turns"]
    columns += ["Searches", "Median seconds"]
    note = "Words and tokens are means for a trial. Tokens are the model's, as its server reported them."
    table = _arm_table(results, "What the trials took", [*columns, *costs], cells, note).without_empty()
    if not any(usage.priced or usage.cost is not None for usage in usages.values()):
        return table.without(costs)
    return table._replace(note=f"{note} Cost includes the arm's share of what its memory spent.")


def gain_table(gains: Sequence[Gain], metric: Metric, heading: Heading) -> Table:
    """Tabulate what a model's own searches gain for each memory, and at what cost."""

    def change(gain: Gain, name: str, shown: Callable[[float], object] = lambda mean: f"{mean:,.0f}") -> str | None:
        before, after = (getattr(usage, name) for usage in (gain.baseline_usage, gain.usage))
        return None if before is None or after is None else f"{shown(before)} to {shown(after)}"

    rows: list[list[Cell]] = [
        [
            gain.setting.model,
            named(gain.setting.arm),
            gain.setting.word_cap,
            *spread(gain.contrast, Points)[:3],
            f"{gain.usage.searches or 0:.1f}",
            *(change(gain, "packet_words"), change(gain, "tokens"), change(gain, "cost", Money)),
            gain.contrast.reason,
        ]
        for gain in gains
    ]
    baseline = "the checklist" if gains and gains[0].baseline == "checklist" else "one search"
    columns = ["Model", "Memory", "Cap", "Points", "95% low", "95% high", "Searches", "Words read", "Tokens", "Cost"]
    note = (
        f"{EXPLORATORY} Points are the paired difference in {in_a_sentence(Term(metric.name, metric.title))}, with an "
        f"uncorrected interval over {heading.words.clusters}. The rest are means for a trial, from {baseline} to the "
        "model's own searches."
    )
    return Table(f"What a model's own searches gain over {baseline}", [*columns, "Note"], rows, note).without_empty()


def memory_table(memories: Iterable[MemoryStats]) -> Table:
    columns = [
        "Memory",
        "Packets",
        "Empty",
        "Cut at the cap",
        "With no sources",
        "Ingestion, seconds in all",
        "Median ingestion",
        "Median search",
        "Calls",
        "Input tokens",
        "Output tokens",
    ]
    note = (
        "Ingestion is the time to fill one space. Times are from when the packets were made, "
        "and overlap above a concurrency of 1. Calls are adds and searches, or for compaction its model's. Tokens are "
        "those of its model and its embedder, or those that a memory elsewhere reported."
    )
    return Table("What each memory took", columns, list(map(_memory_cells, memories)), note)


def _memory_cells(row: MemoryStats) -> list[Cell]:
    times = (row.ingestion_seconds, row.median_ingestion_seconds, row.median_search_seconds)
    return [
        row.memory,
        row.packets,
        Percent(row.empty_packets / row.packets) if row.packets else None,
        row.cut_packets,
        row.packets_without_sources,
        *("unknown" if seconds is None else Decimals(seconds) for seconds in times),
        *("unknown" if count is None else count for count in (row.calls, row.input_tokens, row.output_tokens)),
    ]


def gate_table(results: Results) -> Table:
    judged = verdicts_in(results)
    rows: list[list[Cell]] = []
    reasons = []
    for model, word_cap, gate, _ in judged:
        kind = Points if gate.versus else Percent
        own = (part.arms for part in results.parts if (part.model, part.word_cap) == (model, word_cap))
        labels = next(arms for arms in own if arms.keys() >= set(gate.conditions))
        arms = difference(*(named(name, labels[name].label) for name in gate.conditions))
        claimed = [subject(gate, results.heading.metrics, arms), kind(gate.margin)]
        verdicts = [verdict_of(one) if one else None for one in (gate, gate.as_locked or gate, gate.with_every_reader)]
        rows.append([gate.name, model, word_cap, *claimed, *spread(gate, kind), gate.clusters, *verdicts])
        reasons += [f"{gate.name}: {gate.reason}"] if gate.reason else []
    clusters = results.heading.words.clusters.capitalize()
    columns = ["Gate", "Model", "Cap", Term("On", "Claim"), "Margin", "Estimate", *_SPREAD_COLUMNS, clusters]
    columns += ["Verdict", "As locked", "With every reader"]
    notes = ["Differences are in percentage points.", *dict.fromkeys(reasons)]
    left_out = [] if len(results.parts) > 1 else ["Model", "Cap"]
    if any(one.gate.as_locked for one in judged):
        notes.insert(1, "As locked sets every correction, exclusion and retry aside.")
    else:
        left_out.append("As locked")
    return Table("Gates", columns, rows, " ".join(notes)).without(left_out).without_empty()


def contrast_table(results: Results, contrasts: Iterable[ArmContrast], metric: Metric) -> Table:
    """Tabulate the paired differences of one run or study."""
    words = results.heading.words
    names = {arm.setting.arm: arm.name for arm in results.arms}
    rows: list[list[Cell]] = [
        [
            names[row.condition],
            names[row.versus],
            row.clusters,
            *spread(row, Points),
            shown_as(Decimals, row.p_holm),
            row.reason,
        ]
        for row in contrasts
    ]
    kind = "Other differences" if verdicts_in(results) else "Differences"
    sides = [f"{words.condition.capitalize()} {side}" for side in "AB"]
    return Table(
        f"{kind} in {in_a_sentence(Term(metric.name, metric.title))}",
        [*sides, words.clusters.capitalize(), "Points", *_SPREAD_COLUMNS, HOLM_P, "Note"],
        rows,
        f"{EXPLORATORY} Points are A minus B. The p-values have Holm's correction within this table, "
        "and the intervals none.",
    ).without_empty()


def other_rates_table(results: Results, metrics: Sequence[Metric]) -> Table:
    """Tabulate each arm's rate on these metrics, for one run or study."""
    rows: list[list[Cell]] = []
    for arm in results.arms:
        for metric in (metric for metric in metrics if metric.name in arm.rates):
            rate = arm.rates[metric.name]
            count, *others = rate_cells(rate)
            rows.append(
                [arm.name, Term(metric.name, metric.title), None if metric.is_fraction else count, *others, rate.reason]
            )
    columns = [results.heading.words.condition.capitalize(), "Metric", *RATE_COLUMNS, "Note"]
    return with_mean_explained(Table("Other rates", columns, rows, EXPLORATORY).without_empty(), results.heading)


def category_tables(results: Results) -> dict[str, Table]:
    columns, heads = _heads(results)
    return tables_by_category(results.heading, columns, [(own, arm.categories) for own, arm in heads])


def tables_by_category(
    heading: Heading, columns: Sequence[str], rows: Sequence[tuple[Sequence[Cell], Sequence[CategoryEstimate]]]
) -> dict[str, Table]:
    """A table for each metric that is estimated by category, by the name of its file.

    Each of `rows` has its cells under `columns`, and its estimates.
    """
    words = heading.words
    samples = plural(words.sample)
    note = (
        f"In percent, as a mean over {samples if heading.metrics.pooled else words.clusters}, with 95% intervals over "
        f"{words.clusters}. Beside each heading is its number of {samples}."
    )
    tables: dict[str, Table] = {}
    for without_disputed, metric in product((False, True), heading.metrics):
        wanted = metric.name, without_disputed
        by_row = [{one.category: one for one in own if (one.metric, one.without_disputed) == wanted} for _, own in rows]
        categories = {name: one for own in by_row for name, one in own.items()}
        headings = [*columns, *(f"{name} ({one.samples:,})" for name, one in categories.items())]
        with_disputed = tables.get(category_table_name(metric.name))
        # The same headings mean the same numbers of samples, so none of this metric's is disputed.
        if not categories or (with_disputed and with_disputed.columns == headings):
            continue
        cells = [
            [*heads, *(with_interval(own[name].rate) if name in own else "unknown" for name in categories)]
            for (heads, _), own in zip(rows, by_row, strict=True)
        ]
        title = f"{metric.title} by {words.category}" + ", without the disputed answers" * without_disputed
        notes = [note, *dict.fromkeys(one.note for one in categories.values() if one.note)]
        tables[category_table_name(metric.name, without_disputed)] = Table(title, headings, cells, " ".join(notes))
    return tables


def category_table_name(metric: str, without_disputed: bool = False) -> str:
    return f"categories-{metric}{'-undisputed' * without_disputed}".replace("_", "-")


def amendment_table(parts: Iterable[Part[Any]]) -> Table:
    rows = [[readable_time(note.at), note.kind, note.subject, note.text] for part in parts for note in part.amendments]
    return Table("Amendments", ["When", "Kind", "Of", "Text"], rows).without_empty()


def with_mean_explained(table: Table, heading: Heading) -> Table:
    """Add a note if any rate differs from count over total, which it can, being a mean over clusters."""
    if not set(RATE_COLUMNS) <= set(table.columns):
        return table
    first = table.columns.index(COUNT_COLUMNS[0])
    estimates: list[Sequence[Any]] = [row[first : first + 3] for row in table.rows]
    if all(
        count is None or rate is None or str(Percent(count / total)) == str(rate)
        for count, total, rate in estimates
        if total
    ):
        return table
    unit = heading.words.sample if heading.metrics.pooled else heading.words.cluster
    columns = [Term(column, f"Mean rate by {unit}") if column == "Rate" else column for column in table.columns]
    why = f"Each {unit} has equal weight, however many trials it has, so a rate need not be count over total."
    return table._replace(columns=columns, note=f"{table.note} {why}")


def shown_as(kind: Callable[[float], float], value: float | None) -> float | None:
    return None if value is None else kind(value)


def spread(estimate: Estimate, kind: Callable[[float], float]) -> list[Cell]:
    """Return cells for the estimate, its interval over clusters, and its interval over readers."""
    ends = [*(estimate.interval or (None, None)), *(estimate.reader_interval or (None, None))]
    return [shown_as(kind, value) for value in (estimate.estimate, *ends)]


def rate_cells(rate: Rate) -> list[Cell]:
    return [rate.successes, rate.trials, *spread(rate, Percent)[:3]]


def with_interval(rate: Rate | None) -> str | None:
    if rate is None or rate.estimate is None:
        return None
    ends = "\u2013".join(f"{100 * end:.0f}" for end in rate.interval or ())
    return f"{100 * rate.estimate:.1f}" + (f" ({ends})" if ends else "")
