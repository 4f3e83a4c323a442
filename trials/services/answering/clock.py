"""Time on task. Each trial has one clock on the server, so reloads and second tabs count nothing twice."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from trials.core.studies.recruitment import Counts
from trials.models import TrialSession
from trials.services.answering import integrity
from trials.services.transactions.row_locks import lock_session_row

# A page reports this often while its reader is there.
PING_SECONDS = 15
_LONGEST_SILENCE = 3 * PING_SECONDS


@transaction.atomic
def report_presence(*, session: TrialSession, present: bool, counts: Counts | None = None) -> None:
    lock_session_row(session)
    if session.state == "open":
        now = timezone.now()
        session.seconds += seconds_since(session.clock_from, now, watched=session.watched)
        session.clock_from = now if present else None
        session.watched = True
        session.save(update_fields=["seconds", "clock_from", "watched"])
        if counts is not None and session.has_integrity_counts:
            integrity.record(session.pk, counts)


def seconds_since(clock_from: datetime | None, now: datetime, *, watched: bool) -> float:
    """The time on task since the last report."""
    gap = max(0.0, (now - clock_from).total_seconds()) if clock_from else 0.0
    # A page that fell silent was closed without notice, some time before its next report was due.
    return PING_SECONDS / 2 if watched and gap > _LONGEST_SILENCE else gap
