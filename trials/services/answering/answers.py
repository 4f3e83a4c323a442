"""Drafts and submissions. A session that is passed in comes from `queries.sessions`, so it is the reader's own."""

from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone

from trials import access
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.tasks.revision.answer import check_size
from trials.core.tasks.revision.scoring.score import SCORER_VERSION
from trials.core.tasks.revision.scoring.scorer import Scorer
from trials.errors import ConflictError, NotFoundError
from trials.models import Draft, History, Packet, PublicPart, Study, Submission, TrialSession, User, direct
from trials.queries import sessions
from trials.services.answering import audit_rows, clock, study_trials
from trials.services.keys import sealed
from trials.services.studies import taking_part
from trials.services.transactions.row_locks import lock_participant, lock_session

# Not EXISTS, which PostgreSQL may turn into a scan while the table is small, and a prepared statement keeps its plan.
_EXPOSED_TO = """(
    SELECT 1 FROM trials_exposure e WHERE e.public_hash = {}.public_id AND e.user_id = t.reader_id
    AND (e.session_id IS NULL OR e.session_id <> t.id) LIMIT 1
) IS NOT NULL"""
# All that a submission needs. Each subquery finds one row by its key, which is cheaper to plan than a join.
_TO_SCORE = f"""
    SELECT {direct.columns(TrialSession, "t")},
        h.name, h.family, h.pair, h.kind, h.public_id, s.position, s.cell_id,
        {sealed.TEXT_OF_H} AS sealed_json,
        (SELECT outline_json FROM trials_publicpart WHERE hash = h.public_id) AS outline_json,
        (SELECT json FROM trials_packet WHERE id = t.packet_id) AS packet_json,
        (SELECT arm FROM trials_packet WHERE id = t.packet_id) AS arm,
        (SELECT corpus_id FROM trials_corpusversion WHERE id = h.version_id) AS corpus_id,
        (SELECT protocol_json FROM trials_study WHERE id = t.study_id) AS protocol_json,
        (SELECT pseudonym FROM trials_participant WHERE id = t.participant_id) AS pseudonym,
        (SELECT insider FROM trials_participant WHERE id = t.participant_id)
            OR (SELECT known_to_all FROM trials_cell WHERE id = s.cell_id)
            OR {_EXPOSED_TO.format("h")}
            OR h.pair <> '' AND (
                SELECT 1 FROM trials_history m
                WHERE m.version_id = h.version_id AND m.pair = h.pair AND m.id <> h.id AND {_EXPOSED_TO.format("m")}
                LIMIT 1
            ) IS NOT NULL AS exposed
    FROM trials_trialsession t JOIN trials_history h ON h.id = t.history_id LEFT JOIN trials_slot s ON s.id = t.slot_id
    WHERE t.id = %s AND t.reader_id = %s
"""


class SavedDraft(NamedTuple):
    """What the server holds after a save. If it was not `accepted`, another tab had saved first."""

    accepted: bool
    text: str
    revision: int


class Receipt(NamedTuple):
    submission: Submission
    # False if the same final answer had already arrived.
    is_new: bool


@transaction.atomic
def save_draft(*, session: TrialSession, text: str, revision: int) -> SavedDraft:
    """Save `text` if it was typed on top of the stored `revision`."""
    check_size(text)
    lock_session(session)
    taking_part.require_not_ended(session)
    # The save that a page sends along with its final answer may arrive second.
    if session.scored_at and not session.is_practice and session.submissions.get().answer.split() != text.split():
        raise ConflictError("This trial already has its final answer. Reload the page to go on.")
    draft = Draft.objects.filter(session=session).first()
    if draft is not None and (draft.revision != revision or draft.text == text):
        return SavedDraft(draft.text == text, draft.text, draft.revision)
    saved = Draft(session=session, text=text, revision=draft.revision + 1 if draft else 1)
    saved.save(force_insert=draft is None)
    return SavedDraft(True, text, saved.revision)


def submit(*, reader: User, session_id: UUID, answer: str) -> Receipt:
    while True:
        session = _to_score(reader, session_id)
        check_size(answer)
        taking_part.require_not_ended(session)
        if session.is_self_chosen:
            access.require_own_trial_usable(reader, session)
        if session.scored_at is not None and not session.is_practice:
            return Receipt(_same_as_before(session, answer), is_new=False)
        if submission := _store(session, answer):
            return Receipt(submission, is_new=True)


def _to_score(reader: User, session_id: UUID) -> Any:
    session = direct.first(TrialSession, _TO_SCORE, [session_id.hex, reader.pk])
    if session is None:
        raise NotFoundError(sessions.NOT_YOURS)
    labels = {field: getattr(session, field) for field in ("name", "family", "pair", "kind", "public_id")}
    session.history = direct.known(History, id=session.history_id, **labels)
    session.history.public = direct.known(PublicPart, hash=session.public_id, outline_json=session.outline_json)
    session.packet = direct.known(Packet, id=session.packet_id, arm=session.arm, json=session.packet_json)
    if session.study_id is not None:
        # A trial is open only while its study is, so until it is scored, the study is known not to be closed.
        still_open = {} if session.scored_at else {"closed_at": None}
        session.study = direct.known(Study, id=session.study_id, protocol_json=session.protocol_json, **still_open)
    return session


def _store(session: Any, answer: str) -> Submission | None:
    """None if another request changed the trial since it was read."""
    history = sealed.from_text(session.history, session.sealed_json, in_outline=True)
    counts = session.slot_id is not None
    submission = Submission(
        session=session,
        answer=answer,
        scorer_version=SCORER_VERSION,
        after_reveal=session.revealed_at is not None,
        final=not session.is_practice,
        exposed=counts and bool(session.exposed),
    )
    # Only a history that was found scorable is ever served, and it cannot change afterwards.
    submission.score = Scorer(history, session.packet.value).score_text(answer)
    submission.result = msgspec.to_builtins(submission.score)
    as_read = {field: getattr(session, field) for field in ("scored_at", "revealed_at", "ending", "clock_from")}
    if session.scored_at is None:
        session.scored_at = timezone.now()
        clock.advance(session, keep_running=False)
    with transaction.atomic():
        qualifying = session.purpose == TrialSession.Purpose.QUALIFICATION
        if qualifying:
            lock_participant(session.participant)
        if counts:
            study_trials.count_answer(session, session.position)
        if not direct.save_if_unchanged(session, ("scored_at", *clock.FIELDS), as_read):
            transaction.set_rollback(True)
            return None
        direct.insert(submission)
        if counts or session.is_practice:
            audit_rows.add(submission, history, session.corpus_id, session.cell_id, session.pseudonym)
        elif qualifying:
            taking_part.judge_qualification(session.participant)
    return submission


def _same_as_before(session: TrialSession, answer: str) -> Submission:
    first = session.submissions.get()
    if first.answer != answer and not _same_json(first.answer, answer):
        raise ConflictError("This trial already has a different answer, and the first is final. Go on to the next.")
    return first


def _same_json(one: str, other: str) -> bool:
    """A client that retries an object may write it out differently."""
    try:
        return bool(jsontext.loads(one) == jsontext.loads(other))
    except (InputError, RecursionError):
        return False
