from collections.abc import Sequence
from uuid import UUID

from django.db.models import Prefetch, QuerySet

from trials.errors import NotFoundError
from trials.models import Problem, Submission, TrialSession, User

NOT_YOURS = "You have no trial session with this id."


def own(person: User) -> QuerySet[TrialSession]:
    """A trial session is its reader's alone. Not even an admin opens another's."""
    sessions = TrialSession.objects.filter(reader=person)
    return sessions.select_related("history__version__corpus", "packet", "study", "participant").order_by("-opened_at")


def own_session(person: User, session_id: UUID) -> TrialSession:
    session = own(person).select_related("history__public").filter(pk=session_id).first()
    if session is None:
        raise NotFoundError(NOT_YOURS)
    return session


def own_with_scores(person: User) -> QuerySet[TrialSession]:
    submissions = Submission.objects.defer("answer").order_by("submitted_at")
    return own(person).prefetch_related(Prefetch("submissions", submissions))


def latest_submission(session: TrialSession) -> Submission | None:
    return session.submissions.order_by("submitted_at").last()


def problems_sent(session: TrialSession) -> QuerySet[Problem]:
    return Problem.objects.filter(session=session).order_by("pk")


def no_longer_open(session_ids: Sequence[UUID]) -> dict[str, list[UUID]]:
    """Which of these trials have a final answer, and which have ended without one or were erased."""
    trials = TrialSession.objects.filter(pk__in=session_ids).values_list("pk", flat=True)
    answered = trials.exclude(scored_at=None).exclude(purpose=TrialSession.Purpose.PRACTICE)
    return {"answered": list(answered), "ended": list(trials.exclude(ending=""))}
