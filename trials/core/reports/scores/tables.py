"""An overview as the tables that pages, files and the console share."""

from collections.abc import Iterator

from trials.core.formats.tables import Cell, Decimals, Money, Table, as_text
from trials.core.memory.built_in import named
from trials.core.reports.groups import CategoryEstimate, group_table_name, group_tables, with_interval
from trials.core.reports.report import shown_as
from trials.core.reports.scores.overview import Overview, SettingFigures

USAGE = "usage"
_SOURCE_TURNS = "Source turns"


def overview_tables(overview: Overview) -> dict[str, Table]:
    """By the name of each one's file."""
    tables = {table_name(metric): paper_table(overview, metric) for metric in overview.headlines}
    return tables | _category_tables(overview) | {USAGE: _usage_table(overview)}


def table_name(metric: str) -> str:
    return f"ranks-{metric}".replace("_", "-")


def paper_table(overview: Overview, metric: str, title: str = "") -> Table:
    """A row for each model and arm, and two columns for each cap."""
    words = overview.heading.of_task.words
    columns = ["Model", words.condition.capitalize()]
    claimed = overview.heading.of_task.claims.get(metric, "")
    has_claims = any(claimed in one.rates for one in overview.settings)
    for cap in overview.caps:
        columns += [f"{cap:,} words" if cap else "Score", "Rank", *["Claimed"] * has_claims]
    rows = []
    for (model, _), series in overview.by_model_and_arm().items():
        row: list[Cell] = [model, arm_name(series[0])]
        for one in series:
            row += [with_interval(one.rates.get(metric)), rank_range(one, metric)]
            row += [with_interval(one.rates.get(claimed))] * has_claims
        rows.append(row)
    note = (
        f"In percent, with 95% intervals over {words.clusters}. A rank is among the {words.condition}s of one model "
        "and cap. A range of ranks means that paired tests, with Holm's correction, cannot tell those places apart."
    )
    if not all(one.note.ranked for one in overview.settings):
        note += " Uncapped arms, ceilings and arms with many errors or refusals take no rank."
    if has_claims:
        note += " Claimed counts every source that a memory names, even beyond the cap, and takes no rank."
    return Table(title or f"{overview.headlines[metric]}, with ranks", columns, rows, note)


def console_lines(overview: Overview) -> Iterator[str]:
    tables = [paper_table(overview, metric) for metric in overview.headlines]
    by_category = _category_tables(overview)
    names = (group_table_name(metric, undisputed) for undisputed in (False, True) for metric in overview.headlines)
    tables += [by_category[name] for name in names if name in by_category]
    for table in tables:
        yield from as_text(table)
        yield ""
    yield from (table.note for table in tables[:1])
    yield from dict.fromkeys(group.note for one in overview.settings for group in one.groups if group.note)
    yield overview.heading.source


def arm_name(figures: SettingFigures) -> str:
    return named(figures.setting.arm, figures.note.label)


def rank_range(figures: SettingFigures, metric: str) -> str | None:
    return "\u2013".join(map(str, dict.fromkeys(figures.ranks.get(metric, ())))) or None


def _category_tables(overview: Overview) -> dict[str, Table]:
    task = overview.heading.of_task
    rows: list[tuple[list[Cell], list[CategoryEstimate]]] = [
        ([figures.setting.model, arm_name(figures), cap or "any"], figures.groups)
        for cap, (figures, *_) in overview.distinct()
    ]
    return group_tables(task, ["Model", task.words.condition.capitalize(), "Cap"], rows)


def _usage_table(overview: Overview) -> Table:
    rows: list[list[Cell]] = []
    for cap, (figures, *_) in overview.distinct():
        usage = figures.usage
        means = (usage.packet_words, usage.input_tokens, usage.output_tokens)
        rows.append(
            [
                figures.setting.model,
                arm_name(figures),
                cap or "any",
                usage.trials,
                usage.errors,
                *("unknown" if mean is None else round(mean) for mean in means),
                None if usage.source_turns is None else f"{usage.source_turns:.1f}",
                shown_as(Decimals, usage.median_seconds),
                *("unknown" if cost is None else Money(cost) for cost in (usage.cost, usage.total_cost)),
            ]
        )
    condition = overview.heading.of_task.words.condition.capitalize()
    costs = ["Cost of a trial", "Cost in all"]
    columns = ["Model", condition, "Cap", "Trials", "Errors", "Evidence words", "Input tokens", "Output tokens"]
    note = "Words and tokens are means for a trial. Tokens are the model's, as its server reported them."
    table = Table("What the trials took", [*columns, _SOURCE_TURNS, "Median seconds", *costs], rows, note)
    if all(one.usage.source_turns is None for one in overview.settings):
        table = table.without([_SOURCE_TURNS])
    if not any(one.usage.priced or one.usage.cost is not None for one in overview.settings):
        return table.without(costs)
    return table._replace(note=f"{note} Cost includes the arm's share of what its memory spent.")
