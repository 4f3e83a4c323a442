"""Opens a practice, preview or qualification trial. A study's own trials are opened in `study_trials`."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from trials import access
from trials.errors import ConflictError
from trials.models import History, Packet, TrialSession, User
from trials.services.transactions.row_locks import lock_corpus_row


def open_session(*, reader: User, history: History, packet: Packet, **place: Any) -> TrialSession:
    """Serve a history. `place` is the session's purpose and place in a study. A trigger records the exposure."""
    return TrialSession.objects.create(
        reader=reader, history=history, packet=packet, clock_from=timezone.now(), **place
    )


@transaction.atomic
def open_on_current_version(*, reader: User, history: History, packet: Packet, **place: Any) -> TrialSession:
    """For practice and previews. The caller has built the packet first, which can take too long to do under a lock."""
    corpus = lock_corpus_row(history.version.corpus_id)
    access.require_corpus_usable(None, corpus)
    if not corpus.current.histories.filter(pk=history.pk, content_hash=history.content_hash).exists():
        raise ConflictError("The corpus has just been edited. Try again.")
    return open_session(reader=reader, history=history, packet=packet, **place)
