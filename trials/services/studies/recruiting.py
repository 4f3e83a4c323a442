"""Seats people who come by a study's join link. No log entry or message here may hold a platform's id."""

import secrets
from typing import Literal

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from trials.core.studies.recruitment import Arrival
from trials.errors import ConflictError, NotFoundError
from trials.models import JoinLink, Participant, Recruit, Study, User
from trials.models.accounts import hash_secret
from trials.queries import progress, recruits
from trials.services.operations import log
from trials.services.studies import seating
from trials.services.transactions.row_locks import lock_study_row

LinkAction = Literal["pause", "resume", "replace"]
_LOGGED_AS = {"pause": "join link paused", "resume": "join link resumed", "replace": "join link replaced"}


def create_link(study: Study) -> None:
    JoinLink.objects.create(study=study, secret=_new_secret())


@transaction.atomic
def change_link(*, actor: User, study: Study, action: LinkAction) -> None:
    """A pause stops only new people. A replaced link is dead for everyone."""
    study = lock_study_row(study)
    link = recruits.link_of(study)
    if link is None:
        raise ConflictError("Only a locked study whose protocol has recruitment has a join link.")
    if action == "replace":
        link.secret = _new_secret()
    else:
        link.paused = action == "pause"
    link.save()
    log.record(actor=actor, action=_LOGGED_AS[action], subject=study)


@transaction.atomic
def join(*, link: JoinLink, arrival: Arrival, browser: str, signed_in: User | None) -> Participant:
    """The place that this id has, or else a new one. `browser` is a secret that only the sender's browser holds."""
    study = lock_study_row(link.study)
    link = recruits.link_with(link.secret)  # It may have been paused or replaced while this waited for the lock.
    if known := recruits.with_id(study, arrival.platform_id):
        require_same_person(known, arrival, browser, signed_in)
        note_activity(known.participant.user)
        return known.participant
    if reason := recruits.why_no_place(link):
        raise ConflictError(reason)
    participant = seating.seat_recruit(study=study, replaces=_reader_to_replace(study))
    Recruit.objects.create(
        participant=participant,
        study=study,
        platform_id=arrival.platform_id,
        visit_hash=hash_secret(arrival.visit) if arrival.visit else "",
        browser_hash=hash_secret(browser),
        last_active=timezone.now(),
    )
    return participant


def note_activity(recruit: User) -> None:
    Recruit.objects.filter(participant__in=Participant.objects.filter(user=recruit)).update(last_active=timezone.now())


def require_same_person(known: Recruit, arrival: Arrival, browser: str, signed_in: User | None) -> None:
    """An id alone is not enough, since other researchers and the platform's forums know it too."""
    same_visit = constant_time_compare(known.visit_hash, hash_secret(arrival.visit))
    same_browser = known.participant.user == signed_in or constant_time_compare(
        known.browser_hash, hash_secret(browser)
    )
    if not (same_visit or same_browser):
        raise NotFoundError(
            "This id already has a place in the study. To go on, use the browser in which you started, "
            "or the very link that you first came by."
        )


def _reader_to_replace(study: Study) -> Participant | None:
    """Nobody, while a seat is free."""
    if progress.free_seats(study).exists():
        return None
    # The lock makes the database look again at one who has just come back.
    idle = recruits.idle(study).select_for_update(no_key=True, of=["self"]).first()
    if idle is None:
        raise ConflictError(recruits.FULL)
    return idle.participant


def _new_secret() -> str:
    return secrets.token_urlsafe(24)
