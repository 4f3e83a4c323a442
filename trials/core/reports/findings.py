"""A report's sentences: its title, what was found, each gate's verdict, and the warnings that any results can have."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from trials.core.formats.tables import Percent, Points, Term, counted, difference, in_a_sentence, listed
from trials.core.memory.built_in import named
from trials.core.memory.effort import MemoryStats
from trials.core.memory.search import without_search
from trials.core.reports.estimates import ArmResult, Estimates, GateResult, Results
from trials.core.reports.table import Heading
from trials.core.stats.values import Gate
from trials.core.studies.planner import FEWEST_FAMILIES
from trials.core.tasks.registry import TASKS
from trials.core.tasks.task import Metric, Metrics, Words

VERDICT_NAMES = {"MET": "Met", "NOT_MET": "Not met", "INCONCLUSIVE": "Inconclusive", "NOT_TESTED": "Not tested"}
# The reader of results that no model or person earned.
ORACLE = "oracle"
WORDING_UNTESTED = (
    "No model read these packets. The scores count only the messages behind them, "
    "so a memory's own wording went untested."
)
_MOST_ARMS_IN_A_TITLE = 3


class Judged(NamedTuple):
    """One gate's verdict for one model and cap."""

    model: str
    word_cap: int | None
    gate: GateResult
    sentence: str

    def as_record(self) -> dict[str, object]:
        """Return the gate and its sentence, as the API and results.json give them."""
        return {**msgspec.to_builtins(self.gate), "sentence": self.sentence}


def verdicts_in(results: Results) -> list[Judged]:
    judged = []
    for part in results.parts:
        was_retried = any(note.kind == "retry" for note in part.amendments)
        for gate in part.estimates.gates:
            judged.append(
                Judged(part.model, part.word_cap, gate, sentence(gate, results.heading, was_retried=was_retried))
            )
    return judged


def verdict_count(verdicts: Sequence[Judged]) -> str:
    if not verdicts:
        return "No gate was frozen, so there is no verdict, and every figure is exploratory."
    counts = Counter(verdict.gate.verdict for verdict in verdicts)
    tally = ", ".join(f"{count} {VERDICT_NAMES[name].lower()}" for name, count in sorted(counts.items()))
    there_are = "There is 1 verdict" if len(verdicts) == 1 else f"There are {len(verdicts)} verdicts"
    return (
        f"{there_are}, one for each gate and run: {tally}. "
        "None is corrected for the others, so report them all, and not only those that were met."
    )


def verdict_of(gate: GateResult) -> Term:
    return Term(gate.verdict, VERDICT_NAMES[gate.verdict])


def claim(gate: Gate | GateResult, metrics: Metrics) -> str:
    """State a gate's claim in a sentence, with no result."""
    arm = named(gate.arm).plain
    metric = _metric(gate, metrics)
    if gate.versus is None:
        return f"{arm} has a rate of {metric} {gate.side} {Percent(gate.margin)}."
    other = in_a_sentence(named(gate.versus))
    if gate.below is not None or gate.margin < 0:
        return f"{arm} minus {other} is {gate.side} {Points(gate.margin)} points on {metric}."
    by = f" by more than {_size(gate.margin)}" if gate.margin else ""
    return f"{arm} beats {other}{by} on {metric}."


def subject(gate: GateResult, metrics: Metrics, arms: Term) -> Term:
    """State a gate's claim for a table, whose next column has the margin."""
    metric = metrics[gate.metric].title
    return Term(f"{gate.metric}, {arms}, {gate.side}", f"{metric}: {arms.plain}, {gate.side}")


def arms_of(gate: GateResult) -> Term:
    return difference(*map(named, gate.conditions))


def sentence(gate: GateResult, heading: Heading, *, was_retried: bool) -> str:
    metrics = heading.metrics
    words = heading.words
    parts = [f"{VERDICT_NAMES[gate.verdict]}: {_finding(gate, metrics)}", _needed(gate), *_intervals(gate, words)]
    parts += filter(None, (gate.reason, gate.reader_reason))
    if with_all := gate.with_every_reader:
        parts.append(f"With the excluded readers put back, it is {_in_brief(with_all)}.")
    if (locked := gate.as_locked) and locked != with_all:
        if was_retried:
            parts.append(f"Its first verdict, with every amendment set aside, was {_in_brief(locked)}.")
        else:
            parts.append(f"As locked, with no correction or exclusion, it is {_in_brief(locked)}.")
    return " ".join(parts)


def after_the_verdict(sentence: str) -> str:
    """Drop the verdict from the start of a gate's sentence, since pages and `verify` show it separately."""
    return sentence.partition(": ")[2]


def _finding(gate: GateResult, metrics: Metrics) -> str:
    arm = named(gate.arm).plain
    metric = _metric(gate, metrics)
    if gate.estimate is None:
        return f"{arms_of(gate).plain} has no figure for {metric}."
    if gate.versus is None:
        return f"{arm} had {Percent(gate.estimate)} {metric}."
    other = in_a_sentence(named(gate.versus))
    if round(gate.estimate, 3) == 0:
        return f"{arm} was level with {other} on {metric}."
    # "Beat" says that the difference is real, which only a gate that was met has shown.
    if gate.verdict == "MET" and gate.below is None and gate.margin >= 0:
        return f"{arm} beat {other} by {_size(gate.estimate)} on {metric}."
    return f"{arm} scored {_size(gate.estimate)} {'above' if gate.estimate > 0 else 'below'} {other} on {metric}."


def _needed(gate: GateResult) -> str:
    figure = "difference" if gate.versus else "rate"
    return f"The claim needed a {figure} that is clearly {gate.side} {_shown(gate, gate.margin)}."


def _intervals(gate: GateResult, words: Words) -> Iterator[str]:
    kind = Points if gate.versus else Percent
    intervals = {f"{gate.clusters} {words.clusters}": gate.interval, "readers": gate.reader_interval}
    if spans := [f"{kind(ends[0])} to {kind(ends[1])} over {over}" for over, ends in intervals.items() if ends]:
        yield f"The 95% interval is {', and '.join(spans)}."


def _in_brief(gate: GateResult) -> str:
    estimate = "" if gate.estimate is None else f", at {_shown(gate, gate.estimate)}"
    return VERDICT_NAMES[gate.verdict].lower() + estimate


def _shown(gate: GateResult, value: float) -> str:
    return f"{Points(value)} points" if gate.versus else str(Percent(value))


def _size(value: float) -> str:
    number = f"{abs(value) * 100:.1f}".removesuffix(".0")
    return f"{number} point{'s' * (number != '1')}"


def _metric(gate: Gate | GateResult, metrics: Metrics) -> str:
    return metrics[gate.metric].title.lower()


def title_of_report(results: Results) -> Term:
    """Return a title such as "bm25 against recent on the corpus threads, read by my-model"."""
    arms = [named(arm) for arm in dict.fromkeys(without_search(arm.setting.arm) for arm in results.arms)]
    if len(arms) > _MOST_ARMS_IN_A_TITLE:
        arms = [Term(counted(len(arms), results.heading.words.condition))]
    models = results.models
    readers = " and ".join(models) if len(models) <= 2 else counted(len(models), "model")
    caps = f" at {len(results.caps)} word caps" if len(results.caps) > 1 else ""
    kind = TASKS[results.heading.task].protocol_type.dataset_key
    where = f" on the {kind} {results.heading.dataset.partition(', status ')[0]}, read by {readers}{caps}"
    plain_names = [arms[0].plain, *map(in_a_sentence, arms[1:])]
    return Term(_set_against(arms) + where, _set_against(plain_names) + where)


def _set_against(names: Sequence[str]) -> str:
    first, *others = names
    return f"{first} against {' and '.join(others)}" if others else str(first)


def findings(results: Results) -> list[str]:
    """Return one sentence on how the arms scored, and one on why answers failed."""
    if not results.leading_metrics:
        return ["No trial was scored, so nothing can be estimated."]
    # If the arms are level on the first metric, the second may still tell them apart.
    telling = [
        one for one in results.leading_metrics if len({arm.score(one.name) for arm in _rivals(results.arms, one)}) > 1
    ]
    metric = (telling or results.leading_metrics)[0]
    standing = _standing(results.arms, metric) if len(results.parts) == 1 else _standing_over_runs(results, metric)
    first = results.leading_metrics[0]
    opening = "On" if metric == first else f"There was no difference on {_in_a_sentence(first)}, and on"
    return [f"{opening} {_in_a_sentence(metric)}, {standing}.", _main_cause(results)]


def _in_a_sentence(metric: Metric) -> str:
    return in_a_sentence(Term(metric.name, metric.title))


def _rivals(arms: Iterable[ArmResult], metric: Metric) -> list[ArmResult]:
    """Return the arms that take a rank, best first. If none does, return all that have a score."""
    scored = [arm for arm in arms if metric.name in arm.rates]
    return sorted([arm for arm in scored if arm.note.ranked] or scored, key=lambda arm: -arm.score(metric.name))


def _is_clear_winner(arm: ArmResult, metric: Metric) -> bool:
    return tuple(arm.ranks(metric.name)) == (1, 1)


def _standing(arms: Sequence[ArmResult], metric: Metric) -> str:
    best, *others = _rivals(arms, metric)
    score = _score_of(best, metric)
    unranked = [arm for arm in arms if arm.score(metric.name) > best.score(metric.name)]
    aside = f", leaving aside {_listed(unranked)}, which take{'s' * (len(unranked) == 1)} no rank" if unranked else ""
    if not others:
        return f"{best.name} scored {score}{aside}"
    if level := [arm for arm in others if arm.score(metric.name) == best.score(metric.name)]:
        place = "level" if len(level) == len(others) else "level at the top"
        return f"{_listed([best, *level])} were {place}, at {Percent(best.score(metric.name))}{aside}"
    lead = f"{score} against {Percent(others[0].score(metric.name))} for {others[0].name}{aside}"
    if _is_clear_winner(best, metric):
        return f"{best.name} came first, with {lead}"
    doubt = ", but the data do not show that it is the best" if best.ranks(metric.name) else ""
    return f"{best.name} scored highest, with {lead}{doubt}"


def _standing_over_runs(results: Results, metric: Metric) -> str:
    rivals = _rivals(results.arms, metric)
    if len({without_search(arm.setting.arm) for arm in rivals}) == 1:
        low, high = (f"{Percent(arm.score(metric.name))} ({_where(arm)})" for arm in (rivals[-1], rivals[0]))
        return f"{_under_any_search(rivals[0])} scored from {low} to {high}"
    leads: dict[str, list[ArmResult]] = {}
    for part in results.parts:
        own = [arm for arm in rivals if (arm.setting.model, arm.setting.word_cap) == (part.model, part.word_cap)]
        own = [arm for arm in own if arm.setting.arm in part.arms]  # Its other searches are other runs.
        if len(own) > 1 and own[0].score(metric.name) > own[1].score(metric.name):
            leads.setdefault(without_search(own[0].setting.arm), []).append(own[0])
    if not leads:
        return (
            f"no {results.heading.words.condition} scored above all the others in any of the {len(results.parts)} runs"
        )
    most = max(map(len, leads.values()))
    won, *also = [own for own in leads.values() if len(own) == most]
    in_runs = f"in {most} of the {len(results.parts)} runs"
    if also:
        return f"{listed([_under_any_search(own[0]) for own in (won, *also)])} each scored highest {in_runs}"
    clear = sum(_is_clear_winner(arm, metric) for arm in won)
    best = max(won, key=lambda arm: arm.score(metric.name))
    shown = (
        f"and the data show it to be the best in {clear}" if clear else "but the data show it to be the best in none"
    )
    top = f"its top score was {_score_of(best, metric)}, read by {_where(best)}"
    return f"{_under_any_search(best)} scored highest {in_runs}, {shown}; {top}"


def _score_of(arm: ArmResult, metric: Metric) -> str:
    interval = arm.rates[metric.name].interval
    ends = f" (95% interval {Percent(interval[0])} to {Percent(interval[1])})" if interval else ""
    return f"{Percent(arm.score(metric.name))}{ends}"


def _where(arm: ArmResult) -> str:
    run = name_of_run(arm.setting.model, arm.setting.word_cap)
    return run if without_search(arm.setting.arm) == arm.setting.arm else f'{run}, with the search "{arm.note.search}"'


def _under_any_search(arm: ArmResult) -> Term:
    return named(without_search(arm.setting.arm), arm.note.label)


def name_of_run(model: str, word_cap: int | None) -> str:
    """Return the name that tells a run from the others of its experiment."""
    return model + (f" at {word_cap:,} words" if word_cap else "")


def _listed(arms: Sequence[ArmResult]) -> str:
    return listed([arm.name for arm in arms])


def _main_cause(results: Results) -> str:
    causes = results.heading.metrics.causes
    arms = [arm.estimates for _, (arm, *_) in results.distinct()]
    failures = sum((Counter(arm.failures or {}) for arm in arms), Counter[str]())
    if results.heading.metrics.success not in {metric.name for metric in results.metrics}:
        return "Nothing was answered: this measures the memories' packets alone."
    if not failures:
        return f"No {causes.unit} failed, so nothing could show an improvement here."
    [(cause, count)] = failures.most_common(1)
    judged = counted(causes.per_trial * sum(arm.trials for arm in arms), causes.unit)
    title = causes.titles[cause]
    return f'In all, {failures.total():,} of {judged} failed, and the commonest cause was "{title}" ({count:,}).'


def few_clusters_warning(estimates: Estimates, words: Words) -> Iterator[str]:
    if 0 < (count := estimates.clusters) < FEWEST_FAMILIES:
        were = "was" if count == 1 else "were"
        clusters = words.clusters.capitalize()
        yield f"{clusters} are the independent unit, and only {count} {were} read. Aim for {FEWEST_FAMILIES}."


def warnings_about(row: MemoryStats) -> Iterator[str]:
    of_all = f"of {row.packets} packets from {row.memory}"
    if row.empty_packets:
        yield f"{row.empty_packets} {of_all} were empty."
    if 2 * row.empty_searches > row.searches:
        yield (
            f"{row.empty_searches:,} of {row.searches:,} searches of {row.memory} came back empty. It may match only "
            "exact phrases, and then its score says more about the queries than about what it kept."
        )
    if row.failed_searches:
        yield f"{row.memory} failed on {row.failed_searches:,} of the model's queries, and each used up a search."
    if row.cut_packets:
        yield f"In {row.cut_packets} {of_all}, the first item was longer than the cap, and was cut."
    if row.packets_without_sources:
        yield f"{row.packets_without_sources} {of_all} name no source, so nothing in them can be cited or traced."
    if row.packets_lacking_some_sources:
        yield (
            f"In {row.packets_lacking_some_sources} {of_all}, some items name no source. "
            "A message that only they tell of counts as not retrieved."
        )
    if row.packets_with_excess_sources:
        yield (
            f"{row.packets_with_excess_sources} {of_all} name more sources than would fit the cap. Figures of evidence "
            "count those that fit. What it claims with them all is given beside, with no rank."
        )
    if row.packets_of_originals:
        yield (
            f"{row.packets_of_originals} {of_all} gave only sources, so the reader got the original messages. "
            "That tests what the memory finds, and not how it words it."
        )
    if row.is_of_two_releases:
        yield f"Release 0.2 made some {of_all}, by other rules than the rest. Start a new run before you publish."
    if row.cut_off_replies:
        yield f"{row.cut_off_replies} of the summaries in {row.memory} were cut off at its model's token limit."
