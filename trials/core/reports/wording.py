"""A report's sentences."""

from collections.abc import Iterator
from typing import Any

from trials.core.formats.tables import Percent, Points
from trials.core.studies.planner import FEWEST_FAMILIES
from trials.core.tasks.revision.claims import ILLUSTRATIVE_FIXTURE, LIMITS

Report = dict[str, Any]

_OPENINGS = {"MET": "Met", "NOT_MET": "Not met", "INCONCLUSIVE": "Inconclusive", "NOT_TESTED": "Not tested"}


def with_words(report: Report) -> Report:
    gates = [gate | {"sentence": sentence(gate)} for gate in report["gates"]]
    return report | {"gates": gates, "warnings": list(_warnings(report)), "limits": list(LIMITS)}


def source(report: Report) -> str:
    """Goes with every chart and table, since each may be published alone."""
    readers = {"people": "people", "simulated": "SIMULATED readers", "model": f"the model {report['model']}"}
    amended = f", amendments: {len(report['amendments'])}" if report["amendments"] else ""
    amended += ", unblinded early" * report["unblinded_early"] + ", INTERIM" * (not report["closed"])
    return (
        f"Study {report['slug']}, read by {readers[report['readers']]}{amended}. "
        f"Corpus {report['corpus']}, status {report['status']}."
    )


def sentence(gate: dict[str, Any]) -> str:
    shown, unit = (Points, " points") if gate["versus"] else (Percent, "")
    side = "above" if gate["below"] is None else "below"
    subject = f"{gate['arm']} less {gate['versus']}" if gate["versus"] else gate["arm"]
    parts = [
        f"{_OPENINGS[gate['verdict']]}: {gate['metric']} for {subject} had to be {side} {shown(gate[side])}{unit}."
    ]
    if gate["estimate"] is not None:
        spans = [
            f"{shown(gate[key][0])} to {shown(gate[key][1])} over {over}"
            for key, over in (("interval", f"{gate['families']} families"), ("reader_interval", "readers"))
            if gate[key]
        ]
        parts.append(f"It was {shown(gate['estimate'])}{unit}" + (f" (95%: {'; '.join(spans)})." if spans else "."))
    parts += filter(None, (gate["reason"], gate["reader_reason"]))
    if locked := gate.get("as_locked"):
        estimate = "" if locked["estimate"] is None else f", at {shown(locked['estimate'])}{unit}"
        parts.append(f"As locked, with no correction or exclusion, it is {locked['verdict']}{estimate}.")
    return " ".join(parts)


def _warnings(report: Report) -> Iterator[str]:
    flow = {row["outcome"]: row["trials"] for row in report["flow"]}
    if report["readers"] == "simulated":
        yield "The readers are SIMULATED: scripts, and not people or models."
    if report["status"] == ILLUSTRATIVE_FIXTURE:
        yield "The corpus is the illustrative one, whose keys are public. Nothing here compares memory designs."
    if not report["closed"]:
        yield "The study is still open, so every figure and verdict is interim."
    if report["unblinded_early"]:
        yield "The study was unblinded early: its coordinator could see answers before the close."
    if not report["families"]:
        yield "There is no blind trial, so nothing can be estimated."
    elif report["families"] < FEWEST_FAMILIES:
        yield f"Families are the independent unit, and only {report['families']} were read. Aim for 10."
    if missing := flow["unanswered"] + flow["withdrawn"]:
        yield f"{missing} of {report['planned']} planned trials have no answer, which may bias the rates."
    if report["erased_answers"]:
        yield f"Answers erased because their readers withdrew: {report['erased_answers']}."
    for gate in (gate for gate in report["gates"] if 0 < gate["families"] < FEWEST_FAMILIES <= report["families"]):
        yield f"The gate {gate['name']} rests on only {gate['families']} of the families."
    for arm in report["arms"]:
        unusable = arm["failures"]["no_answer"] // 2
        if unusable > arm["trials"] / 10:
            yield f"Under {arm['arm']}, {unusable} of {arm['trials']} trials were malformed, withheld or failed."
    if report["families"]:
        yield from (f"{arm['arm']} has no blind trial." for arm in report["arms"] if not arm["trials"])
    yield from (f"{arm['arm']} is labelled {arm['label']}." for arm in report["arms"] if arm["label"])
    yield from report["cautions"]
