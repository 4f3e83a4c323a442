"""A reader's trial sessions: finding and opening them, time on task, integrity counts and drafts."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import F, Prefetch, QuerySet
from django.db.models.functions import Greatest
from django.utils import timezone
from msgspec.structs import asdict

from trials import access
from trials.core.studies.recruitment import Counts
from trials.core.tasks.revision.answer import blank_text, check_size
from trials.errors import ConflictError
from trials.models import Draft, History, IntegrityCounts, Packet, Problem, Submission, TrialSession, User
from trials.services.studies import taking_part
from trials.services.transactions.locks import lock_corpus_row, lock_session_row

NOT_YOURS = "You have no trial session with this id."

# The Read page reports this often while its reader is present.
PING_SECONDS = 15
_LONGEST_SILENCE = 3 * PING_SECONDS

# A draft's version counts the edits made in each browser page. `static/revbench/draft.js` explains the scheme.
_Page = Annotated[str, msgspec.Meta(pattern=r"^[ -~]{0,40}$")]
Version = Annotated[dict[_Page, Annotated[int, msgspec.Meta(ge=0, le=10**9)]], msgspec.Meta(max_length=10_000)]


def own(person: User) -> QuerySet[TrialSession]:
    """Return a person's trial sessions. Nobody else may open them, not even an admin."""
    sessions = TrialSession.objects.filter(reader=person)
    return sessions.select_related("history__version__corpus", "packet", "study", "participant").order_by("-opened_at")


def own_session(person: User, session_id: UUID) -> TrialSession:
    return access.first_or_404(own(person).select_related("history__public").filter(pk=session_id), NOT_YOURS)


def own_with_scores(person: User) -> QuerySet[TrialSession]:
    submissions = Submission.objects.defer("answer").order_by("submitted_at")
    return own(person).prefetch_related(Prefetch("submissions", submissions))


def latest_submission(session: TrialSession) -> Submission | None:
    return session.submissions.order_by("submitted_at").last()


def problems_sent(session: TrialSession) -> QuerySet[Problem]:
    return Problem.objects.filter(session=session).order_by("pk")


def no_longer_open(session_ids: Sequence[UUID]) -> dict[str, list[UUID]]:
    """Return which of these trials have a final answer, and which ended without one or were erased."""
    trials = TrialSession.objects.filter(pk__in=session_ids).values_list("pk", flat=True)
    answered = trials.exclude(scored_at=None).exclude(purpose=TrialSession.Purpose.PRACTICE)
    return {"answered": list(answered), "ended": list(trials.exclude(ending=""))}


def open_session(*, reader: User, history: History, packet: Packet, **place: Any) -> TrialSession:
    """Open a practice, preview or qualification trial. A trigger records the exposure.

    `place` holds the session's other fields: its purpose, and any study, participant and seat.
    """
    return TrialSession.objects.create(
        reader=reader, history=history, packet=packet, clock_from=timezone.now(), **place
    )


@transaction.atomic
def open_on_current_version(*, reader: User, history: History, packet: Packet, **place: Any) -> TrialSession:
    """Open a practice or preview trial. The caller builds the packet first, as that is too slow to do under a lock."""
    corpus = lock_corpus_row(history.version.corpus_id)
    access.require_corpus_usable(None, corpus)
    if not corpus.current.histories.filter(pk=history.pk, content_hash=history.content_hash).exists():
        raise ConflictError("The corpus has just been edited. Try again.")
    return open_session(reader=reader, history=history, packet=packet, **place)


def record_integrity(session_id: UUID, counts: Counts | None) -> None:
    """Store a trial's counts, or with None note an answer from outside the page. The caller holds the trial's lock.

    The page sends running totals, so a report that is repeated, lost or late does no harm.
    """
    IntegrityCounts.objects.get_or_create(session_id=session_id)
    row = IntegrityCounts.objects.filter(session=session_id)
    if counts is None:
        row.update(outside_page=True)
    else:
        row.update(**{name: Greatest(name, count) for name, count in asdict(counts).items()})


@transaction.atomic
def report_presence(*, session: TrialSession, present: bool, counts: Counts | None = None) -> None:
    """Update the time on task. Each trial has one clock, on the server, so reloads and other tabs add nothing."""
    lock_session_row(session)
    if session.state == "open":
        now = timezone.now()
        session.seconds += seconds_since(session.clock_from, now, watched=session.watched)
        session.clock_from = now if present else None
        session.watched = True
        session.save(update_fields=["seconds", "clock_from", "watched"])
        if counts is not None and session.has_integrity_counts:
            record_integrity(session.pk, counts)


def seconds_since(clock_from: datetime | None, now: datetime, *, watched: bool) -> float:
    """Return the time on task since the last report."""
    gap = max(0.0, (now - clock_from).total_seconds()) if clock_from else 0.0
    # A page that stopped reporting was closed at some point before its next report was due.
    return PING_SECONDS / 2 if watched and gap > _LONGEST_SILENCE else gap


class Versioned(msgspec.Struct, frozen=True):
    """A draft answer and its version."""

    text: str
    version: Version


class OvertakenError(ConflictError):
    """The stored draft has an edit that the sender has not seen."""

    def __init__(self, stored: Versioned) -> None:
        super().__init__(f"Another tab has saved a different answer: {stored.text}")
        self.stored = stored


def opening_answer(session: TrialSession) -> Versioned:
    """Return the text that the Read page starts with: the draft, else the last submission, else a blank answer."""
    draft = _stored_draft(session.pk)
    if draft is not None and (session.is_practice or session.scored_at is None):
        return draft
    submission = latest_submission(session)
    return Versioned(submission.answer if submission else blank_text(session.history.public.outline.decisions), {})


@transaction.atomic
def save_draft(*, session: TrialSession, draft: Versioned) -> Versioned:
    """Store the draft if it includes every edit of the stored one. Return whichever is stored afterwards."""
    check_size(draft.text)
    lock_session_row(session)
    taking_part.require_not_ended(session.ending)
    if session.scored_at and not session.is_practice:
        # The page sends a last save along with its final answer, and the save may arrive second.
        if session.submissions.get().answer.split() == draft.text.split():
            return draft
        raise ConflictError("This trial already has its final answer. Reload the page to go on.")
    stored = _stored_draft(session.pk)
    if stored is not None and not _includes(draft.version, stored.version):
        return stored
    if stored is None:
        Draft.objects.create(session=session, text=draft.text, version=draft.version, revision=1)
    else:
        Draft.objects.filter(session=session).update(text=draft.text, version=draft.version, revision=F("revision") + 1)
    return draft


def require_latest_draft(session_id: UUID, answer: Versioned) -> None:
    """Refuse an answer if another tab has saved a different draft that the sender has not seen."""
    stored = _stored_draft(session_id)
    if stored and not _includes(answer.version, stored.version) and stored.text.split() != answer.text.split():
        raise OvertakenError(stored)


def _stored_draft(session_id: UUID) -> Versioned | None:
    row = Draft.objects.filter(session=session_id).first()
    return Versioned(row.text, {"": row.revision} if row.version is None else row.version) if row else None


def _includes(version: Version, other: Version) -> bool:
    return all(version.get(page, 0) >= edits for page, edits in other.items())
