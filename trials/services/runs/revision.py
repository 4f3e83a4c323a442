"""A model as a reader of the revision task. Its answers become an ordinary study's submissions."""

import msgspec
from django.db import connection, transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from trials.core.formats.wrapping import unwrap
from trials.core.memory.packet import render
from trials.core.reports.run.summary import Result
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.trace import Trace
from trials.core.runs.trial import Rig
from trials.core.tasks.recall.grading import DraftGrade
from trials.core.tasks.revision.scoring.score import SCORER_VERSION
from trials.core.tasks.revision.scoring.scorer import score_answer
from trials.models import Run, RunTrial, Slot, Study, Submission, TrialSession, User
from trials.queries import runs
from trials.services.answering import audit_rows, study_trials
from trials.services.keys import sealed
from trials.services.runs import plans
from trials.services.runs.plans import PlannedTrial
from trials.services.studies import locking
from trials.services.transactions.long_writes import write_in_batches
from trials.services.transactions.row_locks import lock_run

_NO_ANSWER = {"withheld": "The reviewer withheld the answer.", "error": "A call failed, so there is no answer."}


def plan(run: Run, study: Study) -> None:
    """Lock the study, which builds its packets, and plan a trial for each of its slots."""
    locking.build(study.pk, lambda: None)
    study.refresh_from_db()
    if study.locked_at is None:
        raise NotReadyError(f"The corpus cannot be used. {study.lock_error}")
    _seat_the_model(run, study)
    slots = Slot.objects.filter(seat__study=study).order_by("seat__number", "position")
    rows = slots.values_list("pk", "cell__history__name", "cell__packet__arm", "seat__number")
    numbers: dict[str, int] = {}
    trials = [
        PlannedTrial(history, numbers.setdefault(history, len(numbers)), arm, repeat, slot_id)
        for slot_id, history, arm, repeat in rows.iterator()
    ]
    plans.store(run, trials)
    Run.objects.filter(pk=run.pk).update(planned=len(trials))


@transaction.atomic
def _seat_the_model(run: Run, study: Study) -> None:
    lock_run(run.pk)
    for seat in study.seats.filter(participants=None):
        # An account that nobody can sign in to, because a trial session has a reader.
        reader = User.objects.create(username=f"{study.slug}-model-{seat.number}", password="!", is_active=False)
        study.participants.create(user=reader, seat=seat, pseudonym=f"M{seat.number}", invited=False, share=seat.size)


def attempt(run: Run, trial: RunTrial, rig: Rig) -> Result:
    assert trial.slot is not None
    cell, protocol = trial.slot.cell, runs.frozen_of(run).protocol
    public, packet = cell.history.public.value, cell.packet.value
    # A person sees the decisions' ids and the cutoff on the page, whatever the question says.
    asked = "; ".join(f"{decision.id} for {decision.project}" for decision in public.decisions)
    question = f"{public.question}\nThe cutoff is t={public.cutoff}. The decisions are {asked}."
    if not connection.in_atomic_block:
        connection.close()  # Back to the pool, which is smaller than a run's concurrency may be.
    trace = rig.run(question, reviewed=protocol.reviews(trial.column), evidence=[render(m) for m in packet.messages])

    history, grade = sealed.load(cell.history), None
    score = score_answer(history, packet, _draft(run, trace))
    if trace.draft is not None:
        grade = _grade(score.primary, score.format_error)
    if absence := _absence(trace):
        score = msgspec.structs.replace(score_answer(history, packet, ""), format_error=_NO_ANSWER[absence])
    return Result(trial.row, trial.column, trial.repeat, bool(score.primary), grade, trace, score=score)


def submit(run: Run, trial: RunTrial, result: Result) -> None:
    """Store a result as a trial session and its submission, inside the caller's transaction."""
    assert trial.slot is not None
    assert run.study is not None
    slot, absence = trial.slot, _absence(result.trace)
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
        answer="" if absence else _draft(run, result.trace),
        result=msgspec.to_builtins(result.score),
        scorer_version=SCORER_VERSION,
        absence=absence,
        after_reveal=False,
        final=True,
        exposed=False,  # Each call starts afresh, and no prompt holds the worked example.
    )
    audit_rows.add(submission, sealed.load(slot.cell.history), run.study.corpus_id, slot.cell_id, participant.pseudonym)
    study_trials.count_answer(session, slot.position)


def submit_errors(run: Run) -> None:
    """An error may yet be tried again, and a submission is for ever, so errors are submitted only at the end."""

    def submit_each(trial_ids: list[int]) -> None:
        lock_run(run.pk)
        submitted = TrialSession.objects.filter(slot=OuterRef("slot"), ending="")
        for trial in run.trials.filter(~Exists(submitted), pk__in=trial_ids):
            submit(run, trial, runs.result_of(trial))

    write_in_batches(run.trials.filter(disposition="error").values_list("pk", flat=True), submit_each, size=20)


def _draft(run: Run, trace: Trace) -> str:
    return unwrap(trace.draft or "") if runs.frozen_of(run).protocol.unwrap else trace.draft or ""


def _grade(primary: int | None, format_error: str | None) -> DraftGrade:
    return "malformed" if format_error else "right" if primary else "wrong"


def _absence(trace: Trace) -> str:
    return {"answered": "", "error": "error"}.get(trace.disposition, "withheld")
