"""Serves a reader their next trial, and counts their answer."""

from typing import Any

from django.db import connection, transaction

from trials import access
from trials.errors import ConflictError, NotFoundError
from trials.models import History, Packet, Participant, PublicPart, Slot, Study, TrialSession, User, direct
from trials.services.answering import serving
from trials.services.studies import taking_part

_PLACE = """
    SELECT p.id, p.study_id, p.seat_id, p.status, p.position, p.consented_at, p.qualified_at, s.protocol_json
    FROM trials_participant p JOIN trials_study s ON s.id = p.study_id WHERE p.user_id = %s AND s.slug = %s
"""
_UNANSWERED = """
    SELECT s.id, s.position, c.history_id, c.packet_id, h.public_id, t.id AS open_id,
        (SELECT json FROM trials_packet WHERE id = c.packet_id) AS packet_json,
        (SELECT outline_json FROM trials_publicpart WHERE hash = h.public_id) AS outline_json
    FROM trials_slot s JOIN trials_cell c ON c.id = s.cell_id JOIN trials_history h ON h.id = c.history_id
        LEFT JOIN trials_trialsession t ON t.slot_id = s.id AND t.ending = ''
    WHERE s.seat_id = %s AND t.scored_at IS NULL
"""
_COUNT = """
    UPDATE trials_participant SET answered = answered + 1, seconds = seconds + %s, last_answer = %s, position = %s
    WHERE id = %s
"""


@transaction.atomic
def next_trial(*, reader: User, slug: str) -> TrialSession | None:
    """The reader's one open trial, opened now if need be. None when their seat is done."""
    lock = " FOR NO KEY UPDATE OF p" if connection.features.has_select_for_update else ""
    participant = direct.first(Participant, _PLACE + lock, [reader.pk, slug])
    if participant is None:
        raise NotFoundError(access.NOTHING_HERE)
    if participant.status == Participant.Status.FINISHED:
        return None
    participant.study = direct.known(Study, id=participant.study_id, slug=slug, protocol_json=participant.protocol_json)
    taking_part.require_seated(participant)
    if participant.needs_consent:
        raise ConflictError("This study needs your consent first. Read the text and agree to it.")
    place = {"reader": reader, "study": participant.study, "participant": participant, "seat_id": participant.seat_id}
    if participant.needs_qualifying:
        return _qualification_trial(participant, place)
    if (slot := _next_slot(participant)) is None:
        return None
    if slot.open_id is not None:
        return TrialSession.objects.get(pk=slot.open_id)
    history, packet = (
        direct.known(History, id=slot.history_id, public_id=slot.public_id),
        direct.known(Packet, id=slot.packet_id, json=slot.packet_json),
    )
    history.public = direct.known(PublicPart, hash=slot.public_id, outline_json=slot.outline_json)
    return serving.open_session(history=history, packet=packet, purpose=TrialSession.Purpose.STUDY, slot=slot, **place)


def _qualification_trial(participant: Participant, place: dict[str, Any]) -> TrialSession:
    if session := participant.sessions.filter(scored_at=None, ending="").first():
        return session
    cell = participant.study.cells.filter(qualifying=True).order_by("pk")[participant.sessions.count()]
    purpose = TrialSession.Purpose.QUALIFICATION
    return serving.open_session(history=cell.history, packet=cell.packet, purpose=purpose, **place)


def _next_slot(participant: Participant) -> Any:
    """Only a seat that has changed hands, or is done, needs a search."""
    if slot := direct.first(Slot, f"{_UNANSWERED} AND s.position = %s", [participant.seat_id, participant.position]):
        return slot
    if slot := direct.first(Slot, f"{_UNANSWERED} ORDER BY t.id IS NULL, s.position LIMIT 1", [participant.seat_id]):
        # Remembered, so that the trial stays the next one even if a withdrawal frees others meanwhile.
        Participant.objects.filter(pk=participant.pk).update(position=slot.position)
    return slot


def count_answer(session: TrialSession, position: int) -> None:
    """Add a study trial to its reader's totals, which also locks them."""
    at = connection.ops.adapt_datetimefield_value(session.scored_at)
    direct.execute(_COUNT, [session.seconds, at, position + 1, session.participant_id])
