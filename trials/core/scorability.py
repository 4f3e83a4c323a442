"""Compares a history's stated key with the solver's."""

from trials.core.citation import minimal_needs
from trials.core.corpus import History
from trials.core.key import DecisionKey
from trials.core.solver import NoSolutionError, solve


def why_unscorable(history: History) -> str | None:
    """None if key and solver agree. The reason names fields, never their values, so it is safe to show."""
    try:
        solutions = solve(history.public, history.sealed.logic)
    except NoSolutionError as error:
        return str(error)
    reasons = [
        f"key and solver differ on {', '.join(fields)} for {decision_id}"
        for decision_id, solution in solutions.items()
        if (fields := differing_fields(history.sealed.key[decision_id], solution.key))
    ]
    return "; ".join(reasons) or None


def differing_fields(one: DecisionKey, other: DecisionKey) -> list[str]:
    same = {
        "action": one.action == other.action,
        "option": one.selected_option_id == other.selected_option_id,
        "decisive premises": set(one.decisive_premise_ids) == set(other.decisive_premise_ids),
        "unresolved premises": set(one.unresolved_premise_ids) == set(other.unresolved_premise_ids),
        "needs": minimal_needs(one) == minimal_needs(other),
        "allowed": set(one.allowed) == set(other.allowed),
    }
    return [field for field, equal in same.items() if not equal]
