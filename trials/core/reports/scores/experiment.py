"""What an experiment's report says beyond its overview."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from trials.core.formats.tables import Cell, Percent, Points, Table
from trials.core.formats.terms import Term
from trials.core.reports.figures import GateResult
from trials.core.reports.report import spread
from trials.core.reports.verdicts import VERDICT_NAMES, arms_of, claim, subject, verdict_of
from trials.core.tasks.task import Words


class Verdict(NamedTuple):
    """Of one gate, for one model and cap."""

    model: str
    word_cap: int
    gate: GateResult
    sentence: str


def verdict_count(verdicts: Sequence[Verdict]) -> str:
    if not verdicts:
        return "No gate was frozen, so there is no verdict, and every figure is exploratory."
    counts = Counter(verdict.gate.verdict for verdict in verdicts)
    tally = ", ".join(f"{count} {VERDICT_NAMES[name].lower()}" for name, count in sorted(counts.items()))
    there_are = "There is 1 verdict" if len(verdicts) == 1 else f"There are {len(verdicts)} verdicts"
    return (
        f"{there_are}, one for each gate, model and cap: {tally}. "
        "None is corrected for the others, so report them all, and not only those that were met."
    )


def verdict_table(verdicts: Sequence[Verdict], words: Words) -> Table:
    rows: list[list[Cell]] = []
    for model, word_cap, gate, _ in verdicts:
        kind = Points if gate.versus else Percent
        asked = Term(f"{subject(gate, words, arms_of(gate))} {kind(gate.margin)}", claim(gate, words))
        verdicts_given = [verdict_of(gate), verdict_of(gate.as_locked or gate)]
        rows.append([gate.name, asked, model, word_cap, *spread(gate, kind)[:3], *verdicts_given, gate.reason])
    columns = ["Gate", "Claim", "Model", "Cap", "Estimate", "95% low", "95% high", "Verdict", "As locked", "Note"]
    table = Table("Verdicts", columns, rows, f"{verdict_count(verdicts)} Differences are in percentage points.")
    is_amended = any(verdict.gate.as_locked for verdict in verdicts)
    has_notes = any(verdict.gate.reason for verdict in verdicts)
    return table.without([name for name, kept in (("As locked", is_amended), ("Note", has_notes)) if not kept])
