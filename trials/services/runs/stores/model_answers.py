"""Stores a model's answers to the revision task as the submissions of an ordinary study."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from trials.core.reports.study.record import with_causes
from trials.core.runs.frozen import Frozen
from trials.core.runs.trace import Result
from trials.core.tasks.revision.scorer import Score
from trials.core.tasks.revision.task import answer_in
from trials.core.tasks.task import Sample
from trials.models import (
    AuditRow,
    History,
    Packet,
    Participant,
    Rescore,
    Run,
    RunTrial,
    Slot,
    Study,
    Submission,
    TrialSession,
    User,
    sql,
)
from trials.models.fields import ExactTextField
from trials.services.answering import audit_rows, study_trials
from trials.services.keys import sealed
from trials.services.memories import packets
from trials.services.runs import run_queries
from trials.services.runs.stores.base import Ended
from trials.services.studies import amending, audit_queries, study_queries
from trials.services.transactions.locks import batches, lock_run_row, lock_study_row, write_in_batches

_SESSION = {"purpose": TrialSession.Purpose.STUDY.value, "ending": "", "watched": False}
# A model is never exposed: its calls share no context, and no prompt holds the worked example.
_SUBMISSION = {"after_reveal": False, "final": True, "exposed": False}
_ANSWER = ExactTextField()


@transaction.atomic
def seat_model(run: Run, study: Study) -> None:
    """Give each empty seat a participant that stands for the model. A study has one seat for each repeat."""
    lock_run_row(run.pk)
    for seat in study.seats.filter(participants=None):
        # A trial session needs a reader, so the model gets an account that nobody can sign in to.
        reader = User.objects.create(username=f"{study.slug}-model-{seat.number}", password="!", is_active=False)
        study.participants.create(
            user=reader, seat=seat, pseudonym=_pseudonym(seat.number), invited=False, share=seat.size
        )


def _pseudonym(repeat: int) -> str:
    return f"M{repeat}"


class _Place(NamedTuple):
    """The position, seat and cell of a slot, with the ids of the cell's history and packet."""

    position: int
    seat_id: int
    cell_id: int
    history_id: int
    packet_id: int


def submit(run: Run, batch: Sequence[Ended]) -> None:
    """Store each result as a trial session, its submission and its audit rows, inside the caller's transaction."""
    study = run.study
    assert study is not None
    columns = ("position", "seat", "cell", "cell__history", "cell__packet")
    slots = Slot.objects.filter(pk__in=[ended.trial.slot_id for ended in batch]).values_list("pk", *columns)
    places = {pk: _Place(*place) for pk, *place in slots}
    seats = {place.seat_id for place in places.values()}
    readers = {reader.seat_id: reader for reader in Participant.objects.filter(seat__in=seats)}
    frozen = run_queries.frozen_of(run)
    found = _found_packets(run, [ended.trial for ended in batch], [place.history_id for place in places.values()])
    now = timezone.now()
    sessions = []
    submissions = []
    audited = []
    for trial, sample, result, _ in batch:
        place = places[trial.slot_id or 0]
        reader = readers[place.seat_id]
        answer = _answer_of(result, frozen)
        absence = result.trace.absence
        packet_id = found.get(trial.pk, place.packet_id)
        who = {"reader_id": reader.user_id, "study_id": study.pk, "participant_id": reader.pk, "seat_id": place.seat_id}
        what = {"slot_id": trial.slot_id, "history_id": place.history_id, "packet_id": packet_id}
        when = {"opened_at": now, "scored_at": now, "seconds": result.trace.seconds}
        sessions.append({"id": uuid4(), **_SESSION, **who, **what, **when})
        given = {"answer": _ANSWER.get_prep_value(answer), "absence": absence, "submitted_at": now}
        scored = {"result": json.dumps(result.score), "scorer_version": frozen.scorer_version}
        submission_id = uuid4()
        submissions.append({"id": submission_id, "session_id": sessions[-1]["id"], **_SUBMISSION, **given, **scored})
        audit_place = audit_rows.AuditPlace(
            submission_id,
            study.pk,
            place.cell_id,
            study.corpus_id,
            place.history_id,
            reader.pseudonym,
            trial.condition,
            False,
        )
        audited += audit_rows.rows_for(
            audit_place, sample.sealed, answer, msgspec.convert(result.score, Score), absence
        )
        study_trials.count_answer(reader.pk, place.position, result.trace.seconds, now)
    for model, rows in ((TrialSession, sessions), (Submission, submissions), (AuditRow, audited)):
        sql.insert(model._meta.db_table, *rows)


def _found_packets(run: Run, trials: Sequence[RunTrial], history_ids: Sequence[int]) -> dict[int, int]:
    """Return, by trial, the id of the packet that a model found for itself. Its cell has only the empty one."""
    agents = run_queries.frozen_of(run).agents
    searched = [trial for trial in trials if trial.condition in agents]
    if not searched:
        return {}
    trial_of = {(one.condition, packets.version_found(run, one.condition, one.position)): one.pk for one in searched}
    publics = History.objects.filter(pk__in=history_ids).values("public")
    rows = Packet.objects.filter(public__in=publics, arm__in=agents, arm_version__in=[name for _, name in trial_of])
    return {trial_of[arm, version]: pk for pk, arm, version in rows.values_list("pk", "arm", "arm_version")}


def _answer_of(result: Result, frozen: Frozen) -> str:
    return "" if result.trace.absence else answer_in(result.trace, frozen.protocol)


def submit_errors(run: Run, samples_of: Callable[[list[RunTrial]], list[Sample[Any, Any]]]) -> None:
    """Submit the trials that ended in an error, inside the transaction that finishes the run.

    Release 0.1 may have submitted some already.
    """
    submitted = TrialSession.objects.filter(slot=OuterRef("slot"), ending="")
    for trials in batches(list(run.trials.filter(~Exists(submitted), disposition="error")), 100):
        submit(run, list(map(Ended, trials, samples_of(trials), map(run_queries.result_of, trials))))


def replace_errors(run: Run) -> None:
    """After a retry, replace each submitted error, which held no answer, with its trial's new result."""
    assert run.study is not None
    errors = study_queries.submissions(run.study).filter(absence="error")
    retried = run.trials.filter(slot__in=errors.values("session__slot")).exclude(disposition="error")

    def replace_each(trial_ids: list[int]) -> None:
        study = lock_run_row(run.pk).study
        assert study is not None
        study = lock_study_row(study)
        for trial in retried.filter(pk__in=trial_ids):
            submission = errors.get(session__slot=trial.slot_id)
            for packet_id in _found_packets(run, [trial], [submission.session.history_id]).values():
                TrialSession.objects.filter(pk=submission.session_id).update(packet=packet_id)
                submission.session.refresh_from_db()
            _replace(study, submission, run_queries.result_of(trial), run_queries.frozen_of(run))

    write_in_batches(list(retried.values_list("pk", flat=True)), replace_each, size=20)


def _replace(study: Study, submission: Submission, result: Result, frozen: Frozen) -> None:
    """Delete and reinsert the submission, since none may be updated. It keeps its id, and so its audit notes."""
    session = submission.session
    Rescore.objects.filter(submission=submission).delete()
    sql.execute("DELETE FROM trials_submission WHERE id = %s", [submission.pk])
    submission.answer = _answer_of(result, frozen)
    submission.result = result.score
    submission.absence = result.trace.absence
    submission.retried = True
    submission.save(force_insert=True)
    TrialSession.objects.filter(pk=session.pk).update(seconds=result.trace.seconds)
    audit_rows.update(submission, sealed.load(session.history), submission.score)
    applied = study.amendments.filter(history=session.history, score_version__lte=study.score_version)
    for correction in applied.order_by("score_version"):
        amending.apply_correction(correction, [submission])


def corrected_scores(study: Study) -> dict[tuple[str, str, int], Any]:
    """Return the latest score that a correction gave, by history, arm and repeat."""
    rescores = study_queries.rescores(study, study.score_version)
    sessions = TrialSession.objects.filter(study=study, history__in=study.amendments.values("history"))
    places = sessions.values_list("pk", "history__name", "packet__arm", "seat__number")
    return {(history, arm, repeat): rescores[pk][0] for pk, history, arm, repeat in places if pk in rescores}


def scores_with_causes(run: Run) -> Callable[[Result], Any]:
    """Return a function that gives a result's score, with the causes of failure that depend on the whole run."""
    causes = audit_queries.attributed_causes(run.study) if run.study else {}

    def score_of(result: Result) -> Any:
        return with_causes(result.score, causes.get((result.sample, result.condition, _pseudonym(result.repeat)), {}))

    return score_of
