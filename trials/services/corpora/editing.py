"""Changes to single histories."""

from django.db import transaction
from django.db.models import Max, QuerySet
from msgspec.structs import replace

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.memory.history import Message, Thread, ThreadHistory
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.corpus import MAX_HISTORIES
from trials.core.tasks.revision.files.corpus import in_thread_order, one_family_a_thread
from trials.core.tasks.revision.files.structure import structure_faults
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion, Exposure, History, Role, User, log
from trials.services.corpora import managing, versions
from trials.services.keys import exposures, sealed
from trials.services.transactions.row_locks import lock_corpus_row
from trials.services.transactions.stale_forms import require_unchanged


@transaction.atomic
def add_history(*, actor: User | None, corpus: Corpus, history: core.History) -> History:
    access.require_role(actor, Role.AUTHOR)
    _check_structure(history)
    version = _version_to_edit(corpus)
    if version.histories.count() >= MAX_HISTORIES:
        raise InputError(f"A corpus may hold {MAX_HISTORIES:,} histories, and this one is full.")
    _require_free_name(version, history.id)
    if history.public.style != version.style:
        raise ConflictError(f"{corpus.name} cannot hold labelled histories and threads together. Start a new corpus.")
    for other in _on_the_same_thread(version, history):
        if other.public.thread_id != _hash_of_its_thread(history):
            raise ConflictError(
                f"{other} is on a thread of that name with other messages. Give this one's thread a new name, "
                "or leave the messages as they are."
            )
    position = version.histories.aggregate(last=Max("position", default=-1))["last"] + 1
    sealed.insert(list(sealed.encoded(version, [history], position)))
    return _saved(actor, version.histories.get(name=history.id), "history added")


@transaction.atomic
def edit_history(*, actor: User, row: History, history: core.History, opened_hash: str) -> History | None:
    """Returns the current version's row, or None if nothing changed. A key that fails a check is saved, and flagged.

    A change to a thread reaches every history on it.
    """
    access.require_role(actor, Role.AUTHOR)
    _check_structure(history)
    # Before it counts as no change: these may be the old values, typed to undo an edit that made a new version.
    current = _current_row(row, opened_hash)
    if history.content_hash() == current.content_hash:
        return None
    edited = _version_to_edit(row.version.corpus).histories.get(name=row.name)
    if history.id != row.name:
        require_removable(row)
        _require_free_name(edited.version, history.id)
    for other in _on_the_same_thread(edited.version, history).exclude(pk=edited.pk):
        if other.public.thread_id != _hash_of_its_thread(history):
            _overwrite(other, _moved_to(history.public.messages, sealed.load(other)))
    _overwrite(edited, history)
    return _saved(actor, edited, "history edited")


@transaction.atomic
def remove_history(*, actor: User, row: History) -> CorpusVersion:
    access.require_role(actor, Role.AUTHOR)
    require_removable(row)
    _current_row(row, row.content_hash)
    removed = _version_to_edit(row.version.corpus).histories.get(name=row.name)
    version = removed.version
    removed.delete()
    if not version.histories.exists():
        raise ConflictError("A corpus needs at least one history. Retire the corpus instead.")
    versions.changed(version)
    log.record(
        actor=actor,
        action="history removed",
        subject=version.corpus,
        detail=f"{row}, version {version.number}",
    )
    return version


def require_removable(row: History) -> None:
    managing.require_in_use(row.version.corpus)
    if row.version.corpus.builtin:
        raise ConflictError(
            f"Everyone learns from the built-in corpus, so {row.name} cannot be removed or renamed. "
            "Copy the corpus, and change the copy."
        )


def _check_structure(history: core.History, summary: str = "The history was not saved.") -> None:
    if faults := [f"{place}: {cause}" for place, cause in structure_faults(history)]:
        raise InputError(summary, faults)


def _overwrite(row: History, history: core.History) -> None:
    earlier_hash = row.public_id
    sealed.overwrite(row, history)
    exposures.carry_over([(earlier_hash, row.public_id)])


def _on_the_same_thread(version: CorpusVersion, history: core.History) -> QuerySet[History]:
    """Refuses a history that would share a thread with another family."""
    if not isinstance(history.public, ThreadHistory):
        return History.objects.none()
    rows = version.histories.filter(thread_name=history.public.thread).select_related("public")
    if stranger := rows.exclude(family=history.family).exclude(name=history.id).first():
        raise ConflictError(one_family_a_thread(history.public.thread, stranger.family))
    return rows


def _hash_of_its_thread(history: core.History) -> str | None:
    return history.public.messages.hash if isinstance(history.public.messages, Thread) else None


def _moved_to(messages: tuple[Message, ...], history: core.History) -> core.History:
    moved = replace(history, public=replace(history.public, messages=messages))
    _check_structure(moved, f"Nothing was saved. {history.id} is on the same thread, and the change would break it.")
    return in_thread_order(moved)


def _version_to_edit(corpus: Corpus) -> CorpusVersion:
    corpus = lock_corpus_row(corpus.pk)
    managing.require_in_use(corpus)
    return versions.editable(corpus)


def _current_row(row: History, opened_hash: str) -> History:
    """Locks the corpus. Returns the row's counterpart in the current version, unless that has changed meanwhile."""
    counterpart = lock_corpus_row(row.version.corpus_id).current.histories.filter(name=row.name).first()
    if counterpart is None:
        raise ConflictError(f"{row.name} has been removed or renamed since you opened it.")
    require_unchanged(row.name, opened_hash=opened_hash or row.content_hash, present_hash=counterpart.content_hash)
    return counterpart


def _require_free_name(version: CorpusVersion, name: str) -> None:
    if version.histories.filter(name=name).exists():
        raise ConflictError(f"The corpus already has a history {quoted(name)}. Choose another id.")


def _saved(actor: User | None, row: History, action: str) -> History:
    exposures.record(person=actor, public_hashes=[row.public_id], source=Exposure.Source.ADMIN)
    versions.changed(row.version)
    log.record(actor=actor, action=action, subject=row.version.corpus, detail=f"{row}, version {row.version.number}")
    return row
