"""A study's report."""

from collections.abc import Iterator

from trials.core.formats.tables import Percent, Table
from trials.core.formats.terms import Term, counted
from trials.core.reports.report import EXPLORATORY, RATE_COLUMNS, Lead, Report, Shares, rate_cells, shown_as
from trials.core.reports.study.figures import StudyEstimates
from trials.core.reports.study.tables import causes_in, study_tables
from trials.core.runs.flags import after_a_name
from trials.core.studies.planner import FEWEST_FAMILIES
from trials.core.tasks.revision.claims import ILLUSTRATIVE_FIXTURE, LIMITS
from trials.core.tasks.revision.scoring.names import CAUSE_NAMES, METRIC_NAMES
from trials.core.tasks.revision.scoring.score import PAIR_CHANCE, PAIR_CORRECT
from trials.core.tasks.revision.task import RevisionTask

_LEADS = {
    PAIR_CORRECT: Lead(
        PAIR_CORRECT,
        "Share of pairs with right actions",
        "A pair counts if the actions and options are right on both its histories, whatever was cited. It shows "
        f"whether the memory carried the change. No fixed answer earns any, and a coin earns {Percent(PAIR_CHANCE)}.",
        chance=PAIR_CHANCE,
    ),
    "action_only": Lead(
        "action_only",
        "Share of right actions",
        "Both actions and options are right, whatever was cited. Always retaining earns about half of this.",
    ),
}


class StudyReport(Report):
    figures: StudyEstimates

    def __init__(self, figures: StudyEstimates) -> None:
        readers = {"people": "people", "simulated": "SIMULATED readers", "model": f"the model {figures.model}"}
        amended = f", amendments: {len(figures.amendments)}" if figures.amendments else ""
        amended += ", unblinded early" * figures.unblinded_early + ", INTERIM" * (not figures.closed)
        super().__init__(
            figures=figures,
            words=RevisionTask.words,
            title=figures.slug,
            source=f"Study {figures.slug}{after_a_name(figures.flags)}, read by {readers[figures.readers]}{amended}. "
            f"Corpus {figures.corpus}, status {figures.status}.",
            imprint=f"Word cap {figures.word_cap}. Report version {figures.version}. Lock hash {figures.lock_hash}",
            cautions=figures.cautions,
            limits=LIMITS,
            question=figures.question,
            amendments=figures.amendments,
            lead=_LEADS[figures.lead_metric]._replace(contrasts=figures.lead_contrasts),
            memories=figures.memories,
        )

    @property
    def warnings(self) -> list[str]:
        return [
            *self._about_the_study(),
            *self._few_clusters(),
            *self._about_the_answers(),
            *self.memory_warnings(),
            *self.cautions,
        ]

    def _about_the_study(self) -> Iterator[str]:
        figures = self.figures
        if figures.readers == "simulated":
            yield "The readers are SIMULATED: scripts, and not people or models."
        if figures.status == ILLUSTRATIVE_FIXTURE:
            yield "The corpus is the illustrative one, whose keys are public. Nothing here compares memory designs."
        if not figures.closed:
            yield "The study is still open, so every figure and verdict is interim."
        if figures.unblinded_early:
            yield "The study was unblinded early: its coordinator could see answers before the close."
        if not figures.clusters:
            yield "There is no blind trial, so nothing can be estimated."

    def _about_the_answers(self) -> Iterator[str]:
        figures = self.figures
        arms = figures.conditions
        if missing := sum(row.trials for row in figures.flow if row.outcome in ("unanswered", "withdrawn")):
            yield f"{missing} of {figures.planned} planned trials have no answer, which may bias the rates."
        if excluded := [note.reader for note in figures.amendments if note.reader]:
            yield f"Readers who were excluded: {', '.join(excluded)}. Each verdict is also given with them."
        if figures.erased_answers:
            yield f"Answers erased because their readers withdrew: {figures.erased_answers}."
        for gate in (gate for gate in figures.gates if 0 < gate.clusters < FEWEST_FAMILIES <= figures.clusters):
            yield f"The gate {gate.name} rests on only {gate.clusters} of the families."
        for arm in arms:
            unusable = arm.failures["no_answer"] // 2
            if unusable > arm.trials / 10:
                yield f"Under {arm.condition}, {unusable} of {arm.trials} trials were malformed, withheld or failed."
        if figures.clusters:
            yield from (f"{arm.condition} has no blind trial." for arm in arms if not arm.trials)
        yield from (f"{arm.condition} is labelled {arm.label}." for arm in arms if arm.label)

    def _tables(self) -> dict[str, Table]:
        common = super()._tables()
        arms = self.figures.conditions
        rates = common["rates"]._replace(
            columns=["Arm", *RATE_COLUMNS, Term("Oracle", "A perfect reader"), "Note"],
            rows=[
                [self.names[a.condition], *rate_cells(a), shown_as(Percent, a.oracle.estimate), a.reason] for a in arms
            ],
            note=f"{EXPLORATORY} A fully right answer has both decisions right, with the records that prove them. The "
            "oracle is a perfect reader of the same packets, and earned no score. It cannot read a memory's own words.",
        )
        return common | {"rates": rates} | study_tables(self.figures, self.names)

    def shares(self) -> dict[str, Shares]:
        arms = self.figures.conditions
        causes = causes_in(self.figures)
        return {
            "grounded": Shares(
                "Right actions, and fully right answers",
                [METRIC_NAMES["action_only"], METRIC_NAMES["primary"]],
                {arm.condition: [arm.outcomes["action_only"].successes, arm.successes] for arm in arms},
                {arm.condition: arm.trials for arm in arms},
            ),
            "failures": Shares(
                "Decisions that failed, by cause",
                [CAUSE_NAMES[cause] for cause in causes],
                {arm.condition: [arm.failures[cause] for cause in causes] for arm in arms},
                {arm.condition: arm.decisions for arm in arms},
            ),
        }

    def ceilings(self) -> tuple[dict[str, float | None], list[str]]:
        best = max(self.figures.baselines, key=lambda row: row.primary)
        oracle = {arm.condition: arm.oracle.estimate for arm in self.figures.conditions}
        return oracle, [
            f"The best fixed habit is fully right on {best.primary} of {counted(best.histories, 'history')}."
        ]
