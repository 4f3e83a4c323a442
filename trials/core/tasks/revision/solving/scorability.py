"""Compares a history's stated key with the solver's."""

from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.key import DecisionKey
from trials.core.tasks.revision.scoring.citation import minimal_needs
from trials.core.tasks.revision.solving.solver import NoSolutionError, solve


def why_unscorable(history: History) -> str | None:
    """None if key and solver agree. The reason names fields, never their values, so it is safe to show."""
    try:
        solutions = solve(history.labelled, history.sealed.logic)
    except NoSolutionError as error:
        return str(error)
    reasons = [
        f"key and solver differ on {', '.join(fields)} for {decision_id}"
        for decision_id, solution in solutions.items()
        if (fields := differing_fields(history.sealed.key[decision_id], solution.key))
    ]
    return "; ".join(reasons) or None


def disagreements(history: History) -> list[str]:
    """Each value on which key and solver differ. Only for someone who has the key in front of them."""
    try:
        solutions = solve(history.labelled, history.sealed.logic)
    except NoSolutionError:
        return []
    lines = []
    for decision_id, solution in solutions.items():
        stated = history.sealed.key[decision_id]
        for field in differing_fields(stated, solution.key):
            ours, theirs = (_spelled(_comparable(key)[field]) for key in (stated, solution.key))
            lines.append(f"For {field} of {decision_id}, the key has {ours}, and the solver gives {theirs}.")
    return lines


def differing_fields(one: DecisionKey, other: DecisionKey) -> list[str]:
    others = _comparable(other)
    return [field for field, value in _comparable(one).items() if value != others[field]]


def _comparable(key: DecisionKey) -> dict[str, object]:
    return {
        "action": key.action,
        "option": key.selected_option_id,
        "decisive premises": set(key.decisive_premise_ids),
        "unresolved premises": set(key.unresolved_premise_ids),
        "needs": minimal_needs(key),
        "allowed": set(key.allowed),
    }


def _spelled(value: object) -> str:
    if isinstance(value, set | frozenset):
        members = (member if isinstance(member, str) else " or ".join(sorted(member)) for member in value)
        return ", ".join(sorted(members)) or "none"
    return "none" if value is None else str(value)
