"""A model as a reader of the revision task. Its answers become an ordinary study's submissions."""

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from trials.core.runs.results import Result
from trials.core.tasks.revision.task import answer_in
from trials.models import Run, RunTrial, Study, Submission, TrialSession, User
from trials.queries import runs
from trials.services.answering import audit_rows, study_trials
from trials.services.keys import sealed
from trials.services.transactions.long_writes import write_in_batches
from trials.services.transactions.row_locks import lock_run_row


@transaction.atomic
def seat_the_model(run: Run, study: Study) -> None:
    lock_run_row(run.pk)
    for seat in study.seats.filter(participants=None):
        # An account that nobody can sign in to, because a trial session has a reader.
        reader = User.objects.create(username=f"{study.slug}-model-{seat.number}", password="!", is_active=False)
        study.participants.create(user=reader, seat=seat, pseudonym=f"M{seat.number}", invited=False, share=seat.size)


def submit(run: Run, trial: RunTrial, result: Result) -> None:
    """Store a result as a trial session and its submission, inside the caller's transaction."""
    assert trial.slot is not None
    assert run.study is not None
    slot = trial.slot
    absence = result.trace.absence
    frozen = runs.frozen_of(run)
    participant = run.study.participants.get(seat=slot.seat_id)
    session = TrialSession.objects.create(
        purpose=TrialSession.Purpose.STUDY,
        reader=participant.user,
        history=slot.cell.history,
        packet=slot.cell.packet,
        study=run.study,
        participant=participant,
        seat_id=slot.seat_id,
        slot=slot,
        scored_at=timezone.now(),
        seconds=result.trace.seconds,
    )
    submission = Submission.objects.create(
        session=session,
        answer="" if absence else answer_in(result.trace, frozen.protocol),
        result=result.score,
        scorer_version=frozen.scorer_version,
        absence=absence,
        after_reveal=False,
        final=True,
        exposed=False,  # Each call starts afresh, and no prompt holds the worked example.
    )
    place = audit_rows.AuditPlace(
        submission_id=submission.pk,
        study_id=run.study.pk,
        cell_id=slot.cell_id,
        corpus_id=run.study.corpus_id,
        history_id=slot.cell.history_id,
        reader=participant.pseudonym,
        arm=trial.column,
        exposed=False,
    )
    audit_rows.add(place, sealed.load(slot.cell.history), submission.answer, submission.score, absence)
    study_trials.count_answer(participant.pk, slot.position, session.seconds, submission.submitted_at)


def submit_errors(run: Run) -> None:
    def submit_each(trial_ids: list[int]) -> None:
        lock_run_row(run.pk)
        submitted = TrialSession.objects.filter(slot=OuterRef("slot"), ending="")
        for trial in run.trials.filter(~Exists(submitted), pk__in=trial_ids):
            submit(run, trial, runs.result_of(trial))

    write_in_batches(run.trials.filter(disposition="error").values_list("pk", flat=True), submit_each, size=20)
