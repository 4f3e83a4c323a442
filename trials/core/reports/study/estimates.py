"""The estimates that a study adds, and its warnings. A new field needs a default, so that stored ones can be read."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from trials.core.memory.built_in import takes_a_rank
from trials.core.memory.effort import MemoryStats
from trials.core.reports.estimates import AmendmentNote, ArmContrast, ArmEstimates, Estimates, Part, Results
from trials.core.reports.findings import few_clusters_warning, warnings_about
from trials.core.reports.table import ArmNote, Heading
from trials.core.runs.flags import after_a_name
from trials.core.stats.values import FieldAgreement, Rate
from trials.core.studies.planner import FEWEST_FAMILIES
from trials.core.tasks.revision.claims import ILLUSTRATIVE_FIXTURE, LIMITS
from trials.core.tasks.revision.task import RevisionTask


class Share(Struct, kw_only=True):
    successes: int
    trials: int


class ErrorRate(Rate, kw_only=True):
    without_answer: int


class Times(Struct):
    lower_quartile: float | None
    median: float | None
    upper_quartile: float | None
    total: float


class StudyArm(ArmEstimates, kw_only=True):
    oracle: Rate
    errors: dict[str, ErrorRate]
    decisions: int
    # Decisions, by cause.
    failures: dict[str, int]
    # Targets, by keyed action and then by given action.
    confusion: dict[str, dict[str, int]]
    both_of_a_pair: Share
    seconds: Times
    # Whether it showed a memory's own words.
    rewritten: bool = False
    # Decisions that were grounded on those words, and not on their sources. None without the companion arm.
    right_only_as_rewritten: int | None = None


class Ending(Struct):
    outcome: str
    trials: int
    by_arm: dict[str, int]


class BaselineCounts(Struct):
    name: str
    histories: int
    primary: int
    action_only: int


class Breakdown(Share, kw_only=True):
    median_seconds: float | None
    by_arm: dict[str, Share]


class OfKind(Breakdown, kw_only=True):
    kind: str


class OfReader(Breakdown, kw_only=True):
    reader: str


class StudyEstimates(Estimates, kw_only=True):
    conditions: Sequence[StudyArm] = field(name="arms")
    # Every amendment, a withdrawal included, makes a new one.
    version: int
    slug: str
    question: str
    corpus: str
    status: str
    readers: str
    model: str | None
    lock_hash: str
    cautions: list[str]
    word_cap: int
    closed: bool
    unblinded_early: bool
    score_version: int
    amendments: list[AmendmentNote]
    planned: int
    flow: list[Ending]
    # A replacement may have answered those trials since, so the flow need not show them.
    erased_answers: int
    baselines: list[BaselineCounts]
    kinds: list[OfKind]
    by_reader: list[OfReader]
    agreement: dict[str, FieldAgreement]
    # The outcome that goes before the primary one, since a memory that names no sources can earn it too.
    lead_metric: str = "action_only"
    lead_contrasts: Sequence[ArmContrast] = []
    memories: list[MemoryStats] = []


class CellRate(NamedTuple):
    """For comparing studies. It is stored as a list, so no field may move."""

    arm: str
    history: str
    # Nothing reads it, and only an earlier release's analyses have one.
    fingerprint: str
    family: str
    primary: float


def study_results(estimates: StudyEstimates, scorer_version: int) -> Results:
    readers = {"people": "people", "simulated": "SIMULATED readers", "model": estimates.model or ""}[estimates.readers]
    read_by = f"the model {readers}" if estimates.model else readers
    amended = f", amendments: {len(estimates.amendments)}" if estimates.amendments else ""
    amended += ", unblinded early" * estimates.unblinded_early + ", INTERIM" * (not estimates.closed)
    corpus = f"{estimates.corpus}, status {estimates.status}"
    heading = Heading(
        task=RevisionTask.name,
        dataset=corpus,
        scorer_version=scorer_version,
        flags=estimates.flags,
        source=f"Study {estimates.slug}{after_a_name(estimates.flags)}, read by {read_by}{amended}. Corpus {corpus}.",
        imprint=f"Word cap {estimates.word_cap}. Report version {estimates.version}. Lock hash {estimates.lock_hash}",
        warnings=[
            *_about_the_study(estimates),
            *few_clusters_warning(estimates, RevisionTask.words),
            *_about_the_answers(estimates),
            *(warning for memory in estimates.memories for warning in warnings_about(memory)),
            *estimates.cautions,
        ],
        limits=list(LIMITS),
    )
    arms = {
        arm.condition: ArmNote(arm.label, takes_a_rank(arm.condition, arm.label) and arm.ranks != {})
        for arm in estimates.conditions
    }
    return Results(
        heading, [Part(readers, estimates.word_cap, arms, estimates, estimates.memories, estimates.amendments)]
    )


def _about_the_study(estimates: StudyEstimates) -> Iterator[str]:
    if estimates.readers == "simulated":
        yield "The readers are SIMULATED: scripts, and not people or models."
    if estimates.status == ILLUSTRATIVE_FIXTURE:
        yield "The corpus is the illustrative one, whose keys are public. Nothing here compares memory designs."
    if not estimates.closed:
        yield "The study is still open, so every estimate and verdict is interim."
    if estimates.unblinded_early:
        yield "The study was unblinded early: its coordinator could see answers before the close."
    if not estimates.clusters:
        yield "There is no blind trial, so nothing can be estimated."


def _about_the_answers(estimates: StudyEstimates) -> Iterator[str]:
    arms = estimates.conditions
    if missing := sum(row.trials for row in estimates.flow if row.outcome in ("unanswered", "withdrawn")):
        yield f"{missing} of {estimates.planned} planned trials have no answer, which may bias the rates."
    if excluded := [note.reader for note in estimates.amendments if note.reader]:
        yield f"Readers who were excluded: {', '.join(excluded)}. Each verdict is also given with them."
    if estimates.erased_answers:
        yield f"Answers erased because their readers withdrew: {estimates.erased_answers}."
    for gate in (gate for gate in estimates.gates if 0 < gate.clusters < FEWEST_FAMILIES <= estimates.clusters):
        yield f"The gate {gate.name} rests on only {gate.clusters} of the families."
    for arm in arms:
        unusable = arm.failures["no_answer"] // 2
        if unusable > arm.trials / 10:
            yield f"Under {arm.condition}, {unusable} of {arm.trials} trials were malformed, withheld or failed."
    if estimates.clusters:
        yield from (f"{arm.condition} has no blind trial." for arm in arms if not arm.trials)
    yield from (f"{arm.condition} is labelled {arm.label}." for arm in arms if arm.label)
