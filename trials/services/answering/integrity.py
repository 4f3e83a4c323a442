"""Stores what the Read page counts, in a study that has `integrity`."""

from uuid import UUID

from django.db.models.functions import Greatest
from msgspec.structs import asdict

from trials.core.studies.recruitment import Counts
from trials.models import IntegrityCounts


def record(session_id: UUID, counts: Counts | None) -> None:
    """`counts` is None for an answer that the page did not send. The caller holds the trial's lock.

    The page sends totals, so a report that is repeated, lost or overtaken changes nothing.
    """
    IntegrityCounts.objects.get_or_create(session_id=session_id)
    row = IntegrityCounts.objects.filter(session=session_id)
    if counts is None:
        row.update(outside_page=True)
    else:
        row.update(**{name: Greatest(name, count) for name, count in asdict(counts).items()})
