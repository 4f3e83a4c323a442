"""The tables that a study adds to its report."""

from collections.abc import Iterator, Mapping

from trials.core.formats.tables import Cell, Decimals, Percent, Table, Term
from trials.core.reports.study.estimates import Breakdown, StudyEstimates, Times
from trials.core.reports.tables import EXPLORATORY, RATE_COLUMNS, rate_cells, shown_as
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.scoring.metrics import (
    BASELINE_NAMES,
    CAUSE_NAMES,
    KIND_NAMES,
    METRIC_NAMES,
)

_SPLIT = ("retrieval", "rewriting", "reader", "unattributed")
_ENDINGS = {"format_failure": "Malformed", "error": "Call failed", "exposed": "Reader had seen it before"}
_PLANNED_AGAIN = " Trials of a reader who was excluded before the close were planned again, and are here twice."
_FIELDS = {"action": "Action", "option": "Option", "decisive": "Decisive premises"}
_FIELDS |= {"unresolved": "Unresolved premises", "evidence": "Evidence"}
_STATISTICS = {"raw": "Raw agreement", "alpha": "Krippendorff's alpha", "kappa": "Fleiss' kappa", "ac1": "Gwet's AC1"}


def study_tables(estimates: StudyEstimates, names: Mapping[str, str]) -> dict[str, Table]:
    """By the name of each one's file. A table with nothing to say has no rows. `names` are the arms', as shown."""
    arms = [(names[arm.condition], arm) for arm in estimates.conditions]
    readers = {row.reader: row for row in estimates.by_reader}
    return {
        "causes": Table(
            "Memory or reader",
            [
                "Arm",
                "Decisions",
                *(Term(cause.capitalize(), CAUSE_NAMES[cause]) for cause in _SPLIT),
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
    for field, title in _FIELDS.items():
        found = estimates.agreement[field]
        for name in (name for name in _STATISTICS if name in found.intervals):
            ends = [shown_as(Decimals, end) for end in found.intervals[name] or (None, None)]
            value = getattr(found, name)
            shown = "undefined" if value is None else Decimals(value)
            yield [title, _STATISTICS[name], found.n, shown, *ends, found.reasons.get(name)]
