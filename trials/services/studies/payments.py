"""What a coordinator needs to pay the people who came from a crowd platform. Nothing here tells an outcome."""

from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

from django.db.models import Sum

from trials.errors import ConflictError
from trials.models import Recruit, Study, User
from trials.services.operations import log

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


def payments(*, actor: User, study: Study, bonus_per_trial: Decimal | None) -> list[Payment]:
    if study.protocol.recruitment is None:
        raise ConflictError("This study has no recruitment, so it holds no platform's ids.")
    log.record(actor=actor, action="payments opened", subject=study)
    found = Recruit.objects.filter(study=study).select_related("participant").order_by("pk")
    rows = []
    for recruit in found.annotate(seconds=Sum("participant__sessions__seconds", default=0)):
        participant = recruit.participant
        participant.study = study  # Or each row would read the protocol again.
        answered = participant.answered + recruit.erased_answers
        minutes = round((recruit.seconds + recruit.erased_seconds) / 60, 1)
        bonus = "" if bonus_per_trial is None else str((answered * bonus_per_trial).quantize(_CENT, ROUND_HALF_UP))
        rows.append(Payment(recruit.platform_id, participant.pseudonym, participant.standing, answered, minutes, bonus))
    return rows


def bonus_lines(rows: Iterable[Payment]) -> str:
    """As Prolific's bulk bonus box takes them. Someone who is owed nothing has no line."""
    return "".join(f"{row.platform_id},{row.bonus}\n" for row in rows if Decimal(row.bonus or 0))
