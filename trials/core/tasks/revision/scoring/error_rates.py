"""The five kinds of error that tables and reports count."""

from trials.core.tasks.revision.answer import Answer
from trials.core.tasks.revision.key import Sealed


def errors_in(answer: Answer | None, sealed: Sealed) -> dict[str, bool]:
    """Whether the answer makes each error that this history can show. No answer at all makes every one."""
    chosen = {part.decision_id: (part.action, part.selected_option_id) for part in (answer.decisions if answer else ())}
    action = chosen.get(sealed.target, (None,))[0]
    control = sealed.key[sealed.control]
    errors = {
        "REVISE": {"missed_revision": action != "REVISE", "needless_deferral": action in ("DEFER", None)},
        "RETAIN": {"false_revision": action in ("REVISE", None), "needless_deferral": action in ("DEFER", None)},
        "DEFER": {"false_commitment": action != "DEFER"},
    }[sealed.target_key.action]
    return errors | {"control_damage": chosen.get(sealed.control) != (control.action, control.selected_option_id)}
