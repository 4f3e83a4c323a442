"""The tables that a study adds to its report."""

from collections.abc import Iterator, Mapping

from trials.core.formats.tables import Cell, Decimals, Table
from trials.core.reports.report import EXPLORATORY, RATE_COLUMNS, rate_cells, shown_as
from trials.core.reports.study.figures import ArmFigures, Breakdown, StudyFigures, Times
from trials.core.tasks.revision.answer import ACTIONS

CAUSES = ("retrieval", "misapplied", "miscited", "no_answer")

_OUTCOMES = {"action_only": "Action only", "target": "Target", "control": "Control"}
_OUTCOMES |= {"support_in_packet": "Support in packet"}
_FIELDS = {"action": "Action", "option": "Option", "decisive": "Decisive premises"}
_FIELDS |= {"unresolved": "Unresolved premises", "evidence": "Evidence"}
_STATISTICS = {"raw": "Raw agreement", "alpha": "Krippendorff's alpha", "kappa": "Fleiss' kappa", "ac1": "Gwet's AC1"}


def study_tables(figures: StudyFigures, names: Mapping[str, str]) -> dict[str, Table]:
    """`names` holds each arm's name as it is shown."""
    arms = [(names[arm.condition], arm) for arm in figures.conditions]
    return {
        "baselines": Table(
            "Baselines",
            ["Baseline", "Histories", "Primary", "Action only"],
            [[row.name, row.histories, row.primary, row.action_only] for row in figures.baselines],
            "Fixed habits on the same histories. They describe the corpus.",
        ),
        "grounded": Table(
            "Grounded against action only",
            ["Arm", "Trials", "Primary", *_OUTCOMES.values(), "Both of a pair", "Matches"],
            [[name, arm.trials, arm.successes, *_outcomes(arm)] for name, arm in arms],
            f"{EXPLORATORY} Each answer is matched with each answer to the other history of its pair.",
        ),
        "failures": Table(
            "Why decisions failed",
            ["Arm", "Decisions", "Retrieval", "Misapplied", "Miscited", "No usable answer"],
            [[name, arm.decisions, *(arm.failures[cause] for cause in CAUSES)] for name, arm in arms],
            f"{EXPLORATORY} A trial has two decisions.",
        ),
        "errors": Table(
            "Error rates",
            ["Arm", "Error", *RATE_COLUMNS, "With no usable answer"],
            [
                [name, error.replace("_", " "), *rate_cells(rate), rate.without_answer]
                for name, arm in arms
                for error, rate in sorted(arm.errors.items())
            ],
            f"{EXPLORATORY} A malformed, withheld or failed trial counts as the error.",
        ),
        "confusion": Table(
            "The target's action",
            ["Arm", "Keyed", "Gave RETAIN", "Gave REVISE", "Gave DEFER", "No usable answer"],
            [
                [name, keyed, *(arm.confusion[keyed][action] for action in (*ACTIONS, "none"))]
                for name, arm in arms
                for keyed in ACTIONS
            ],
            EXPLORATORY,
        ),
        "kinds": _breakdown("By kind of pair", "Kind", {row.kind: row for row in figures.kinds}, names),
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
                *(
                    [r.outcome.replace("_", " ").capitalize(), r.trials, *map(r.by_arm.get, names)]
                    for r in figures.flow
                ),
                ["Planned", figures.planned, *(sum(row.by_arm[arm] for row in figures.flow) for arm in names)],
            ],
            "The first four are the blind trials, on which every other figure rests.",
        ),
    }


def _outcomes(arm: ArmFigures) -> list[Cell]:
    counts = [arm.outcomes[name].successes for name in _OUTCOMES]
    return [*counts, arm.both_of_a_pair.successes, arm.both_of_a_pair.trials]


def _times(times: Times) -> list[Cell]:
    return [*map(_tenths, (times.median, times.lower_quartile, times.upper_quartile)), round(times.total / 3600, 2)]


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)


def _breakdown(title: str, heading: str, rows: Mapping[str, Breakdown], names: Mapping[str, str]) -> Table:
    def cells(name: str, row: Breakdown) -> list[Cell]:
        shares = [f"{row.by_arm[arm].successes} of {row.by_arm[arm].trials}" for arm in names]
        return [name, row.successes, row.trials, *shares, _tenths(row.median_seconds)]

    columns = [heading, "Primary", "Trials", *names.values(), "Median seconds"]
    return Table(title, columns, [cells(name, row) for name, row in rows.items()], EXPLORATORY)


def _agreement(figures: StudyFigures) -> Iterator[list[Cell]]:
    for field, title in _FIELDS.items():
        found = figures.agreement[field]
        for name in (name for name in _STATISTICS if name in found.intervals):
            ends = [shown_as(Decimals, end) for end in found.intervals[name] or (None, None)]
            value = getattr(found, name)
            shown = "undefined" if value is None else Decimals(value)
            yield [title, _STATISTICS[name], found.n, shown, *ends, found.reasons.get(name)]
