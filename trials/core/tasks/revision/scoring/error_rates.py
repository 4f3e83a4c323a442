"""The five kinds of error that tables and reports count."""

from trials.core.tasks.revision.answer import Answer
from trials.core.tasks.revision.key import Sealed

# For each error on the target: the keyed actions that can show it, and the answers that make it.
TARGET_ERRORS = {
    "missed_revision": ({"REVISE"}, {"RETAIN", "DEFER"}),
    "false_revision": ({"RETAIN"}, {"REVISE"}),
    "false_commitment": ({"DEFER"}, {"RETAIN", "REVISE"}),
    "needless_deferral": ({"RETAIN", "REVISE"}, {"DEFER"}),
}


def errors_in(answer: Answer | None, sealed: Sealed) -> dict[str, bool]:
    """Whether the answer makes each error that this history can show. No answer at all makes every one."""
    chosen = {part.decision_id: (part.action, part.selected_option_id) for part in (answer.decisions if answer else ())}
    action = chosen.get(sealed.target, (None,))[0]
    control = sealed.key[sealed.control]
    errors = {
        error: action is None or action in wrong
        for error, (keyed, wrong) in TARGET_ERRORS.items()
        if sealed.target_key.action in keyed
    }
    return errors | {"control_damage": chosen.get(sealed.control) != (control.action, control.selected_option_id)}
