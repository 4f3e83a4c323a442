"""The tables that a study adds to its report."""

from collections.abc import Iterator, Mapping

from trials.core.formats.tables import Cell, Decimals, Percent, Table
from trials.core.formats.terms import Term
from trials.core.reports.report import EXPLORATORY, RATE_COLUMNS, rate_cells, shown_as
from trials.core.reports.study.figures import Breakdown, StudyArm, StudyEstimates, Times
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.scoring.names import BASELINE_NAMES, CAUSE_NAMES, KIND_NAMES, METRIC_NAMES
from trials.core.tasks.revision.scoring.score import CAUSE_MEANINGS, CLAIMED_SHARE, EVIDENCE_SHARE
from trials.core.tasks.revision.task import metric_heading

_CAUSES: dict[str, str] = {cause: Term(cause.capitalize(), CAUSE_NAMES[cause]) for cause in CAUSE_MEANINGS}
_CAUSES["no_answer"] = CAUSE_NAMES["no_answer"]
_SPLIT = ("retrieval", "rewriting", "reader", "unattributed")
_OUTCOMES = {name: metric_heading(name) for name in ("action_only", "target", "control", "support_in_packet")}
_PRIMARY = metric_heading("primary")
_PAIR_COLUMNS = (Term("Both of a pair", "Pairs fully right"), Term("Matches", "Out of pairs"))
_ENDINGS = {"format_failure": "Malformed", "error": "Call failed", "exposed": "Reader had seen it before"}
_PLANNED_AGAIN = " Trials of a reader who was excluded before the close were planned again, and are here twice."
_FIELDS = {"action": "Action", "option": "Option", "decisive": "Decisive premises"}
_FIELDS |= {"unresolved": "Unresolved premises", "evidence": "Evidence"}
_STATISTICS = {"raw": "Raw agreement", "alpha": "Krippendorff's alpha", "kappa": "Fleiss' kappa", "ac1": "Gwet's AC1"}


def causes_in(figures: StudyEstimates) -> list[str]:
    """Those that a decision of this study could have."""
    return [cause for cause in _CAUSES if cause in figures.conditions[0].failures]


def study_tables(figures: StudyEstimates, names: Mapping[str, str]) -> dict[str, Table]:
    """`names` holds each arm's name as it is shown."""
    arms = [(names[arm.condition], arm) for arm in figures.conditions]
    causes = causes_in(figures)
    claimed = [metric_heading(CLAIMED_SHARE)] if CLAIMED_SHARE in figures.conditions[0].outcomes else []
    return {
        "causes": Table(
            "Memory or reader",
            [
                "Arm",
                "Decisions",
                *(_CAUSES[cause] for cause in _SPLIT),
                Term("Reverse of rewriting", "Gained in rewording"),
            ],
            [
                [name, arm.decisions, *(arm.failures[cause] for cause in _SPLIT), arm.right_only_as_rewritten]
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
            ["Baseline", "Histories", _PRIMARY, _OUTCOMES["action_only"]],
            [
                [Term(row.name, BASELINE_NAMES[row.name]), row.histories, row.primary, row.action_only]
                for row in figures.baselines
            ],
            "Fixed habits on the same histories. They describe the corpus.",
        ),
        "grounded": Table(
            "Fully right answers against right actions",
            ["Arm", "Trials", _PRIMARY, *_OUTCOMES.values(), *_PAIR_COLUMNS, metric_heading(EVIDENCE_SHARE), *claimed],
            [[name, arm.trials, arm.successes, *_outcomes(arm)] for name, arm in arms],
            f"{EXPLORATORY} Each answer is matched with each answer to the other history of its pair, if "
            "that was read under the same arm.",
        ),
        "failures": Table(
            "Why decisions failed",
            ["Arm", "Decisions", *(_CAUSES[cause] for cause in causes)],
            [[name, arm.decisions, *(arm.failures[cause] for cause in causes)] for name, arm in arms],
            f"{EXPLORATORY} A trial has two decisions.",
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
        "kinds": _breakdown("By kind of pair", "Kind", {_kind(row.kind): row for row in figures.kinds}, names),
        "readers": _breakdown("By reader", "Reader", {row.reader: row for row in figures.by_reader}, names),
        "time": Table(
            "Time on task",
            ["Arm", "Median seconds", "Lower quartile", "Upper quartile", "Hours in all"],
            [[name, *_times(arm.seconds)] for name, arm in arms],
        ),
        "agreement": Table(
            "Agreement between the model's repeats" if figures.readers == "model" else "Agreement",
            ["Field", "Statistic", "Cells", "Value", "95% low", "95% high", "Note"],
            list(_agreement(figures)),
            "On the target, in cells with two or more well-formed answers. Intervals leave out one family at a time, "
            "so they describe these readers, and not readers in general. Ids differ between histories, "
            "so except for the action, alpha stays near raw agreement.",
        ),
        "flow": Table(
            "Every planned trial",
            ["Ended as", "Trials", *names.values()],
            [
                *([_ending(r.outcome), r.trials, *map(r.by_arm.get, names)] for r in figures.flow),
                ["Planned", figures.planned, *(sum(row.by_arm[arm] for row in figures.flow) for arm in names)],
            ],
            "The first four are the blind trials, on which every other figure rests."
            + _PLANNED_AGAIN * any(note.reader for note in figures.amendments),
        ),
    }


def _kind(kind: str) -> str:
    return Term(kind, KIND_NAMES.get(kind, kind))


def _ending(outcome: str) -> Term:
    return Term(outcome.replace("_", " ").capitalize(), _ENDINGS.get(outcome, ""))


def _outcomes(arm: StudyArm) -> list[Cell]:
    rates = (arm.outcomes[name] for name in _OUTCOMES)
    counts = [rate.successes if rate.trials == arm.trials else None for rate in rates]
    share = shown_as(Percent, arm.outcomes[EVIDENCE_SHARE].estimate) if EVIDENCE_SHARE in arm.outcomes else None
    claimed = [shown_as(Percent, arm.outcomes[CLAIMED_SHARE].estimate)] if CLAIMED_SHARE in arm.outcomes else []
    pairs = arm.both_of_a_pair
    return [*counts, pairs.successes if pairs.trials else "none", pairs.trials, share, *claimed]


def _times(times: Times) -> list[Cell]:
    return [*map(_tenths, (times.median, times.lower_quartile, times.upper_quartile)), round(times.total / 3600, 2)]


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)


def _breakdown(title: str, heading: str, rows: Mapping[str, Breakdown], names: Mapping[str, str]) -> Table:
    def cells(name: str, row: Breakdown) -> list[Cell]:
        shares = [f"{row.by_arm[arm].successes} of {row.by_arm[arm].trials}" for arm in names]
        return [name, row.successes, row.trials, *shares, _tenths(row.median_seconds)]

    columns = [heading, _PRIMARY, "Trials", *names.values(), "Median seconds"]
    return Table(title, columns, [cells(name, row) for name, row in rows.items()], EXPLORATORY)


def _agreement(figures: StudyEstimates) -> Iterator[list[Cell]]:
    for field, title in _FIELDS.items():
        found = figures.agreement[field]
        for name in (name for name in _STATISTICS if name in found.intervals):
            ends = [shown_as(Decimals, end) for end in found.intervals[name] or (None, None)]
            value = getattr(found, name)
            shown = "undefined" if value is None else Decimals(value)
            yield [title, _STATISTICS[name], found.n, shown, *ends, found.reasons.get(name)]
