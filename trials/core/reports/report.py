"""The one report: a study's or a run's figures as sentences and tables, which its page and its files share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from trials.core.formats.tables import Cell, Decimals, Percent, Points, Table
from trials.core.formats.terms import Term, difference
from trials.core.memory.built_in import named
from trials.core.memory.effort import MemoryStats
from trials.core.reports.figures import PRIMARY, AmendmentNote, ArmContrast, Estimates, GateResult
from trials.core.reports.memories import memory_table, warnings_about
from trials.core.reports.verdicts import sentence, subject, verdict_of
from trials.core.stats.values import Estimate, Rate
from trials.core.studies.planner import FEWEST_FAMILIES
from trials.core.tasks.task import Words

EXPLORATORY = "Exploratory."
COUNT_COLUMNS = ("Count", "Out of")
RATE_COLUMNS = (*COUNT_COLUMNS, "Rate", "95% low", "95% high")
READER_COLUMNS = (Term("Readers low", "Low, over readers"), Term("Readers high", "High, over readers"))
HOLM_P = Term("Holm p", "Corrected p")
_SPREAD_COLUMNS = ("95% low", "95% high", *READER_COLUMNS)


class Shares(NamedTuple):
    """The numbers of a bar chart: for each condition, a part of its whole in each series."""

    title: str
    series: Sequence[str]
    parts: Mapping[str, Sequence[int]]
    wholes: Mapping[str, int]


class Lead(NamedTuple):
    """A second headline figure, which goes before the rate of success."""

    metric: str
    title: str
    meaning: str
    contrasts: Sequence[ArmContrast] = ()
    # What guessing earns.
    chance: float | None = None
    # A trial can score between 0 and 1, so there is no count of successes.
    is_a_fraction: bool = False


@dataclass
class Report:
    figures: Estimates
    words: Words
    title: str
    # It goes with every chart and table, since each may be published alone.
    source: str
    # What identifies this report, after the source.
    imprint: str
    # What a reader must know first.
    cautions: Sequence[str]
    limits: Sequence[str]
    question: str = ""
    # None where there can be none.
    amendments: Sequence[AmendmentNote] | None = None
    lead: Lead | None = None
    memories: Sequence[MemoryStats] = ()

    @property
    def names(self) -> dict[str, Term]:
        """Each condition's, with the warning that must go wherever it is named."""
        return {row.condition: named(row.condition, row.label) for row in self.figures.conditions}

    @property
    def warnings(self) -> list[str]:
        return [*self._few_clusters(), *self.memory_warnings(), *self.cautions]

    def memory_warnings(self) -> Iterator[str]:
        for row in self.memories:
            yield from warnings_about(row)

    def lead_lines(self) -> Iterator[str]:
        """For the console."""
        if self.lead and self.lead.is_a_fraction:
            yield f"Each count here is of {self.words.success}. The tables give {self.lead.metric}."
        elif self.lead:
            rates = ((self.names[row.condition], row.outcomes[self.lead.metric]) for row in self.figures.conditions)
            chance = f" (guessing earns {Percent(self.lead.chance)})" if self.lead.chance else ""
            yield f"{self.lead.metric}{chance}: " + "; ".join(f"{name} {r.successes}/{r.trials}" for name, r in rates)
            yield f"Every other count here is of {PRIMARY}: answers that are right, and cite their proof."

    def _few_clusters(self) -> Iterator[str]:
        if 0 < (count := self.figures.clusters) < FEWEST_FAMILIES:
            clusters = self.words.clusters.capitalize()
            were = "was" if count == 1 else "were"
            yield f"{clusters} are the independent unit, and only {count} {were} read. Aim for {FEWEST_FAMILIES}."

    @property
    def verdicts(self) -> list[tuple[GateResult, str]]:
        was_retried = any(entry.kind == "retry" for entry in self.amendments or ())
        return [(gate, sentence(gate, self.words, was_retried=was_retried)) for gate in self.figures.gates]

    def gates_with_sentences(self) -> list[dict[str, object]]:
        """As the API and results.json give them."""
        return [msgspec.to_builtins(gate) | {"sentence": sentence} for gate, sentence in self.verdicts]

    @property
    def unit(self) -> str:
        """What has an equal weight in a rate."""
        return self.words.cluster

    def tables(self) -> dict[str, Table]:
        """By the name of each one's file. Some may have no rows."""
        return {name: with_mean_explained(table, self.unit) for name, table in self._tables().items()}

    def _tables(self) -> dict[str, Table]:
        tables = {"gates": self._gates()}
        tables |= {"lead": self._lead(self.lead)} if self.lead else {}
        tables["rates"] = self._rates()
        if self.lead:
            tables["lead-contrasts"] = self._contrasts(
                self.lead.contrasts, self.lead.title[0].lower() + self.lead.title[1:]
            )
        tables["contrasts"] = self._contrasts(self.figures.contrasts, self.words.success)
        return tables | {"memories": memory_table(self.memories)}

    def shares(self) -> dict[str, Shares]:
        """By the name of the table that holds the same numbers."""
        return {}

    def ceilings(self) -> tuple[dict[str, float | None], list[str]]:
        """The rate of a perfect reader under each condition, if the task has one, and a caption to go with it."""
        return {}, []

    def _gates(self) -> Table:
        def row(gate: GateResult) -> list[Cell]:
            kind = Points if gate.versus else Percent
            verdicts = [verdict_of(one) for one in (gate, gate.as_locked or gate, gate.with_every_reader) if one]
            on = subject(gate, self.words, difference(*(self.names[name] for name in gate.conditions)))
            return [gate.name, on, kind(gate.margin), *spread(gate, kind), gate.clusters, *verdicts]

        gates = self.figures.gates
        columns = [
            "Gate",
            Term("On", "Claim"),
            "Margin",
            "Estimate",
            *_SPREAD_COLUMNS,
            self.words.clusters.capitalize(),
        ]
        note = "Differences are in percentage points. As locked sets every correction, exclusion and retry aside."
        note += "".join(f" {gate.name}: {gate.reason}" for gate in gates if gate.reason)
        columns += ["Verdict", "As locked"]
        columns += ["With every reader"] if any(gate.with_every_reader for gate in gates) else []
        return Table("Gates", columns, list(map(row, gates)), note)

    def _rates(self) -> Table:
        words = self.words
        names = self.names
        return Table(
            f"{words.success.capitalize()} by {words.condition}",
            [words.condition.capitalize(), *RATE_COLUMNS, "Note"],
            [[names[row.condition], *rate_cells(row), row.reason] for row in self.figures.conditions],
            f"{EXPLORATORY} Intervals are over {words.clusters}, so repeats do not count as more of them.",
        )

    def _lead(self, lead: Lead) -> Table:
        rates = {self.names[row.condition]: row.outcomes[lead.metric] for row in self.figures.conditions}
        table = Table(
            f"{lead.title} by {self.words.condition}",
            [self.words.condition.capitalize(), *RATE_COLUMNS, "Note"],
            [[name, *rate_cells(rate), rate.reason] for name, rate in rates.items()],
            f"{EXPLORATORY} {lead.meaning}",
        )
        return table.without(COUNT_COLUMNS) if lead.is_a_fraction else table

    def _contrasts(self, contrasts: Sequence[ArmContrast], figure: str) -> Table:
        words = self.words
        names = self.names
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
        return Table(
            f"{'Other differences' if self.figures.gates else 'Differences'} in {figure}",
            [
                words.condition.capitalize(),
                Term("Less", "Minus"),
                words.clusters.capitalize(),
                "Points",
                *_SPREAD_COLUMNS,
                HOLM_P,
                "Note",
            ],
            rows,
            f"{EXPLORATORY} The p-values have Holm's correction within this table, and the intervals none.",
        )


def with_mean_explained(table: Table, unit: str) -> Table:
    """A rate is a mean over units, so it need not be the count over the total. A table in which one is not says so."""
    if not set(RATE_COLUMNS) <= set(table.columns):
        return table
    first = table.columns.index(COUNT_COLUMNS[0])
    figures: list[Sequence[Any]] = [row[first : first + 3] for row in table.rows]
    if all(rate is None or str(Percent(count / total)) == str(rate) for count, total, rate in figures if total):
        return table
    columns = [Term(column, f"Mean rate by {unit}") if column == "Rate" else column for column in table.columns]
    why = f"Each {unit} has equal weight, however many trials it has, so a rate need not be count over total."
    return table._replace(columns=columns, note=f"{table.note} {why}")


def shown_as(kind: Callable[[float], float], value: float | None) -> float | None:
    return None if value is None else kind(value)


def spread(figure: Estimate, kind: Callable[[float], float]) -> list[Cell]:
    """The estimate, its interval over clusters, and its interval over readers."""
    ends = [*(figure.interval or (None, None)), *(figure.reader_interval or (None, None))]
    return [shown_as(kind, value) for value in (figure.estimate, *ends)]


def rate_cells(rate: Rate) -> list[Cell]:
    return [rate.successes, rate.trials, *spread(rate, Percent)[:3]]
