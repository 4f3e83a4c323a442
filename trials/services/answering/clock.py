"""Time on task. Each trial has one clock on the server, so reloads and second tabs count nothing twice."""

from django.db import transaction
from django.utils import timezone

from trials.models import TrialSession
from trials.services.transactions.row_locks import lock_session

# A page reports this often while its reader is there.
PING_SECONDS = 15
_LONGEST_SILENCE = 3 * PING_SECONDS

FIELDS = ("seconds", "clock_from")


@transaction.atomic
def report_presence(*, session: TrialSession, present: bool) -> None:
    lock_session(session)
    if session.state == "open":
        advance(session, keep_running=present)
        session.watched = True
        session.save(update_fields=[*FIELDS, "watched"])


def advance(session: TrialSession, *, keep_running: bool) -> None:
    """Add the time since the last report. The caller holds the session's lock, and saves `FIELDS`."""
    now = timezone.now()
    if session.clock_from is not None:
        gap = max(0.0, (now - session.clock_from).total_seconds())
        # A page that fell silent was closed without notice, some time before its next report was due.
        session.seconds += PING_SECONDS / 2 if session.watched and gap > _LONGEST_SILENCE else gap
    session.clock_from = now if keep_running else None
