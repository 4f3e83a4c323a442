"""Seats and pays the people recruited by a study's join link. No log entry or message here may hold a platform id."""

import re
import secrets
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal
from typing import Literal, NamedTuple

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from trials.core.studies.recruitment import ERASED, Arrival
from trials.errors import ConflictError, NotFoundError
from trials.models import IdKey, JoinLink, Participant, Recruit, Study, TurnedAway, User, log
from trials.models.accounts import hash_secret
from trials.services.studies import recruit_queries, seating, study_queries
from trials.services.transactions.locks import lock_study_row

LinkAction = Literal["pause", "resume", "replace"]
_LOGGED_AS = {"pause": "join link paused", "resume": "join link resumed", "replace": "join link replaced"}
# Anyone with the link can add to the count of people turned away, so it is capped.
_MAX_TURNED_AWAY = 100_000
# Shown as the platform id of a reader who did not use the join link. No real id can contain brackets.
_INVITED = "(invited)"
_CENT = Decimal("0.01")


class Visitor(NamedTuple):
    arrival: Arrival
    # A secret that only their browser holds.
    browser: str
    # The account that their browser has signed in to for this study, if any.
    signed_in: User | None


class NoPlaceError(ConflictError):
    """The study has no seat for someone new."""


def create_link(study: Study) -> None:
    IdKey.objects.get_or_create(pk=1, defaults={"secret": secrets.token_hex(32)})
    JoinLink.objects.create(study=study, secret=_new_secret(), erases_ids=True)


@transaction.atomic
def change_link(*, actor: User, study: Study, action: LinkAction) -> None:
    """Pause, resume or replace the join link. Pausing stops only newcomers, but a replaced link works for nobody."""
    study = lock_study_row(study)
    link = recruit_queries.link_of(study)
    if link is None:
        raise ConflictError("Only a locked study whose protocol has recruitment has a join link.")
    if action == "replace":
        link.secret = _new_secret()
    else:
        link.paused = action == "pause"
    link.save()
    log.record(actor=actor, action=_LOGGED_AS[action], subject=study)


def known_place(*, link: JoinLink, visitor: Visitor) -> Participant | None:
    """Return the visitor's existing place, or None if they are new and can be seated. Otherwise raise."""
    if known := recruit_queries.in_study_with_id(link.study, visitor.arrival.platform_id):
        _require_same_person(known, visitor)
        return known.participant
    same_browser = Recruit.objects.filter(study=link.study, browser_hash=hash_secret(visitor.browser))
    if same_browser.exists() or (visitor.signed_in and link.study.participants.filter(user=visitor.signed_in).exists()):
        raise ConflictError(
            "This browser has already been used for this study under another id, and nobody may take part twice. "
            "Please return this submission."
        )
    if reason := recruit_queries.why_no_place(link):
        raise NoPlaceError(reason)
    return None


@transaction.atomic
def join(*, link: JoinLink, visitor: Visitor) -> Participant:
    """Return the visitor's existing place, or seat them."""
    study = lock_study_row(link.study)
    link = recruit_queries.link_with(link.secret)  # Read again: it may have been paused or replaced before the lock.
    if known := known_place(link=link, visitor=visitor):
        note_request(known.user, is_activity=True)
        return known
    participant = seating.seat_recruit(study=study, replaces=_reader_to_replace(study))
    platform_id, visit = visitor.arrival
    Recruit.objects.create(
        participant=participant,
        study=study,
        platform_id=platform_id,
        id_hash=recruit_queries.hashes_of(platform_id)[0],
        visit_hash=hash_secret(visit) if visit else "",
        browser_hash=hash_secret(visitor.browser),
        last_active=timezone.now(),
        last_seen=timezone.now(),
    )
    return participant


def note_turned_away(study: Study, arrival: Arrival) -> None:
    if study.closed_at is None and recruit_queries.turned_away(study) < _MAX_TURNED_AWAY:
        (id_hash,) = recruit_queries.hashes_of(f"turned away from {study.pk}: {arrival.platform_id}")
        TurnedAway.objects.bulk_create([TurnedAway(study=study, id_hash=id_hash)], ignore_conflicts=True)


def note_request(recruit: User, *, is_activity: bool) -> None:
    """Record that a recruit's page is open. A mere presence ping does not count as activity."""
    times = dict.fromkeys(["last_seen", "last_active"] if is_activity else ["last_seen"], timezone.now())
    Recruit.objects.filter(participant__in=Participant.objects.filter(user=recruit)).update(**times)


def _require_same_person(known: Recruit, visitor: Visitor) -> None:
    """Require proof beyond the platform id, since other researchers and the platform's forums know that too."""
    if not known.participant.user.is_active:
        raise ConflictError("This id has already taken part in this study. Please return your submission.")
    same_visit = constant_time_compare(known.visit_hash, hash_secret(visitor.arrival.visit))
    same_browser = constant_time_compare(known.browser_hash, hash_secret(visitor.browser))
    if not (same_visit or same_browser or known.participant.user == visitor.signed_in):
        raise NotFoundError(
            "This id already has a place in the study. To go on, use the browser in which you started, "
            "or the very link that you first came by."
        )


def _reader_to_replace(study: Study) -> Participant | None:
    """Return an idle reader whose seat a newcomer can take, or None if a seat is free."""
    if study_queries.free_seats(study).exists():
        return None
    # Locking makes the database recheck the filter, in case the reader has just come back.
    idle = recruit_queries.idle(study).select_for_update(no_key=True, of=["self"]).first()
    if idle is None:
        raise NoPlaceError(recruit_queries.FULL)
    return idle.participant


def _new_secret() -> str:
    return secrets.token_urlsafe(24)


# Payments to people from a crowd platform. None of this reveals an outcome.


class Payment(NamedTuple):
    """A row of payments.csv."""

    platform_id: str
    reader: str
    status: str
    trials_answered: int
    # The time on every trial that they opened, including the qualification round.
    active_minutes: float
    # An amount with two decimals, or empty if no rate was given.
    bonus: str


class Bonuses(NamedTuple):
    # Text to paste into the platform's box for bulk bonuses.
    lines: str
    # People to pay separately, whose missing or malformed id would make the platform refuse the whole batch.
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
        platform_id = (recruit.platform_id or ERASED) if recruit else _INVITED
        rows.append(Payment(platform_id, participant.pseudonym, participant.standing, answered, minutes, bonus))
    return rows


def bonuses(study: Study, rows: Iterable[Payment]) -> Bonuses:
    """Prepare the bulk bonus payment, leaving out anyone who is owed nothing."""
    assert study.protocol.recruitment is not None
    shape = re.compile(study.protocol.recruitment.platform.id_shape)
    owed = [row for row in rows if Decimal(row.bonus or 0)]
    return Bonuses(
        lines="".join(f"{row.platform_id},{row.bonus}\n" for row in owed if shape.fullmatch(row.platform_id)),
        apart=[row for row in owed if not shape.fullmatch(row.platform_id)],
    )
