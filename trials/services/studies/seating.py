"""Seats, invites and replaces a study's readers."""

from datetime import timedelta

from django.db import transaction

from trials import access
from trials.core.formats.tables import counted
from trials.errors import ConflictError
from trials.models import Participant, Role, Seat, Study, TrialSession, User, log
from trials.services import people
from trials.services.studies import study_queries
from trials.services.studies.study_queries import readers_of
from trials.services.transactions.locks import lock_participant_row, lock_study_row


@transaction.atomic
def seat_reader(*, actor: User, study: Study, user: User, replaces: Participant | None = None) -> Participant:
    """Seat someone who already has an account."""
    if Participant.objects.filter(user=user, invited=True).exclude(study__owner=study.owner_id).exists():
        raise ConflictError(f"{user} was made for another coordinator's study. Invite this person anew.")
    return _seat(actor, study, user, replaces, label=user.username[:80], invited=False)


@transaction.atomic
def invite(
    *, actor: User, study: Study, label: str = "", replaces: Participant | None = None
) -> tuple[Participant, str]:
    """Seat a new person, and return their personal link."""
    participant = _seat(actor, study, people.create_reader(), replaces, label=label, invited=True)
    return participant, _link(participant)


def seat_recruit(*, study: Study, replaces: Participant | None) -> Participant:
    """Seat a newcomer from the join link. The caller holds the study's lock."""
    return _seat(None, study, people.create_reader(recruited=True), replaces, label="", invited=False)


@transaction.atomic
def invite_several(
    *, actor: User, study: Study, count: int, label: str, readers_so_far: int | None = None
) -> list[tuple[Participant, str]]:
    """Invite `count` people. `readers_so_far` is what the page showed, so that a stale tab cannot invite twice."""
    _require_running(lock_study_row(study))
    if readers_so_far not in (None, study.participants.count()):
        raise ConflictError(
            "Readers have been seated since this page was opened, so no links were made. If you still want more, "
            "ask again. A lost link can be reissued from its reader's page."
        )
    if count > (free := study_queries.free_seats(study).count()) > 0:
        raise ConflictError(
            f"You asked for {counted(count, 'invite')}, and the number of free seats is {free}. None was made."
        )
    return [invite(actor=actor, study=study, label=label) for _ in range(count)]


@transaction.atomic
def reissue_invite(*, actor: User, participant: Participant) -> str:
    """Replace a reader's link, keeping their progress. This works after the close too, so that they can withdraw."""
    if participant.user.recruited:
        raise ConflictError(f"{participant} came by the join link, and comes back by it too.")
    if not participant.invited or participant.user.roles != {Role.ANNOTATOR}:
        raise ConflictError(f"{participant} has an account of their own. Only an admin can make a link to it.")
    log.record(actor=actor, action="invite reissued", subject=participant.study, detail=participant.pseudonym)
    return _link(participant)


@transaction.atomic
def release(*, actor: User | None, participant: Participant) -> Seat:
    """Free a dropout's seat. Their answers stay, and whoever takes the seat inherits the rest."""
    _require_running(lock_study_row(participant.study))
    lock_participant_row(participant)
    if participant.status != Participant.Status.SEATED:
        raise ConflictError(f"{participant} has no seat any more. Seat the next reader in the usual way.")
    if study_queries.answered_in(participant.seat) == participant.seat.size:
        raise ConflictError(f"{participant} has answered everything, so there is nothing to hand on.")
    participant.status = Participant.Status.REPLACED
    participant.save(update_fields=["status"])
    participant.sessions.filter(scored_at=None, ending="").update(ending=TrialSession.Ending.REPLACED, clock_from=None)
    seat = participant.seat
    log.record(actor=actor, action="seat released", subject=participant.study, detail=f"{participant}, {seat}")
    return seat


def _seat(
    actor: User | None, study: Study, user: User, replaces: Participant | None, *, label: str, invited: bool
) -> Participant:
    _require_running(lock_study_row(study))
    access.require_corpus_usable(actor, study.corpus)
    if study.participants.filter(user=user).exists():
        raise ConflictError(f"{user} has had a seat in this study, and nobody may take a second.")
    seat = release(actor=actor, participant=replaces) if replaces else study_queries.free_seats(study).first()
    if seat is None:
        raise ConflictError("No seat is free. To bring in someone new, replace a reader who has dropped out.")
    pseudonym = f"R{study.participants.count() + 1:02}"
    participant = study.participants.create(
        user=user,
        seat=seat,
        pseudonym=pseudonym,
        label=label,
        invited=invited,
        share=seat.size - study_queries.answered_in(seat),
        insider=user.pk == study.owner_id or access.has_role(user, Role.ADMIN),
    )
    log.record(actor=actor, action="reader seated", subject=study, detail=f"{participant}, {seat}")
    return participant


def _require_running(study: Study) -> None:
    readers_of(study).require_led_by_coordinator()
    if study.status != Study.Status.LOCKED:
        raise ConflictError(
            "The study is closed." if study.closed_at else "Lock the study first: that makes its seats."
        )


def _link(participant: Participant) -> str:
    return people.issue_invite(user=participant.user, life=timedelta(days=participant.study.protocol.invite_days))
