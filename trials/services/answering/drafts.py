"""The answer as it is being typed. `static/revbench/draft.js` is the other half, and explains versions."""

from typing import Annotated
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import F

from trials.core.tasks.revision.answer import blank_text, check_size
from trials.errors import ConflictError
from trials.models import Draft, TrialSession
from trials.queries import sessions
from trials.services.studies import taking_part
from trials.services.transactions.row_locks import lock_session_row

MAX_PAGES = 10_000

_Page = Annotated[str, msgspec.Meta(pattern=r"^[ -~]{0,40}$")]
Version = Annotated[dict[_Page, Annotated[int, msgspec.Meta(ge=0, le=10**9)]], msgspec.Meta(max_length=MAX_PAGES)]


class Versioned(msgspec.Struct, frozen=True):
    text: str
    version: Version


class OvertakenError(ConflictError):
    """The stored draft has an edit that the sender has not seen."""

    def __init__(self, stored: Versioned) -> None:
        super().__init__(f"Another tab has saved a different answer: {stored.text}")
        self.stored = stored


def opening_answer(session: TrialSession) -> Versioned:
    """What the Read page opens with: the draft, or the last submission, or a blank answer."""
    draft = _stored(session.pk)
    if draft is not None and (session.is_practice or session.scored_at is None):
        return draft
    submission = sessions.latest_submission(session)
    return Versioned(submission.answer if submission else blank_text(session.history.public.outline.decisions), {})


@transaction.atomic
def save(*, session: TrialSession, draft: Versioned) -> Versioned:
    """Store the draft if it includes every edit of the stored one. Returns what is stored afterwards."""
    check_size(draft.text)
    lock_session_row(session)
    taking_part.require_not_ended(session.ending)
    if session.scored_at and not session.is_practice:
        # The save that a page sends along with its final answer may arrive second.
        if session.submissions.get().answer.split() == draft.text.split():
            return draft
        raise ConflictError("This trial already has its final answer. Reload the page to go on.")
    stored = _stored(session.pk)
    if stored is not None and not _includes(draft.version, stored.version):
        return stored
    if stored is None:
        Draft.objects.create(session=session, text=draft.text, version=draft.version, revision=1)
    else:
        Draft.objects.filter(session=session).update(text=draft.text, version=draft.version, revision=F("revision") + 1)
    return draft


def require_latest(session_id: UUID, answer: Versioned) -> None:
    """Refuse an answer that would pass over a different one from another tab."""
    stored = _stored(session_id)
    if stored and not _includes(answer.version, stored.version) and stored.text.split() != answer.text.split():
        raise OvertakenError(stored)


def _stored(session_id: UUID) -> Versioned | None:
    row = Draft.objects.filter(session=session_id).first()
    return Versioned(row.text, {"": row.revision} if row.version is None else row.version) if row else None


def _includes(version: Version, other: Version) -> bool:
    return all(version.get(page, 0) >= edits for page, edits in other.items())
