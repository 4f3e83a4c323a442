"""The revision task's metrics and causes of failure, with the plain names that pages give them."""

from collections.abc import Callable
from typing import Any

from trials.core.runs.trace import Grade
from trials.core.tasks.revision.answer import Answer
from trials.core.tasks.revision.corpus import Sealed
from trials.core.tasks.task import Causes, Metric, Metrics

EVIDENCE_SHARE = "evidence_share"
CLAIMED_SHARE = "claimed_share"
PAIR_CORRECT = "pair_correct"
FAILURE_NAMES = {
    "action": "Wrong action",
    "option": "Wrong option",
    "premises": "Wrong decisive premises",
    "unresolved": "Wrong unresolved premises",
    "support_set": "Citation not accepted",
    "not_in_packet": "Cited what was not shown",
    "format": "Malformed answer",
}
CAUSE_NAMES = {
    "retrieval": "Memory lacked it",
    "misapplied": "Policy misapplied",
    "miscited": "Right but miscited",
    "rewriting": "Lost in rewording",
    "reader": "Reader failed",
    "unattributed": "Cause unknown",
    "format": "Malformed answer",
    "withheld": "Withheld",
    "refused": "Refused",
    "error": "Call failed",
    "no_answer": "No usable answer",
}
KIND_NAMES = {"cc": "Changed constraint", "we": "Withdrawn evidence", "se": "Scoped exception", "vt": "Update's timing"}
BASELINE_NAMES = {"always_retain": "Always keep", "always_revise": "Always change", "always_defer": "Always defer"}

# For each error on the target: the keyed actions under which it can occur, and the answered actions that commit it.
TARGET_ERRORS = {
    "missed_revision": ({"REVISE"}, {"RETAIN", "DEFER"}),
    "false_revision": ({"RETAIN"}, {"REVISE"}),
    "false_commitment": ({"DEFER"}, {"RETAIN", "REVISE"}),
    "needless_deferral": ({"RETAIN", "REVISE"}, {"DEFER"}),
}


def _field(name: str) -> Callable[[Grade], float | None]:
    return lambda grade: grade.score.get(name)


def _causes(grade: Grade, absence: str) -> list[str]:
    """Return each failed decision's cause. A malformed, withheld, refused or failed answer counts as `no_answer`."""
    if grade.score["format_error"]:
        return ["no_answer"] * 2
    return [decision["cause"] for decision in grade.score["decisions"] if decision["cause"]]


def _error(name: str, title: str, note: str) -> Metric:
    """Declare an error metric. `errors_in` computes its value from the answer and the key."""
    return Metric(name, title, note=note, lower_is_better=True, is_error=True)


# A metric here may read `grade.score` and `grade.success` alone, since a person's answer has no trace.
METRICS = Metrics(
    [
        Metric(
            "primary",
            "Fully right answers",
            _field("primary"),
            ranks=True,
            leads=True,
            by_category=True,
            note="A fully right answer has both decisions right, with the records that prove them.",
        ),
        Metric("target", "Fully right targets", _field("target")),
        Metric("control", "Fully right controls", _field("control")),
        Metric(
            "action_only",
            "Right actions",
            _field("action_only"),
            note="Both actions and options are right, whatever was cited. Always retaining earns about half of this.",
        ),
        Metric("support_in_packet", "Packets with the proof", _field("support_in_packet")),
        Metric(
            EVIDENCE_SHARE,
            "Evidence kept",
            _field(EVIDENCE_SHARE),
            of_evidence=True,
            is_fraction=True,
            by_category=True,
        ),
        Metric(CLAIMED_SHARE, "Evidence claimed", _field(CLAIMED_SHARE), is_fraction=True, claim_on=EVIDENCE_SHARE),
        Metric(
            PAIR_CORRECT,
            "Pairs with right actions",
            both_score="action_only",
            ranks=True,
            leads=True,
            chance=0.25,
            note="A pair counts if the actions and options are right on both its histories, whatever was cited. It "
            "shows whether the memory carried the change. No fixed answer earns any, and a coin earns 25.0%.",
        ),
        _error("missed_revision", "Missed changes", "The target was not revised, out of targets keyed REVISE."),
        _error("false_revision", "Needless changes", "The target was revised, out of targets keyed RETAIN."),
        _error("false_commitment", "Missed deferrals", "The target was not deferred, out of targets keyed DEFER."),
        _error("needless_deferral", "Needless deferrals", "The target was deferred, out of targets not keyed DEFER."),
        _error("control_damage", "Wrong controls", "The control's action or option was wrong, out of all trials."),
    ],
    success="primary",
    causes=Causes(CAUSE_NAMES, _causes, unit="decision", per_trial=2),
)
METRIC_NAMES = {metric.name: metric.title for metric in METRICS}
ERROR_MEANINGS = {metric.name: metric.note for metric in METRICS if metric.is_error}
# A gate cannot rest on what a memory only claims.
GATE_METRICS = [metric.name for metric in METRICS if not metric.claim_on]


def errors_in(answer: Answer | None, sealed: Sealed) -> dict[str, bool]:
    """Return whether the answer makes each error that is possible on this history. A missing answer makes them all."""
    chosen = {part.decision_id: (part.action, part.selected_option_id) for part in (answer.decisions if answer else ())}
    action = chosen.get(sealed.target, (None,))[0]
    control = sealed.key[sealed.control]
    errors = {
        error: action is None or action in wrong
        for error, (keyed, wrong) in TARGET_ERRORS.items()
        if sealed.target_key.action in keyed
    }
    return errors | {"control_damage": chosen.get(sealed.control) != (control.action, control.selected_option_id)}


def grade_of(score: dict[str, Any]) -> Grade:
    """Return the grade of an answer that did not come from a run. `score` is a `Score` as plain JSON."""
    return Grade(success=bool(score["primary"]), draft_grade=None, score=score)
