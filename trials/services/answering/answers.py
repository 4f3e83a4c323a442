"""Scores and stores a reader's answer."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.db import connection, transaction
from django.utils import timezone

from trials import access
from trials.core.errors import InputError, exact_bytes
from trials.core.formats import jsontext
from trials.core.memory.history import decode_public
from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.recruitment import ERASED, Counts
from trials.core.tasks.revision.answer import check_size
from trials.core.tasks.revision.corpus import History, Sealed
from trials.core.tasks.revision.scorer import SCORER_VERSION, Score, scorer_of
from trials.errors import ConflictError, NotFoundError
from trials.models import Participant, Submission, TrialSession, User, sql
from trials.models.corpora import decode_packet
from trials.services.answering import audit_rows, study_trials, trial_sessions
from trials.services.keys import exposures, sealed
from trials.services.studies import recruit_queries, taking_part
from trials.services.transactions.locks import lock_participant_row

# Whether the reader has seen a history outside this trial. This avoids EXISTS, which PostgreSQL may plan as a scan
# while the table is small. A prepared statement would then keep that plan.
_EXPOSED_TO = """(
    SELECT 1 FROM trials_exposure e WHERE e.public_hash = {}.public_id AND e.user_id = t.reader_id
    AND (e.session_id IS NULL OR e.session_id <> t.id) LIMIT 1
) IS NOT NULL"""
# Whether the reader has seen any history on either of the family's threads, in any corpus and under any name.
_EXPOSED_TO_THE_FAMILY = f"""(
    SELECT 1 FROM trials_history m JOIN trials_publicpart own ON own.hash = m.public_id
        JOIN (SELECT hash AS public_id, thread_id FROM trials_publicpart) p ON p.thread_id = own.thread_id
    WHERE m.version_id = h.version_id AND m.family = h.family AND {_EXPOSED_TO.format("p")} LIMIT 1
) IS NOT NULL"""
# Whether the reader has seen the family in the corpus that was reworded, or in a rewording of it.
_EXPOSED_TO_A_TWIN = f"""(
    SELECT 1 FROM (SELECT public_hash, twin_hash AS public_id FROM trials_twin) w
    WHERE w.public_hash = h.public_id AND {_EXPOSED_TO.format("w")} LIMIT 1
) IS NOT NULL"""
# Everything that a submission needs. Each subquery finds one row by its key, which is cheaper to plan than a join.
_TO_SCORE = f"""
    SELECT t.id, t.purpose, t.reader_id, t.study_id, t.participant_id, t.history_id, t.ending,
        t.scored_at, t.revealed_at, t.seconds, t.clock_from, t.watched,
        h.name, h.family, h.pair, h.kind, s.position, s.cell_id,
        {sealed.JSON_SUBQUERY} AS sealed_json,
        (SELECT outline_json FROM trials_publicpart WHERE hash = h.public_id) AS outline_json,
        (SELECT packed FROM trials_packetbody WHERE hash = (SELECT body_id FROM trials_packet WHERE id = t.packet_id))
            AS packet,
        (SELECT arm FROM trials_packet WHERE id = t.packet_id) AS arm,
        (SELECT corpus_id FROM trials_corpusversion WHERE id = h.version_id) AS corpus_id,
        (SELECT protocol_json FROM trials_study WHERE id = t.study_id) AS protocol_json,
        (SELECT CAST(manifest AS TEXT) FROM trials_study WHERE id = t.study_id) AS manifest_json,
        (SELECT pseudonym FROM trials_participant WHERE id = t.participant_id) AS pseudonym,
        (SELECT insider FROM trials_participant WHERE id = t.participant_id)
            OR (SELECT known_to_all FROM trials_cell WHERE id = s.cell_id)
            OR {_EXPOSED_TO.format("h")}
            OR h.pair <> '' AND (
                SELECT 1 FROM trials_history m
                WHERE m.version_id = h.version_id AND m.pair = h.pair AND m.id <> h.id AND {_EXPOSED_TO.format("m")}
                LIMIT 1
            ) IS NOT NULL
            OR h.thread_name IS NOT NULL AND ({_EXPOSED_TO_THE_FAMILY} OR {_EXPOSED_TO_A_TWIN}) AS exposed
    FROM trials_trialsession t JOIN trials_history h ON h.id = t.history_id LEFT JOIN trials_slot s ON s.id = t.slot_id
    WHERE t.id = %s AND t.reader_id = %s
"""
# An optimistic update: it matches no row if another request has changed the trial since it was read.
_MARK_AS_SCORED = """
    UPDATE trials_trialsession SET scored_at = %s, seconds = %s, clock_from = NULL
    WHERE id = %s AND ending = '' AND scored_at {same} %s AND revealed_at {same} %s AND clock_from {same} %s
"""


class _Trial(msgspec.Struct):
    """A row of `_TO_SCORE`. It holds the sealed part, so it never leaves this module."""

    id: UUID
    purpose: TrialSession.Purpose
    reader_id: int
    study_id: int | None
    participant_id: int | None
    history_id: int
    ending: str
    scored_at: datetime | None
    revealed_at: datetime | None
    seconds: float
    clock_from: datetime | None
    watched: bool
    name: str
    family: str
    pair: str
    kind: str
    # These two come from the slot, which only a trial that counts in a study has.
    position: int | None
    cell_id: int | None
    sealed_json: str
    outline_json: str
    packet: bytes
    arm: str
    corpus_id: int
    protocol_json: str | None
    manifest_json: str | None
    pseudonym: str | None
    exposed: bool | None


class Receipt(NamedTuple):
    id: UUID
    # None while the study withholds feedback.
    score: Score | None
    after_reveal: bool
    # False if the same final answer had already arrived.
    is_new: bool


def submit(
    *,
    reader: User,
    session_id: UUID,
    answer: str,
    counts: Counts | None = None,
    version: trial_sessions.Version | None = None,
) -> Receipt:
    """Score and store an answer. Only the Read page sends integrity `counts` and the draft's `version`."""
    if reader.recruited:  # Checked here rather than on joining, because they may be in two studies at once.
        exposures.follow_platform_id(reader)
        # The form asks for record ids, and some readers type their platform id.
        answer = recruit_queries.own_id_pattern(reader).sub(ERASED, answer)
    while True:
        trial = sql.first_row(_Trial, _TO_SCORE, [session_id, reader.pk])
        if trial is None:
            raise NotFoundError(trial_sessions.NOT_YOURS)
        check_size(answer)
        taking_part.require_not_ended(trial.ending)
        if trial.participant_id is None:  # Practice and previews need the reader's own access to the corpus.
            access.require_own_trial_usable(reader, trial_sessions.own_session(reader, session_id))
        if trial.scored_at and trial.purpose != TrialSession.Purpose.PRACTICE:
            first = _require_same_answer(trial_sessions.own_session(reader, session_id), answer)
            return Receipt(first.id, first.shown_score, first.after_reveal, is_new=False)
        if receipt := _store(trial, answer, counts, version):
            return receipt


def _store(
    trial: _Trial, answer: str, counts: Counts | None, draft_version: trial_sessions.Version | None
) -> Receipt | None:
    """Score and store the answer. Return None if another request has changed the trial since it was read."""
    outline = decode_public(trial.outline_json)
    history = History(
        trial.name, trial.family, trial.pair, trial.kind, outline, jsontext.decode(trial.sealed_json, Sealed)
    )
    version = jsontext.decode(trial.manifest_json, dict)["scorer_version"] if trial.manifest_json else SCORER_VERSION
    # No scorability check is needed: only scorable histories are served, and a served one cannot change.
    score = scorer_of(version)(history, decode_packet(trial.packet)).score_text(answer)
    protocol = jsontext.decode(trial.protocol_json, StudyProtocol) if trial.protocol_json else None
    now = timezone.now()
    is_practice = trial.purpose == TrialSession.Purpose.PRACTICE
    after_reveal = trial.revealed_at is not None
    exposed = trial.position is not None and bool(trial.exposed)
    submission_id = uuid4()
    submission = {
        "id": submission_id,
        "session_id": trial.id,
        "answer": exact_bytes(answer),
        "result": jsontext.encode(score).decode(),
        "scorer_version": version,
        "after_reveal": after_reveal,
        "final": not is_practice,
        "exposed": exposed,
        "absence": "",
        "submitted_at": now,
    }
    place = audit_rows.AuditPlace(
        submission_id=submission_id,
        study_id=trial.study_id,
        cell_id=trial.cell_id,
        corpus_id=trial.corpus_id,
        history_id=trial.history_id,
        reader=trial.pseudonym or audit_rows.practice_pseudonym(trial.reader_id),
        arm=trial.arm,
        exposed=exposed or after_reveal,
    )
    with transaction.atomic():
        qualifying = None
        if trial.purpose == TrialSession.Purpose.QUALIFICATION:
            qualifying = Participant.objects.get(sessions=trial.id)
            lock_participant_row(qualifying)
        if not _mark_as_scored(trial, now):
            transaction.set_rollback(True)
            return None
        if draft_version is not None:  # The trial's row is now locked, so no draft can be saved meanwhile.
            trial_sessions.require_latest_draft(trial.id, trial_sessions.Versioned(answer, draft_version))
        sql.insert("trials_submission", submission)
        if trial.position is not None or is_practice:
            audit_rows.add(place, history, answer, score)
        if protocol and protocol.integrity and trial.participant_id is not None:
            trial_sessions.record_integrity(trial.id, counts)
        if qualifying:
            taking_part.judge_qualification(qualifying)
    return Receipt(submission_id, None if _holds_feedback(trial, protocol) else score, after_reveal, is_new=True)


def _mark_as_scored(trial: _Trial, now: datetime) -> bool:
    seconds = trial.seconds + trial_sessions.seconds_since(trial.clock_from, now, watched=trial.watched)
    if trial.position is not None:
        study_trials.count_answer(trial.participant_id, trial.position, seconds, now)
    statement = _MARK_AS_SCORED.format(same="IS" if connection.vendor == "sqlite" else "IS NOT DISTINCT FROM")
    as_read = [trial.id, trial.scored_at, trial.revealed_at, trial.clock_from]
    return bool(sql.execute(statement, [trial.scored_at or now, seconds, *as_read]))


def _holds_feedback(trial: _Trial, protocol: StudyProtocol | None) -> bool:
    """Return whether to withhold the score. A trial is open only while its study is, so the study is not closed."""
    return trial.purpose == TrialSession.Purpose.STUDY and protocol is not None and protocol.feedback == "after_close"


def _require_same_answer(session: TrialSession, answer: str) -> Submission:
    first = session.submissions.get()
    if first.answer != answer and not _same_json(first.answer, answer):
        raise ConflictError("This trial already has a different answer, and the first is final. Go on to the next.")
    return first


def _same_json(one: str, other: str) -> bool:
    """Compare two texts as JSON, because a client that retries may serialise the same object differently."""
    try:
        return bool(jsontext.loads(one) == jsontext.loads(other))
    except (InputError, RecursionError):
        return False
