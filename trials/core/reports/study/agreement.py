"""Agreement on each field of the target decision. Controls always retain, so they would flatter it."""

from collections.abc import Iterable, Sequence

from trials.core.stats.agreement import Unit, agreement
from trials.core.stats.values import FieldAgreement
from trials.core.tasks.revision.answer import ACTIONS, DecisionAnswer

_SETS = {"decisive": "decisive_premise_ids", "unresolved": "unresolved_premise_ids", "evidence": "evidence_ids"}


def agreement_by_field(cells: Iterable[tuple[str, Sequence[DecisionAnswer]]]) -> dict[str, FieldAgreement]:
    """`cells` holds each cell's family and its readers' well-formed answers for the target."""
    found = list(cells)

    def units(field: str, *, is_set: bool) -> list[Unit]:
        return [
            Unit(family, [frozenset(getattr(a, field) if is_set else [getattr(a, field)]) for a in answers])
            for family, answers in found
        ]

    return {
        "action": agreement(units("action", is_set=False), categories=len(ACTIONS)),
        "option": agreement(units("selected_option_id", is_set=False)),
        **{name: agreement(units(field, is_set=True)) for name, field in _SETS.items()},
    }
