"""Serves a reader their next trial, and counts their answer."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.db import connection, transaction
from django.utils import timezone

from trials import access
from trials.core.formats import jsontext
from trials.core.memory.history import PublicHistory, decode_public
from trials.core.memory.packet import Packet
from trials.core.studies.protocol import StudyProtocol
from trials.errors import ConflictError, NotFoundError
from trials.models import Participant, TrialSession, User, sql
from trials.models.corpora import decode_packet
from trials.services.answering import trial_sessions
from trials.services.studies import taking_part

_PLACE = """
    SELECT p.id, p.study_id, p.seat_id, p.status, p.position, s.protocol_json,
        p.consented_at IS NOT NULL AS has_consented, p.qualified_at IS NOT NULL AS has_qualified
    FROM trials_participant p JOIN trials_study s ON s.id = p.study_id WHERE p.user_id = %s AND s.slug = %s
"""
_UNANSWERED = """
    SELECT s.id, s.position, c.history_id, c.packet_id, t.id AS open_id, t.opened_at,
        (SELECT packed FROM trials_packetbody WHERE hash = (SELECT body_id FROM trials_packet WHERE id = c.packet_id))
            AS packet,
        (SELECT outline_json FROM trials_publicpart WHERE hash = h.public_id) AS outline_json
    FROM trials_slot s JOIN trials_cell c ON c.id = s.cell_id JOIN trials_history h ON h.id = c.history_id
        LEFT JOIN trials_trialsession t ON t.slot_id = s.id AND t.ending = ''
    WHERE s.seat_id = %s AND t.scored_at IS NULL AND (SELECT 1 FROM trials_slot WHERE repeats_id = s.id) IS NULL
"""
_COUNT = """
    UPDATE trials_participant SET answered = answered + 1, seconds = seconds + %s, last_answer = %s, position = %s
    WHERE id = %s
"""


class _Place(msgspec.Struct):
    """A row of `_PLACE`: a participant, with their study's protocol."""

    id: int
    study_id: int
    seat_id: int
    status: str
    position: int
    protocol_json: str
    has_consented: bool
    has_qualified: bool


class _Slot(msgspec.Struct):
    id: int
    position: int
    history_id: int
    packet_id: int
    # These two come from the slot's trial, if that has already been served.
    open_id: UUID | None
    opened_at: datetime | None
    packet: bytes
    outline_json: str


class ServedTrial(NamedTuple):
    id: UUID
    purpose: str
    opened_at: datetime
    outline: PublicHistory
    packed: bytes | memoryview

    @property
    def packet(self) -> Packet:
        """Decoded on demand, so that no lock is held while a whole thread loads."""
        return decode_packet(self.packed)


@transaction.atomic
def next_trial(*, reader: User, slug: str) -> ServedTrial | None:
    """Return the reader's one open trial, opening it if necessary, or None if their seat is finished."""
    lock = " FOR NO KEY UPDATE OF p" if connection.features.has_select_for_update else ""
    place = sql.first_row(_Place, _PLACE + lock, [reader.pk, slug])
    if place is None:
        raise NotFoundError(access.NOTHING_HERE)
    if place.status == Participant.Status.FINISHED:
        return None
    taking_part.require_seated(place.status)
    protocol = jsontext.decode(place.protocol_json, StudyProtocol)
    if protocol.consent_text and not place.has_consented:
        raise ConflictError("This study needs your consent first. Read the text and agree to it.")
    if protocol.qualification and not place.has_qualified:
        session = _qualification_trial(Participant.objects.get(pk=place.id))
        outline = session.history.public.outline
        return ServedTrial(session.id, str(session.purpose), session.opened_at, outline, session.packet.body.packed)
    slot = _next_slot(place)
    return _study_trial(reader, place, slot) if slot else None


def _qualification_trial(participant: Participant) -> TrialSession:
    if session := participant.sessions.filter(scored_at=None, ending="").first():
        return session
    cell = participant.study.cells.filter(qualifying=True).order_by("pk")[participant.sessions.count()]
    return trial_sessions.open_session(
        reader=participant.user,
        history=cell.history,
        packet=cell.packet,
        purpose=TrialSession.Purpose.QUALIFICATION,
        study=participant.study,
        participant=participant,
        seat_id=participant.seat_id,
    )


def _next_slot(place: _Place) -> _Slot | None:
    """Return the slot at the reader's position. Only a seat that has changed hands or is finished needs a search."""
    if slot := sql.first_row(_Slot, f"{_UNANSWERED} AND s.position = %s", [place.seat_id, place.position]):
        return slot
    if slot := sql.first_row(_Slot, f"{_UNANSWERED} ORDER BY t.id IS NULL, s.position LIMIT 1", [place.seat_id]):
        # Save the position, so that this trial stays next even if a withdrawal frees earlier ones.
        Participant.objects.filter(pk=place.id).update(position=slot.position)
    return slot


def _study_trial(reader: User, place: _Place, slot: _Slot) -> ServedTrial:
    trial = ServedTrial(
        id=slot.open_id or uuid4(),
        purpose=TrialSession.Purpose.STUDY.value,
        opened_at=slot.opened_at or timezone.now(),
        outline=decode_public(slot.outline_json),
        packed=slot.packet,
    )
    if slot.open_id is None:
        session = {
            "id": trial.id,
            "reader_id": reader.pk,
            "study_id": place.study_id,
            "participant_id": place.id,
            "seat_id": place.seat_id,
            "purpose": trial.purpose,
            "slot_id": slot.id,
            "history_id": slot.history_id,
            "packet_id": slot.packet_id,
            "opened_at": trial.opened_at,
            "clock_from": trial.opened_at,
            "ending": "",
            "seconds": 0,
            "watched": False,
        }
        sql.insert("trials_trialsession", session)  # A trigger records the exposure.
    return trial


def count_answer(participant_id: int | None, position: int, seconds: float, at: datetime) -> None:
    """Add an answer to the participant's totals. The update also locks their row."""
    sql.execute(_COUNT, [seconds, at, position + 1, participant_id])
