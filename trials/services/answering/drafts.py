"""The answer as it is being typed."""

from typing import NamedTuple

from django.db import transaction

from trials.core.tasks.revision.answer import check_size
from trials.errors import ConflictError
from trials.models import Draft, TrialSession
from trials.services.studies import taking_part
from trials.services.transactions.row_locks import lock_session_row


class SavedDraft(NamedTuple):
    """What the server holds after a save. If it was not `accepted`, another tab had saved first."""

    accepted: bool
    text: str
    revision: int


@transaction.atomic
def save_draft(*, session: TrialSession, text: str, revision: int) -> SavedDraft:
    """Save `text` if it was typed on top of the stored `revision`. The session is the reader's own."""
    check_size(text)
    lock_session_row(session)
    taking_part.require_not_ended(session.ending)
    # The save that a page sends along with its final answer may arrive second.
    if session.scored_at and not session.is_practice and session.submissions.get().answer.split() != text.split():
        raise ConflictError("This trial already has its final answer. Reload the page to go on.")
    draft = Draft.objects.filter(session=session).first()
    if draft is not None and (draft.revision != revision or draft.text == text):
        return SavedDraft(draft.text == text, draft.text, draft.revision)
    saved = Draft(session=session, text=text, revision=draft.revision + 1 if draft else 1)
    saved.save(force_insert=draft is None)
    return SavedDraft(True, text, saved.revision)
