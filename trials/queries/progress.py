"""How far a study has come. Nothing here tells an answer or an outcome."""

from typing import NamedTuple

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

from trials.core.studies import protocol
from trials.models import Participant, Seat, Study, TrialSession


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
    readers = Participant.objects.filter(**{"seat" if isinstance(whole, Seat) else "study": whole}, is_set_aside=False)
    return int(readers.aggregate(total=Sum("answered", default=0))["total"])


def free_seats(study: Study) -> QuerySet[Seat]:
    held = Participant.objects.filter(seat=OuterRef("pk"), status=Participant.Status.SEATED)
    answered = Sum("participants__answered", filter=Q(participants__is_set_aside=False), default=0)
    vacant = study.seats.filter(~Exists(held)).annotate(answered=answered)
    return vacant.filter(answered__lt=F("size")).order_by("number")


def of_study(study: Study) -> StudyProgress:
    counted: Combinable = F("answers")
    if set_aside := list(study.participants.filter(is_set_aside=True, answered__gt=0)):
        theirs = TrialSession.objects.filter(
            participant__in=set_aside, scored_at__isnull=False, slot__cell=OuterRef("pk")
        )
        counted -= Coalesce(Subquery(theirs.values("slot__cell").annotate(number=Count("pk")).values("number")), 0)
    complete = Count("pk", filter=Exact(counted, study.protocol.overlap))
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
        attempt, answered = divmod(participant.sessions.exclude(scored_at=None).count(), protocol.PER_ATTEMPT)
        return ReaderProgress(answered, protocol.PER_ATTEMPT, attempt + 1)
    return ReaderProgress(participant.answered, participant.share, None)
