"""How far a study has come. Nothing here tells an answer or an outcome."""

from typing import NamedTuple

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Sum

from trials.core.studies import qualification
from trials.models import Participant, Seat, Study


class StudyProgress(NamedTuple):
    planned: int
    answered: int
    cells: int
    cells_complete: int
    free_seats: int


class ReaderProgress(NamedTuple):
    """In the qualification round, the counts are of the present attempt."""

    answered: int
    total: int
    attempt: int | None

    @property
    def done(self) -> bool:
        return self.attempt is None and self.answered == self.total


def answered_in(whole: Seat | Study) -> int:
    readers = Participant.objects.filter(**{"seat" if isinstance(whole, Seat) else "study": whole})
    return int(readers.aggregate(total=Sum("answered", default=0))["total"])


def free_seats(study: Study) -> QuerySet[Seat]:
    held = Participant.objects.filter(seat=OuterRef("pk"), status=Participant.Status.SEATED)
    vacant = study.seats.filter(~Exists(held)).annotate(answered=Sum("participants__answered", default=0))
    return vacant.filter(answered__lt=F("size")).order_by("number")


def of_study(study: Study) -> StudyProgress:
    complete = Count("pk", filter=Q(answers=study.protocol.overlap))
    return StudyProgress(
        planned=study.seats.aggregate(total=Sum("size", default=0))["total"],
        answered=answered_in(study),
        free_seats=free_seats(study).count() if study.status == Study.Status.LOCKED else 0,
        **study.cells.filter(qualifying=False).aggregate(cells=Count("pk"), cells_complete=complete),
    )


def readers(study: Study) -> QuerySet[Participant]:
    return study.participants.select_related("seat", "user").order_by("pk")


def of_reader(participant: Participant) -> ReaderProgress:
    if participant.needs_qualifying:
        attempt, answered = divmod(participant.sessions.exclude(scored_at=None).count(), qualification.PER_ATTEMPT)
        return ReaderProgress(answered, qualification.PER_ATTEMPT, attempt + 1)
    return ReaderProgress(participant.answered, participant.share, None)
