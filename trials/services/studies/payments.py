"""What a coordinator needs to pay the people who came from a crowd platform. Nothing here tells an outcome."""

import re
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

from django.db.models import Sum

from trials.core.studies.recruitment import ERASED
from trials.errors import ConflictError
from trials.models import Recruit, Study, User, log

# In place of the id of a reader who did not come by the join link. No id can hold brackets.
INVITED = "(invited)"
_CENT = Decimal("0.01")


class Payment(NamedTuple):
    """A row of payments.csv."""

    platform_id: str
    reader: str
    status: str
    trials_answered: int
    # On every trial that they opened, the qualification round included.
    active_minutes: float
    # With two decimals. It is empty if no amount was given.
    bonus: str


class Bonuses(NamedTuple):
    # As the platform's box for bulk bonuses takes them.
    lines: str
    # Those whose id would make it refuse the whole batch, or who have none.
    apart: list[Payment]


def payments(*, actor: User, study: Study, bonus_per_trial: Decimal | None) -> list[Payment]:
    if study.protocol.recruitment is None:
        raise ConflictError("This study has no recruitment, so it holds no platform's ids.")
    log.record(actor=actor, action="payments opened", subject=study)
    recruits = {recruit.pk: recruit for recruit in Recruit.objects.filter(study=study)}
    rows = []
    for participant in study.participants.annotate(on_task=Sum("sessions__seconds", default=0)).order_by("pk"):
        recruit = recruits.get(participant.pk)
        answered = participant.answered + (recruit or participant).erased_answers
        minutes = round((participant.on_task + (recruit.erased_seconds if recruit else 0)) / 60, 1)
        bonus = "" if bonus_per_trial is None else str((answered * bonus_per_trial).quantize(_CENT, ROUND_HALF_UP))
        platform_id = (recruit.platform_id or ERASED) if recruit else INVITED
        rows.append(Payment(platform_id, participant.pseudonym, participant.standing, answered, minutes, bonus))
    return rows


def bonuses(study: Study, rows: Iterable[Payment]) -> Bonuses:
    """Someone who is owed nothing is in neither part."""
    assert study.protocol.recruitment is not None
    shape = re.compile(study.protocol.recruitment.platform.id_shape)
    owed = [row for row in rows if Decimal(row.bonus or 0)]
    return Bonuses(
        lines="".join(f"{row.platform_id},{row.bonus}\n" for row in owed if shape.fullmatch(row.platform_id)),
        apart=[row for row in owed if not shape.fullmatch(row.platform_id)],
    )
