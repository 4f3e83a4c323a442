"""What was counted on a study's trials, and the flags that it raises. Nothing here tells an answer or an outcome."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import QuerySet
from msgspec.structs import asdict

from trials.core.studies.recruitment import Counts, Watched, flags_of
from trials.models import IntegrityCounts, Participant, Study, TrialSession

COLUMNS = ("reader", "session", "purpose", "seconds", *Counts.__struct_fields__, "outside_page")


def counts_so_far(session: TrialSession) -> Counts | None:
    """None if its study counts nothing."""
    if not session.has_integrity_counts:
        return None
    row = IntegrityCounts.objects.filter(session=session).first()
    return row.counts if row else Counts()


def of_readers(readers: Iterable[Participant]) -> QuerySet[IntegrityCounts]:
    rows = IntegrityCounts.objects.filter(session__participant__in=readers).select_related("session")
    return rows.order_by("session__participant", "session__opened_at")


def flags_by_reader(study: Study, readers: Iterable[Participant]) -> dict[int | None, dict[str, int]]:
    """By each participant's id."""
    trials: dict[int | None, list[Watched]] = {}
    for row in of_readers(list(readers)) if study.protocol.integrity else ():
        watched = Watched(row.counts, row.outside_page, _seconds(row.session))
        trials.setdefault(row.session.participant_id, []).append(watched)
    return {reader: flags_of(own) for reader, own in trials.items()}


def records(study: Study) -> Iterator[dict[str, Any]]:
    """The rows of integrity.csv."""
    for row in of_readers(study.participants.all()).select_related("session__participant").iterator(500):
        session = row.session
        yield {
            "reader": str(session.participant),
            "session": str(session.pk),
            "purpose": session.purpose,
            "seconds": _seconds(session),
            **asdict(row.counts),
            "outside_page": row.outside_page,
        }


def _seconds(session: TrialSession) -> float | None:
    return round(session.seconds, 1) if session.scored_at else None
