"""A reader's consent, qualification, problem reports and exit. No message may name a history, arm or other reader."""

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone

from trials.core.errors import InputError
from trials.core.studies import protocol
from trials.errors import ConflictError
from trials.models import (
    Amendment,
    Draft,
    IntegrityCounts,
    Participant,
    Problem,
    Recruit,
    Seat,
    Slot,
    Submission,
    TrialSession,
    log,
)
from trials.services.operations import purging
from trials.services.studies import analysis, study_queries
from trials.services.studies.study_queries import readers_of
from trials.services.transactions import repeats
from trials.services.transactions.locks import lock_participant_row, lock_session_row, lock_study_row

_MAX_PROBLEM_CHARS = 4000
_MAX_PROBLEMS_PER_TRIAL = 10

_WITHDRAWN = "You have withdrawn from this study, and your answers are erased."
# Keyed by a participant's status or a trial's ending.
WHY_ENDED = {
    "replaced": "Your seat in this study was given to another reader, so no more of your answers can be taken.",
    "unqualified": "The qualification round was not passed, so there are no more trials for you in this study.",
    "finished": "You have answered every trial. Thank you.",
    "excluded": "There are no more trials for you in this study. Thank you for your time.",
    "closed": "This study has closed, so no more answers can be taken.",
    "withdrawn": _WITHDRAWN,
    "erased": _WITHDRAWN,
}


def require_not_ended(trial_ending: str) -> None:
    if trial_ending:
        raise ConflictError(WHY_ENDED[trial_ending])


def require_seated(participant_status: str) -> None:
    if participant_status != Participant.Status.SEATED:
        raise ConflictError(WHY_ENDED[participant_status])


@transaction.atomic
def consent(*, participant: Participant, version: str) -> None:
    lock_participant_row(participant)
    require_seated(participant.status)
    if version != participant.study.protocol.consent_version:
        raise ConflictError("That is not the version of this study's consent text. Read the text again.")
    if participant.needs_consent:
        participant.consent_version = version
        participant.consented_at = timezone.now()
        participant.save(update_fields=["consent_version", "consented_at"])


def judge_qualification(participant: Participant) -> None:
    """Pass or fail a reader, if their answers so far decide it. Failing frees the seat. The caller holds their lock."""
    answers = Submission.objects.filter(session__participant=participant).order_by("submitted_at")
    outcome = protocol.outcome([answer.score.primary or 0 for answer in answers])
    if outcome == "passed":
        participant.qualified_at = timezone.now()
    elif outcome == "failed":
        participant.status = Participant.Status.UNQUALIFIED
    participant.save(update_fields=["qualified_at", "status"])


@transaction.atomic
def report_problem(*, session: TrialSession, text: str) -> None:
    """Store a reader's report of a problem, unless they have already sent the same text."""
    if session.study is None:
        raise ConflictError("This is a practice trial, so it has no coordinator to tell.")
    if not text.strip() or len(text) > _MAX_PROBLEM_CHARS:
        raise InputError(f"Describe the problem in 1 to {_MAX_PROBLEM_CHARS:,} characters.")
    lock_session_row(session)
    require_not_ended(session.ending)
    sent = [problem.text for problem in Problem.objects.filter(session=session)]
    if text in sent:
        return
    if len(sent) >= _MAX_PROBLEMS_PER_TRIAL:
        raise ConflictError(f"You have sent {_MAX_PROBLEMS_PER_TRIAL} reports on this trial, which is the limit.")
    Problem.objects.create(session=session, text=text)


@transaction.atomic
def withdraw(*, participant: Participant) -> None:
    """Erase everything that the reader wrote, and free their cells. The trial rows stay, so they can be counted."""
    study = lock_study_row(participant.study)
    lock_participant_row(participant)
    if participant.status == Participant.Status.WITHDRAWN:
        return
    user = participant.user
    erased = participant.answered
    seconds = participant.sessions.aggregate(total=Sum("seconds", default=0))["total"]
    # A recruit's account is for this study alone, so their practice goes too.
    erase_writing(TrialSession.objects.filter(reader=user) if user.recruited else participant.sessions.all())
    repeats.forget(user)
    Recruit.objects.filter(participant=participant).update(erased_answers=erased, erased_seconds=seconds)
    nothing = {"answered": 0, "seconds": 0, "last_answer": None}
    Participant.objects.filter(pk=participant.pk).update(status=Participant.Status.WITHDRAWN, **nothing)
    if erased and not participant.is_set_aside:
        _pass_to_successor(participant.seat, erased)
    if participant.needs_consent:
        log.record(actor=user, action="reader declined", subject=study, detail=participant.pseudonym)
        return
    detail = f"{participant} withdrew. Answers erased: {erased}."
    log.record(actor=user, action="reader withdrew", subject=study, detail=detail)
    if readers_of(study).answers_visible:
        study.amendments.create(kind=Amendment.Kind.WITHDRAWAL, text=detail)
        analysis.request(study=study)


def erase_writing(sessions: QuerySet[TrialSession]) -> None:
    """End these trials, and delete all that was written in them."""
    blank = {"revealed_at": None, "seconds": 0, "clock_from": None}
    sessions.filter(scored_at=None).exclude(ending=TrialSession.Ending.ERASED).update(
        ending=TrialSession.Ending.WITHDRAWN, **blank
    )
    sessions.filter(ending="").update(ending=TrialSession.Ending.ERASED, scored_at=None, **blank)
    deleted = [
        written.objects.filter(session__in=sessions).delete()[0]
        for written in (Submission, Draft, Problem, IntegrityCounts)
    ]
    if any(deleted):
        purging.request()


def set_aside(participant: Participant) -> None:
    """End an excluded reader's part, and plan their trials again for the seat's next reader. Their answers stay.

    The caller holds the lock of the study, which is open.
    """
    lock_participant_row(participant)
    if participant.status == Participant.Status.SEATED:
        participant.status = Participant.Status.FINISHED if participant.has_finished else Participant.Status.EXCLUDED
        participant.sessions.filter(scored_at=None, ending="").update(
            ending=TrialSession.Ending.EXCLUDED, clock_from=None
        )
    participant.is_set_aside = True
    participant.save(update_fields=["status", "is_set_aside"])
    seat = participant.seat
    scored = participant.sessions.exclude(scored_at=None)
    answered = seat.slots.filter(pk__in=scored.values("slot")).order_by("position")
    repeated = Slot.objects.bulk_create(
        Slot(seat=seat, position=position, cell_id=slot.cell_id, repeats=slot)
        for position, slot in enumerate(answered, seat.slots.count())
    )
    if repeated:
        _pass_to_successor(seat, len(repeated))


def _pass_to_successor(seat: Seat, freed: int) -> None:
    """Give freed trials to the seat's current reader, unless they have already been told that they are done."""
    if successor := Participant.objects.filter(seat=seat, status=Participant.Status.SEATED).first():
        lock_participant_row(successor)
        if successor.status == Participant.Status.SEATED and study_queries.progress_of_reader(successor).done:
            successor.status = Participant.Status.FINISHED
        else:
            successor.share += freed
        successor.save(update_fields=["status", "share"])
