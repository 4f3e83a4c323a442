"""A report as tables, which the page and every download share."""

from collections.abc import Callable, Iterator
from typing import Any

from trials.core.formats.tables import Cell, Decimals, Percent, Points, Table
from trials.core.reports.wording import Report
from trials.core.tasks.revision.answer import ACTIONS

CAUSES = ("retrieval", "misapplied", "miscited", "no_answer")

_EXPLORATORY = "Exploratory."
_RATE = ("Count", "Out of", "Rate", "95% low", "95% high")
_AVERAGED = "A rate is averaged within histories and then families, so it can differ from count over total."
_FIELDS = {"action": "Action", "option": "Option", "decisive": "Decisive premises"}
_FIELDS |= {"unresolved": "Unresolved premises", "evidence": "Evidence"}
_STATISTICS = {"raw": "Raw agreement", "alpha": "Krippendorff's alpha", "kappa": "Fleiss' kappa", "ac1": "Gwet's AC1"}


def tables(report: Report) -> dict[str, Table]:
    names = {arm["arm"]: f"{arm['arm']} ({arm['label']})" if arm["label"] else arm["arm"] for arm in report["arms"]}
    arms = [(names[arm["arm"]], arm) for arm in report["arms"]]
    return {
        "gates": _gates(report, names),
        "contrasts": Table(
            "Other contrasts",
            [
                "Arm",
                "Less",
                "Families",
                "Points",
                "95% low",
                "95% high",
                "Readers low",
                "Readers high",
                "Holm p",
                "Note",
            ],
            [
                [
                    names[c["arm"]],
                    names[c["versus"]],
                    c["families"],
                    *spread(c, Points),
                    _as(Decimals, c["p_holm"]),
                    c["reason"],
                ]
                for c in report["contrasts"]
            ],
            f"{_EXPLORATORY} On the primary outcome. The p-values have Holm's correction, and the intervals none.",
        ),
        "rates": Table(
            "Primary outcome by arm",
            ["Arm", *_RATE, "Oracle", "Note"],
            [[name, *_rate(arm), _as(Percent, arm["oracle"]["estimate"]), arm["reason"]] for name, arm in arms],
            f"{_EXPLORATORY} {_AVERAGED} The oracle is a perfect reader of the same packets, and earned no score.",
        ),
        "baselines": Table(
            "Baselines",
            ["Baseline", "Histories", "Primary", "Action only"],
            [[row["name"], row["histories"], row["primary"], row["action_only"]] for row in report["baselines"]],
            "Fixed habits on the same histories. They describe the corpus.",
        ),
        "grounded": Table(
            "Grounded against action only",
            [
                "Arm",
                "Trials",
                "Primary",
                "Action only",
                "Target",
                "Control",
                "Support in packet",
                "Both of a pair",
                "Matches",
            ],
            [[name, arm["trials"], arm["successes"], *_outcomes(arm)] for name, arm in arms],
            f"{_EXPLORATORY} Each answer is matched with each answer to the other history of its pair.",
        ),
        "failures": Table(
            "Why decisions failed",
            ["Arm", "Decisions", "Retrieval", "Misapplied", "Miscited", "No usable answer"],
            [[name, arm["decisions"], *(arm["failures"][cause] for cause in CAUSES)] for name, arm in arms],
            f"{_EXPLORATORY} A trial has two decisions.",
        ),
        "errors": Table(
            "Error rates",
            ["Arm", "Error", *_RATE, "With no usable answer"],
            [
                [name, error.replace("_", " "), *_rate(figure), figure["without_answer"]]
                for name, arm in arms
                for error, figure in sorted(arm["errors"].items())
            ],
            f"{_EXPLORATORY} A malformed, withheld or failed trial counts as the error.",
        ),
        "confusion": Table(
            "The target's action",
            ["Arm", "Keyed", "Gave RETAIN", "Gave REVISE", "Gave DEFER", "No usable answer"],
            [
                [name, keyed, *(arm["confusion"][keyed][given] for given in (*ACTIONS, "none"))]
                for name, arm in arms
                for keyed in ACTIONS
            ],
            _EXPLORATORY,
        ),
        "kinds": _breakdown("By kind of pair", "kind", report["kinds"], names),
        "readers": _breakdown("By reader", "reader", report["by_reader"], names),
        "time": Table(
            "Time on task",
            ["Arm", "Median seconds", "Lower quartile", "Upper quartile", "Hours in all"],
            [[name, *_times(arm["seconds"])] for name, arm in arms],
        ),
        "agreement": Table(
            "Agreement between the model's repeats" if report["readers"] == "model" else "Agreement",
            ["Field", "Statistic", "Cells", "Value", "95% low", "95% high", "Note"],
            list(_agreement(report)),
            "On the target, in cells with two or more well-formed answers. Intervals leave out one family at a time, "
            "so they describe these readers, and not readers in general. Ids differ between histories, "
            "so except for the action, alpha stays near raw agreement.",
        ),
        "flow": Table(
            "Every planned trial",
            ["Ended as", "Trials", *names.values()],
            [
                *(
                    [r["outcome"].replace("_", " ").capitalize(), r["trials"], *map(r["by_arm"].get, names)]
                    for r in report["flow"]
                ),
                ["Planned", report["planned"], *(sum(r["by_arm"][arm] for r in report["flow"]) for arm in names)],
            ],
            "The first four are the blind trials, on which every other figure rests.",
        ),
    }


def spread(figure: dict[str, Any], kind: Callable[[float], float]) -> list[Cell]:
    """The estimate, its interval over families, and its interval over readers."""
    ends = [*(figure["interval"] or (None, None)), *(figure["reader_interval"] or (None, None))]
    return [_as(kind, value) for value in (figure["estimate"], *ends)]


def _as(kind: Callable[[float], float], value: float | None) -> float | None:
    return None if value is None else kind(value)


def _rate(figure: dict[str, Any]) -> list[Cell]:
    return [figure["successes"], figure["trials"], *spread(figure, Percent)[:3]]


def _gates(report: Report, names: dict[str, str]) -> Table:
    def row(gate: dict[str, Any]) -> list[Cell]:
        kind, side = Points if gate["versus"] else Percent, "above" if gate["below"] is None else "below"
        subject = " less ".join(names[arm] for arm in (gate["arm"], gate["versus"]) if arm)
        verdicts = gate["verdict"], (gate["as_locked"] or gate)["verdict"]
        return [
            gate["name"],
            f"{gate['metric']}, {subject}, {side}",
            kind(gate[side]),
            *spread(gate, kind),
            gate["families"],
            *verdicts,
        ]

    columns = ["Gate", "On", "Margin", "Estimate", "95% low", "95% high", "Readers low", "Readers high"]
    note = "Differences are in percentage points. As locked sets every correction and exclusion aside."
    note += "".join(f" {gate['name']}: {gate['reason']}" for gate in report["gates"] if gate["reason"])
    return Table("Gates", [*columns, "Families", "Verdict", "As locked"], [row(gate) for gate in report["gates"]], note)


def _outcomes(arm: dict[str, Any]) -> list[Cell]:
    counts = [arm["outcomes"][name]["successes"] for name in ("action_only", "target", "control", "support_in_packet")]
    return [*counts, arm["both_of_a_pair"]["successes"], arm["both_of_a_pair"]["trials"]]


def _times(seconds: dict[str, Any]) -> list[Cell]:
    spans = [_as(_tenths, seconds[name]) for name in ("median", "lower_quartile", "upper_quartile")]
    return [*spans, round(seconds["total"] / 3600, 2)]


def _tenths(value: float) -> float:
    return round(value, 1)


def _breakdown(title: str, key: str, rows: list[dict[str, Any]], names: dict[str, str]) -> Table:
    def cells(row: dict[str, Any]) -> list[Cell]:
        shares = [f"{counts['successes']} of {counts['trials']}" for counts in map(row["by_arm"].get, names)]
        return [row[key], row["successes"], row["trials"], *shares, _as(_tenths, row["median_seconds"])]

    columns = [key.capitalize(), "Primary", "Trials", *names.values(), "Median seconds"]
    return Table(title, columns, [cells(row) for row in rows], _EXPLORATORY)


def _agreement(report: Report) -> Iterator[list[Cell]]:
    for field, title in _FIELDS.items():
        found = report["agreement"][field]
        for name in (name for name in _STATISTICS if name in found):
            ends = [_as(Decimals, end) for end in found["intervals"][name] or (None, None)]
            value = "undefined" if found[name] is None else Decimals(found[name])
            yield [title, _STATISTICS[name], found["n"], value, *ends, found["reasons"].get(name)]
