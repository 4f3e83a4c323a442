from typing import NamedTuple
from uuid import UUID

from django.db.models import Prefetch, QuerySet

from trials.core.tasks.revision.answer import placeholder
from trials.errors import NotFoundError
from trials.models import Draft, Submission, TrialSession, User

NOT_YOURS = "You have no trial session with this id."


class AnswerInHand(NamedTuple):
    text: str
    revision: int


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


def answer_in_hand(session: TrialSession) -> AnswerInHand:
    """What the answer box opens with: the draft, or the last submission, or the placeholder."""
    draft = Draft.objects.filter(session=session).first()
    if draft is not None and (session.is_practice or session.scored_at is None):
        return AnswerInHand(draft.text, draft.revision)
    if submission := latest_submission(session):
        return AnswerInHand(submission.answer, 0)
    return AnswerInHand(placeholder(session.history.public.outline.decisions).as_text(), 0)
