"""Compares runs, experiments and studies, paired on the samples that they share. Every result is exploratory."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from trials.core.errors import InputError, quoted
from trials.core.formats.tables import (
    Cell,
    Decimals,
    Percent,
    Points,
    Table,
    Term,
    counted,
    difference,
    first_few,
    plain,
)
from trials.core.memory.built_in import named
from trials.core.reports.estimates import Results, Setting
from trials.core.reports.findings import name_of_run
from trials.core.reports.table import Heading, TrialTable, joined_heading, trial_table
from trials.core.reports.tables import (
    COUNT_COLUMNS,
    EXPLORATORY,
    HOLM_P,
    RATE_COLUMNS,
    shown_as,
    spread,
    with_mean_explained,
)
from trials.core.stats.values import Estimate, Observed, Tested
from trials.core.tasks.task import Metric

MOST_COMPARED = 20
# The fewest clusters for which the sign test gives p < 0.05. Holm's correction would raise that p above 0.05.
CLUSTERS_OF_A_COLLAPSE = 6
_MOST_FLIPS = 50


class Side(NamedTuple):
    name: str
    setting: Setting


class Difference(NamedTuple):
    """The first side minus the second."""

    metric: str
    first: Side
    second: Side
    tested: Tested
    lower_is_better: bool

    @property
    def is_testable(self) -> bool:
        return self.tested.contrast.clusters >= 2

    @property
    def fall(self) -> float:
        """By how many points the second is worse."""
        return round(100 * (self.tested.contrast.estimate or 0) * (-1 if self.lower_is_better else 1), 6)

    @property
    def is_collapse(self) -> bool:
        """Whether the rate went from the best possible to the worst."""
        return self.tested.contrast.estimate == (-1 if self.lower_is_better else 1)

    @property
    def is_regression(self) -> bool:
        """Whether the second is significantly worse. A collapse over enough clusters always is."""
        has_enough = self.tested.contrast.clusters >= CLUSTERS_OF_A_COLLAPSE
        return self.tested.direction == (-1 if self.lower_is_better else 1) or (self.is_collapse and has_enough)


class Flips(NamedTuple):
    """The samples on which one side always succeeded, and the other never did."""

    first: Side
    second: Side
    # The second failed these, and the first those.
    lost: list[str]
    gained: list[str]


class Comparison(NamedTuple):
    heading: Heading
    # Each table's results by name, estimated on the shared samples alone.
    results: dict[str, Results]
    shared_samples: int
    differences: list[Difference]
    # A sentence for each thing that is left out, with the reason.
    left_out: list[str]
    metrics: Sequence[Metric]
    flips: list[Flips]


def compare(
    tables: Mapping[str, TrialTable], *, for_regressions: bool = False, names: Sequence[str] = ()
) -> Comparison:
    """Compare tables of trials, given by name.

    Args:
        tables: At most `MOST_COMPARED`.
        for_regressions: Compare only arms of the same name, and on the metrics of evidence too.
        names: The metrics to compare on. By default, those that rank.
    """
    from trials.core.reports.estimator import results_of
    from trials.core.stats.estimates import corrected_tests  # SciPy stays out of start-up.

    if not 1 <= len(tables) <= MOST_COMPARED:
        raise InputError(f"Choose up to {MOST_COMPARED} to compare.")
    left_out: list[str] = []
    tables, shared = _with_samples_in_common(tables, left_out)
    left_out += _samples_left_out(tables, shared)
    left_out += _arms_left_out(tables, shared)
    tables = {name: _restricted_to(table, shared) for name, table in tables.items()}
    heading = _heading(tables)
    metrics = _chosen_metrics(heading, names, for_regressions)
    flipping = [heading.metrics[heading.metrics.success], *(one for one in heading.metrics if one.of_evidence)]
    observed = {
        Side(name, Setting(model, arm, cap)): {one.name: table.observe(rows, one) for one in (*metrics, *flipping)}
        for name, table in tables.items()
        for (model, cap), arms in table.by_model_and_cap().items()
        for arm, rows in arms.items()
    }
    sides = list(observed)
    pairs = [
        pair for two in combinations(tables, 2) for pair in _counterparts(tables, sides, *two, not for_regressions)
    ]
    left_out += _without_a_counterpart(tables, sides, pairs) if len(tables) > 1 else ()
    planned = {
        (metric.name, first, second): on_both
        for metric in metrics
        for first, second in pairs
        if (on_both := _on_shared(observed[first][metric.name], observed[second][metric.name]))[0]
    }
    tests = corrected_tests(list(planned.values()), heading.words.cluster, pooled=heading.metrics.pooled)
    differences = [
        Difference(*place, test, heading.metrics[place[0]].lower_is_better)
        for place, test in zip(planned, tests, strict=True)
    ]
    results = {name: results_of(table) for name, table in tables.items()}
    flips = []
    for first, second in pairs:
        # With no reader of a suite there is no success, so finding all the evidence stands in for it.
        for metric in [one for one in flipping if observed[first][one.name] and observed[second][one.name]][:1]:
            flips.append(Flips(first, second, *_flipped(observed[first][metric.name], observed[second][metric.name])))
    return Comparison(heading, results, len(shared), differences, left_out, metrics, flips)


def _chosen_metrics(heading: Heading, names: Sequence[str], for_regressions: bool) -> list[Metric]:
    offered = [metric.name for metric in heading.metrics if metric.value or metric.both_score]
    for name in (name for name in names if name not in offered):
        raise InputError(f"There is no metric {quoted(name)} to compare on. There are: {', '.join(offered)}.")
    usual = [metric for metric in heading.metrics if metric.ranks or (for_regressions and metric.of_evidence)]
    return [heading.metrics[name] for name in dict.fromkeys(names)] or usual


def _flipped(one: Observed, other: Observed) -> tuple[list[str], list[str]]:
    """Return the samples that only `one` got right, and those that only `other` did, in every repeat."""
    (right, wrong), (other_right, other_wrong) = (
        ({found.sample for found in side if found.value == 1}, {found.sample for found in side if found.value < 1})
        for side in (one, other)
    )
    lost = (right - wrong) & (other_wrong - other_right)
    return sorted(lost), sorted((wrong - right) & (other_right - other_wrong))


def flip_lines(found: Comparison) -> Iterator[str]:
    def described(side: Side) -> str:
        return f"{name_of_run(side.setting.arm, side.setting.word_cap)}, read by {side.setting.model} in {side.name}"

    for first, second, lost, gained in (one for one in found.flips if one.lost or one.gained):
        count = counted(len(lost) + len(gained), found.heading.words.sample)
        yield f"From {described(first)}, to {described(second)}, {count} flipped."
        for outcome, names in (("wrong", lost), ("right", gained)):
            if names:
                yield f"Now {outcome} ({len(names):,}): {first_few(names, _MOST_FLIPS)}."


def _scored(table: TrialTable) -> dict[str, str]:
    """Return the fingerprint of each sample that has a score."""
    headlines = [metric.name for metric in table.heading.metrics if metric.ranks]
    scored = (row.sample for row in table.rows if any(row.scores.get(name) is not None for name in headlines))
    return {name: table.samples[name].fingerprint for name in scored}


def _with_samples_in_common(
    tables: Mapping[str, TrialTable], left_out: list[str]
) -> tuple[dict[str, TrialTable], set[str]]:
    """Keep the largest group of tables that share a sample, the first on a tie, and return their shared samples too.

    The reason for dropping each other table is appended to `left_out`.
    """
    scored = {name: set(_scored(table).items()) for name, table in tables.items()}
    holders: dict[tuple[str, tuple[str, str]], list[str]] = {}
    for name, samples in scored.items():
        for sample in sorted(samples):
            holders.setdefault((tables[name].heading.task, sample), []).append(name)
    kept = max(holders.values(), key=len, default=[next(iter(tables))])
    task = tables[kept[0]].heading.task
    for name in (name for name in tables if name not in kept):
        heading = tables[name].heading
        if not scored[name]:
            left_out.append(f"{name} is left out: it has no scored trial.")
        elif heading.task != task:
            left_out.append(f"{name} is left out: its task is {heading.task}, and not {task}.")
        else:
            left_out.append(
                f"{name} is left out: it shares no {heading.words.sample} of the same text and key with "
                f"{' and '.join(kept)}. It is on {heading.dataset}."
            )
    shared = set.intersection(*(scored[name] for name in kept))
    return {name: tables[name] for name in kept}, {sample for sample, _ in shared}


def _samples_left_out(tables: Mapping[str, TrialTable], shared: set[str]) -> Iterator[str]:
    scored = {name: _scored(table) for name, table in tables.items()}
    in_all = set.intersection(*map(set, scored.values()))
    word = next(iter(tables.values())).heading.words.sample
    if changed := in_all - shared:
        yield f"Left out, since the {word}'s text or key is not the same in all: {_list_names(changed)}."
    for name, samples in scored.items():
        if own := samples.keys() - in_all:
            yield f"Left out of {name}, since not all the others scored that {word}: {_list_names(own)}."


def _arms_left_out(tables: Mapping[str, TrialTable], shared: set[str]) -> Iterator[str]:
    for name, table in tables.items():
        kept = {row.arm for row in table.rows if row.sample in shared}
        for arm in dict.fromkeys(row.arm for row in table.rows if row.arm not in kept):
            yield f"{arm} in {name} is left out: it was read on no {table.heading.words.sample} that all share."


def _list_names(names: set[str]) -> str:
    return first_few([quoted(name) for name in sorted(names)])


def _restricted_to(table: TrialTable, samples: set[str]) -> TrialTable:
    return trial_table(table.heading, table.arms, table.samples, [row for row in table.rows if row.sample in samples])


def _heading(tables: Mapping[str, TrialTable]) -> Heading:
    headings = {name: table.heading for name, table in tables.items()}
    heading = joined_heading(headings, " ".join(f"{name}: {one.source}" for name, one in headings.items()))
    searches = {(arm, note.search or "once") for table in tables.values() for arm, note in table.arms.items()}
    for arm in sorted(arm for arm, count in Counter(arm for arm, _ in searches).items() if count > 1):
        heading.warnings.insert(0, f"{arm} was not searched in the same way in all of them.")
    if len({one.scorer_version for one in headings.values()}) > 1:
        heading.warnings.insert(0, "They were scored by different versions of the scorer, which may make a difference.")
    return heading


def _counterparts(
    tables: Mapping[str, TrialTable], sides: Sequence[Side], first: str, second: str, across_arms: bool
) -> list[tuple[Side, Side]]:
    """Pair the sides of two tables. A model, arm or cap that both have is paired with itself.

    Those that only one table has are paired with each other. An arm that ignores the cap ran once, and is paired once.
    """
    ours = [side.setting for side in sides if side.name == first]
    theirs = [side.setting for side in sides if side.name == second]
    in_both = [{getattr(s, part) for s in ours} & {getattr(s, part) for s in theirs} for part in Setting._fields]

    def without_unused_cap(side: str, setting: Setting) -> Setting:
        return setting._replace(word_cap=None) if tables[side].arms[setting.arm].ignores_the_cap else setting

    pairs: dict[tuple[Setting, Setting], tuple[Side, Side]] = {}
    for one, other in product(ours, theirs):
        values = zip(one, other, in_both, strict=True)
        corresponds = all(own == their or common.isdisjoint((own, their)) for own, their, common in values)
        if corresponds and (across_arms or one.arm == other.arm):
            trials = without_unused_cap(first, one), without_unused_cap(second, other)
            pairs.setdefault(trials, (Side(first, one), Side(second, other)))
    return list(pairs.values())


def _without_a_counterpart(
    tables: Mapping[str, TrialTable], sides: Sequence[Side], pairs: Sequence[tuple[Side, Side]]
) -> Iterator[str]:
    paired = {side for pair in pairs for side in pair}
    paired_at_some_cap = {(side.name, *side.setting[:2]) for side in paired}
    for side in sides:
        model, arm, cap = side.setting
        was_read_once = tables[side.name].arms[arm].ignores_the_cap and (side.name, model, arm) in paired_at_some_cap
        if side not in paired and not was_read_once:
            name = name_of_run(arm, cap)
            yield f"{name}, read by {model} in {side.name}, has a rate and no difference: it has no counterpart."


def _on_shared(one: Observed, other: Observed) -> tuple[Observed, Observed]:
    """Keep the samples that both sides have. In a study with people, an arm may have been read on only some."""
    both = {found[:2] for found in one} & {found[:2] for found in other}
    return [found for found in one if found[:2] in both], [found for found in other if found[:2] in both]


class Panel(NamedTuple):
    # The first four columns identify a row: the run, the model, the arm and the cap.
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
        """Yield each row's labels for a chart: its arm, and whatever else sets it apart."""
        table = self.table.without(list(self.in_common))
        heads = self.table.columns[:4]
        for row in table.text_rows:
            own = {column: cell for column, cell in zip(table.columns, row, strict=True) if column in heads}
            yield own.pop(heads[2]), ", ".join(map(plain, reversed(own.values())))


def comparison_panels(found: Comparison, noun: str = "Run") -> dict[str, Panel]:
    """Return the panels of rates and of differences, by file name. `noun` is the word for the things compared."""
    metrics = found.heading.metrics
    panels = {}
    for metric in found.metrics:
        suffix = "" if metric.name == metrics.success else f"-{metric.name}".replace("_", "-")
        panels[f"rates{suffix}"] = _rates(found, metric, noun)
        panels[f"differences{suffix}"] = _differences(found, metric, noun)
    return {name: panel for name, panel in panels.items() if panel.estimates}


def basis(found: Comparison) -> str:
    words = found.heading.words
    shared = f"Each {words.sample} that all of them scored counts, which makes {found.shared_samples:,}."
    return f"{EXPLORATORY} {shared} Intervals are over {words.clusters} alone."


def regression_line(found: Comparison, compared: Difference) -> str:
    model, arm, cap = compared.second.setting
    p_holm = Decimals(compared.tested.p_holm or 0)
    metric = f"{found.heading.metrics[compared.metric].title} ({compared.metric})"
    moved = "rose" if compared.lower_is_better else "fell"
    where = f"under {name_of_run(arm, cap)}, read by {model}"
    return f"{metric} {moved} by {compared.fall:.1f} points {where} (Holm p {p_holm})."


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
        heads = _head_cells(compared)
        arms = dict.fromkeys((compared.first.setting.arm, compared.second.setting.arm))
        warnings = "".join(f" ({labels[arm]})" for arm in arms if arm in labels)
        heads[2] = Term(heads[2] + warnings, difference(*map(named, arms)).plain + warnings)
        estimates = [contrast.clusters, *spread(contrast, Points)[:3], shown_as(Decimals, p_holm)]
        rows.append([*heads, *estimates, contrast.reason])
        shown.append(contrast)
    clusters = found.heading.words.clusters.capitalize()
    columns = [*_head_columns(found, noun), clusters, "Points", "95% low", "95% high", HOLM_P, "Note"]
    note = f"{basis(found)} Holm's correction is over every table of differences. With no interval, p is a sign test's."
    table = Table(f"{metric.title}: paired differences, in points", columns, rows, note)
    return Panel(table, shown, of_differences=True)


def _head_columns(found: Comparison, noun: str) -> list[str]:
    return [noun, "Model", found.heading.words.condition.capitalize(), "Cap"]


def _head_cells(compared: Difference) -> list[str]:
    """Return the cells that identify a difference, such as "512 minus 2048". A value that both share appears once."""
    first, second = ((side.name, *side.setting) for side in (compared.first, compared.second))
    values = (dict.fromkeys(str(value or "any") for value in both) for both in zip(first, second, strict=True))
    return [difference(*sides) for sides in values]
