"""A gate and its verdict in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from trials.core.formats.tables import Percent, Points, Term, difference, in_a_sentence
from trials.core.memory.built_in import named
from trials.core.reports.estimates import GateResult, Results
from trials.core.reports.table import Heading
from trials.core.stats.values import Gate
from trials.core.tasks.metrics import Metrics
from trials.core.tasks.task import Words

VERDICT_NAMES = {"MET": "Met", "NOT_MET": "Not met", "INCONCLUSIVE": "Inconclusive", "NOT_TESTED": "Not tested"}


class Judged(NamedTuple):
    """One gate's verdict for one model and cap."""

    model: str
    word_cap: int | None
    gate: GateResult
    sentence: str

    def as_record(self) -> dict[str, object]:
        """As the API and results.json give it."""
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
        f"{there_are}, one for each gate, model and cap: {tally}. "
        "None is corrected for the others, so report them all, and not only those that were met."
    )


def verdict_of(gate: GateResult) -> Term:
    return Term(gate.verdict, VERDICT_NAMES[gate.verdict])


def claim(gate: Gate | GateResult, metrics: Metrics) -> str:
    """What the gate asks for, before there is any figure."""
    arm = named(gate.arm).plain
    metric = _metric(gate, metrics)
    if gate.versus is None:
        return f"{arm} has a rate of {metric} {_side(gate)} {Percent(gate.margin)}."
    other = in_a_sentence(named(gate.versus))
    if gate.below is not None or gate.margin < 0:
        return f"{arm} minus {other} is {_side(gate)} {Points(gate.margin)} points on {metric}."
    by = f" by more than {_size(gate.margin)}" if gate.margin else ""
    return f"{arm} beats {other}{by} on {metric}."


def subject(gate: GateResult, metrics: Metrics, arms: Term) -> Term:
    """For a table, whose next column has the margin."""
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
    """A gate's sentence opens with its verdict, which pages and `verify` show in their own way."""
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


def _side(gate: Gate | GateResult) -> str:
    return "above" if gate.below is None else "below"


def _metric(gate: Gate | GateResult, metrics: Metrics) -> str:
    return metrics[gate.metric].title.lower()
