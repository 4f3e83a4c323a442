"""The estimates, warnings and tables that a study adds. A new field needs a default, so that stored ones load."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from trials.core.formats.tables import Cell, Decimals, Percent, Table, Term
from trials.core.memory.built_in import takes_a_rank
from trials.core.memory.effort import MemoryStats
from trials.core.reports.estimates import (
    AmendmentNote,
    ArmContrast,
    ArmEstimates,
    CategoryEstimate,
    Estimates,
    Part,
    Results,
)
from trials.core.reports.findings import few_clusters_warning, warnings_about
from trials.core.reports.table import ArmNote, Heading
from trials.core.reports.tables import EXPLORATORY, RATE_COLUMNS, rate_cells, shown_as
from trials.core.runs.protocol import after_a_name
from trials.core.stats.values import FieldAgreement, Rate
from trials.core.studies.planner import FEWEST_FAMILIES
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.instructions import ILLUSTRATIVE_FIXTURE, KEYS_ARE_PUBLIC, LIMITS, PUBLIC_KEYS
from trials.core.tasks.revision.metrics import BASELINE_NAMES, CAUSE_NAMES, KIND_NAMES, METRIC_NAMES
from trials.core.tasks.revision.task import RevisionTask

_SPLIT_CAUSES = ("retrieval", "rewriting", "reader", "unattributed")
_ENDINGS = {"format_failure": "Malformed", "error": "Call failed", "exposed": "Reader had seen it before"}
_PLANNED_AGAIN = " Trials of a reader who was excluded before the close were planned again, and are here twice."
_FIELDS = {"action": "Action", "option": "Option", "decisive": "Decisive premises"}
_FIELDS |= {"unresolved": "Unresolved premises", "evidence": "Evidence"}
_STATISTICS = {"raw": "Raw agreement", "alpha": "Krippendorff's alpha", "kappa": "Fleiss' kappa", "ac1": "Gwet's AC1"}


class Successes(Struct, kw_only=True):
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
    # Failed decisions, by cause.
    failures: dict[str, int]
    # Counts of targets, by the key's action and then by the reader's.
    confusion: dict[str, dict[str, int]]
    both_of_a_pair: Successes
    seconds: Times
    # Whether the arm showed a memory's own words.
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


class Breakdown(Successes, kw_only=True):
    median_seconds: float | None
    by_arm: dict[str, Successes]


class OfKind(Breakdown, kw_only=True):
    kind: str


class OfReader(Breakdown, kw_only=True):
    reader: str


class StudyEstimates(Estimates, kw_only=True):
    conditions: Sequence[StudyArm] = field(name="arms")
    # The report's version. Every amendment, including a withdrawal, increases it.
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
    # The metric shown before the primary one, since a memory that names no sources can score on it too.
    lead_metric: str = "action_only"
    lead_contrasts: Sequence[ArmContrast] = []
    memories: list[MemoryStats] = []
    # By level, on threads. The default is not UNSET, so that `verify` accepts an older bundle that has none.
    categories: dict[str, list[CategoryEstimate]] = {}


class CellRate(NamedTuple):
    """One cell's success rate, for comparing studies. It is stored as a list, so no field may move."""

    arm: str
    history: str
    # Unused. Only analyses from earlier releases fill it.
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
            *_study_warnings(estimates),
            *few_clusters_warning(estimates, RevisionTask.words),
            *_answer_warnings(estimates),
            *(warning for memory in estimates.memories for warning in warnings_about(memory)),
            *estimates.cautions,
        ],
        limits=list(LIMITS),
    )
    arms = {
        arm.condition: ArmNote(arm.label, takes_a_rank(arm.condition, arm.label) and arm.ranks != {}, search=arm.search)
        for arm in estimates.conditions
    }
    part = Part(readers, estimates.word_cap, arms, estimates, estimates.memories, estimates.amendments)
    return Results(heading, [part])


def _study_warnings(estimates: StudyEstimates) -> Iterator[str]:
    if estimates.readers == "simulated":
        yield "The readers are SIMULATED: scripts, and not people or models."
    if estimates.status == ILLUSTRATIVE_FIXTURE:
        yield "The corpus is the illustrative one, whose keys are public. Nothing here compares memory designs."
    if estimates.status == PUBLIC_KEYS:
        yield KEYS_ARE_PUBLIC
    if not estimates.closed:
        yield "The study is still open, so every estimate and verdict is interim."
    if estimates.unblinded_early:
        yield "The study was unblinded early: its coordinator could see answers before the close."
    if not estimates.clusters:
        yield "There is no blind trial, so nothing can be estimated."


def _answer_warnings(estimates: StudyEstimates) -> Iterator[str]:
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


def study_tables(estimates: StudyEstimates, names: Mapping[str, str]) -> dict[str, Table]:
    """Return a study's own tables, by file name. Some may have no rows. `names` has each arm's display name."""
    arms = [(names[arm.condition], arm) for arm in estimates.conditions]
    readers = {row.reader: row for row in estimates.by_reader}
    return {
        "causes": Table(
            "Memory or reader",
            [
                "Arm",
                "Decisions",
                *(Term(cause.capitalize(), CAUSE_NAMES[cause]) for cause in _SPLIT_CAUSES),
                Term("Reverse of rewriting", "Gained in rewording"),
            ],
            [
                [name, arm.decisions, *(arm.failures[cause] for cause in _SPLIT_CAUSES), arm.right_only_as_rewritten]
                for name, arm in arms
                if arm.rewritten
            ],
            f"{EXPLORATORY} Decisions that failed on a memory's own words. The memory lacked it (retrieval) if the "
            "messages behind those words did not hold enough. It was lost in rewording (rewriting) if they did, and "
            "the same model was right on them. The reader failed if it was wrong on them too. To tell takes a model, "
            "the companion arm and a memory that names its sources. The last column counts the reverse, decisions "
            "that were right on the memory's words and wrong on the messages, and so shows how much of rewriting is "
            "chance.",
        ),
        "baselines": Table(
            "Baselines",
            ["Baseline", "Histories", _heading("primary"), _heading("action_only")],
            [
                [Term(row.name, BASELINE_NAMES[row.name]), row.histories, row.primary, row.action_only]
                for row in estimates.baselines
            ],
            "Fixed habits on the same histories. They describe the corpus.",
        ),
        "oracle": Table(
            "A perfect reader of the same packets",
            ["Arm", Term("Oracle", "A perfect reader")],
            [[name, Percent(arm.oracle.estimate)] for name, arm in arms if arm.oracle.estimate is not None],
            "The oracle's rate of fully right answers. It earned no score, and cannot read a memory's own words.",
        ),
        "pairs": Table(
            "Pairs fully right",
            ["Arm", Term("Both of a pair", "Both fully right"), Term("Matches", "Out of pairs")],
            [[name, pairs.successes, pairs.trials] for name, arm in arms if (pairs := arm.both_of_a_pair).trials],
            f"{EXPLORATORY} Each answer is matched with each answer to the other history of its pair, if "
            "that was read under the same arm.",
        ),
        "errors": Table(
            "Error rates",
            ["Arm", "Error", *RATE_COLUMNS, "With no usable answer"],
            [
                [name, Term(error.replace("_", " "), METRIC_NAMES[error]), *rate_cells(rate), rate.without_answer]
                for name, arm in arms
                for error, rate in sorted(arm.errors.items())
            ],
            f"{EXPLORATORY} A malformed, withheld or failed trial counts as the error.",
        ),
        "confusion": Table(
            "The target's action",
            ["Arm", Term("Keyed", "The key said"), "Gave RETAIN", "Gave REVISE", "Gave DEFER", "No usable answer"],
            [
                [name, keyed, *(arm.confusion[keyed][action] for action in (*ACTIONS, "none"))]
                for name, arm in arms
                for keyed in ACTIONS
            ],
            EXPLORATORY,
        ),
        "kinds": _breakdown("By kind of pair", "Kind", {_kind(row.kind): row for row in estimates.kinds}, names),
        "readers": _breakdown("By reader", "Reader", readers if len(readers) > 1 else {}, names),
        "time": Table(
            "Time on task",
            ["Arm", "Median seconds", "Lower quartile", "Upper quartile", "Hours in all"],
            [[name, *_times(arm.seconds)] for name, arm in arms if estimates.readers != "model"],
        ),
        "agreement": Table(
            "Agreement between the model's repeats" if estimates.readers == "model" else "Agreement",
            ["Field", "Statistic", "Cells", "Value", "95% low", "95% high", "Note"],
            list(_agreement(estimates)) if any(field.n for field in estimates.agreement.values()) else [],
            "On the target, in cells with two or more well-formed answers. Intervals leave out one family at a time, "
            "so they describe these readers, and not readers in general. Ids differ between histories, "
            "so except for the action, alpha stays near raw agreement.",
        ),
        "flow": Table(
            "Every planned trial",
            ["Ended as", "Trials", *names.values()],
            [
                *([_ending(r.outcome), r.trials, *map(r.by_arm.get, names)] for r in estimates.flow),
                ["Planned", estimates.planned, *(sum(row.by_arm[arm] for row in estimates.flow) for arm in names)],
            ],
            "The first four are the blind trials, on which every other figure rests."
            + _PLANNED_AGAIN * any(note.reader for note in estimates.amendments),
        ),
    }


def _heading(metric: str) -> Term:
    return Term(metric.replace("_", " ").capitalize(), METRIC_NAMES[metric])


def _kind(kind: str) -> str:
    return Term(kind, KIND_NAMES.get(kind, kind))


def _ending(outcome: str) -> Term:
    return Term(outcome.replace("_", " ").capitalize(), _ENDINGS.get(outcome, ""))


def _times(times: Times) -> list[Cell]:
    return [*map(_tenths, (times.median, times.lower_quartile, times.upper_quartile)), round(times.total / 3600, 2)]


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)


def _breakdown(title: str, heading: str, rows: Mapping[str, Breakdown], names: Mapping[str, str]) -> Table:
    def cells(name: str, row: Breakdown) -> list[Cell]:
        shares = [f"{row.by_arm[arm].successes} of {row.by_arm[arm].trials}" for arm in names]
        return [name, row.successes, row.trials, *shares, _tenths(row.median_seconds)]

    columns = [heading, _heading("primary"), "Trials", *names.values(), "Median seconds"]
    return Table(title, columns, [cells(name, row) for name, row in rows.items()], EXPLORATORY)


def _agreement(estimates: StudyEstimates) -> Iterator[list[Cell]]:
    for key, title in _FIELDS.items():
        found = estimates.agreement[key]
        for name in (name for name in _STATISTICS if name in found.intervals):
            ends = [shown_as(Decimals, end) for end in found.intervals[name] or (None, None)]
            value = getattr(found, name)
            shown = "undefined" if value is None else Decimals(value)
            yield [title, _STATISTICS[name], found.n, shown, *ends, found.reasons.get(name)]
