"""Imports, edits, retires and grants corpora, and keeps the built-in ones up to date."""

from collections.abc import Iterable
from contextlib import suppress

from django.db import IntegrityError, transaction
from django.db.models import Max
from django.utils import timezone
from msgspec.structs import replace

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.formats.tables import counted
from trials.core.formats.text import check_name
from trials.core.memory.history import Message, Thread, ThreadHistory
from trials.core.studies.protocol import ROUNDS
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.corpus import MAX_HISTORIES
from trials.core.tasks.revision.examples import THREAD_HISTORY, WORKED_HISTORY, WORKED_MATCHED_HISTORY
from trials.core.tasks.revision.files.corpus import (
    illustrative_corpus,
    illustrative_thread,
    in_thread_order,
    one_family_a_thread,
)
from trials.core.tasks.revision.files.structure import structure_faults
from trials.core.tasks.revision.reference import REFERENCES, reference_corpus
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion, Exposure, History, Role, User, log
from trials.services.corpora import checks, corpus_queries, staging
from trials.services.keys import exposures, sealed
from trials.services.people import dormant_grantees
from trials.services.transactions.locks import lock_corpus_row, require_unchanged

# The histories of each built-in corpus that the Guide and the qualification round serve.
_NEEDED = {
    "labelled": {WORKED_HISTORY, WORKED_MATCHED_HISTORY, *ROUNDS["labelled"].histories},
    "thread": {THREAD_HISTORY, *ROUNDS["thread"].histories},
}


def import_corpus(*, actor: User | None, content: core.Corpus, name: str = "", builtin: bool = False) -> Corpus:
    access.require_role(actor, Role.AUTHOR)
    name = name or content.name
    require_free_name(name, content)
    with staging.staged(content) as version:
        return publish_new(actor=actor, version=version, name=name, builtin=builtin)


@transaction.atomic
def publish_new(*, actor: User | None, version: CorpusVersion, name: str, builtin: bool = False) -> Corpus:
    """Create a corpus from a staged version."""
    corpus = _new_corpus(name, builtin=builtin)
    _publish(actor, version, corpus, 1)
    log.record(actor=actor, action="corpus imported", subject=corpus, detail=counted(version.history_count, "history"))
    return corpus


def replace_content(*, actor: User | None, corpus: Corpus, content: core.Corpus) -> CorpusVersion:
    """Replace a corpus's histories. This always makes a new version, so that a wrong file destroys nothing."""
    access.require_role(actor, Role.AUTHOR)
    _require_editable(corpus)
    if corpus.builtin:
        raise ConflictError(
            "Everyone can reveal the built-in corpus's keys, so it cannot be replaced. Upload a new one."
        )
    with staging.staged(content) as version, transaction.atomic():
        corpus = lock_corpus_row(corpus.pk)
        require_in_use(corpus)
        before = dict(corpus.current.histories.values_list("name", "public_id"))
        _publish(actor, version, corpus, checks.close_version(corpus.current))
        after = version.histories.values_list("name", "public_id")
        exposures.carry_over((before[name], public_hash) for name, public_hash in after if name in before)
        log.record(actor=actor, action="corpus replaced", subject=corpus, detail=f"version {version.number}")
    return version


def copy_corpus(*, actor: User, corpus: Corpus, name: str) -> Corpus:
    access.require_role(actor, Role.AUTHOR)
    require_free_name(name)
    source = corpus.versions.get(is_current=True)
    with staging.staged_copy(source) as version, transaction.atomic():
        if lock_corpus_row(corpus.pk).current.content_hash != source.content_hash:
            raise ConflictError(f"{corpus} was edited while it was being copied, so no copy was made. Try again.")
        staging.publish(version, corpus=_new_corpus(name), number=1)
        checks.version_changed(version)
        log.record(actor=actor, action="corpus copied", subject=version.corpus, detail=f"from {source}")
    return version.corpus


@transaction.atomic
def grant(
    *,
    actor: User,
    corpus: Corpus,
    coordinators: Iterable[User],
    withdrawn: Iterable[User] = (),
    opened_hash: str = "",
) -> None:
    """Set which active coordinators may use a corpus. Anyone else's grant stays, unless it is among `withdrawn`."""
    access.require_role(actor, Role.AUTHOR)
    corpus = lock_corpus_row(corpus.pk)
    require_unchanged("The list of grants", opened_hash=opened_hash, present_hash=corpus.grants_hash)
    kept = set(dormant_grantees(corpus)).difference(withdrawn)
    people = sorted({*coordinators, *kept}, key=str)
    corpus.coordinators.set(people)
    log.record(actor=actor, action="grants changed", subject=corpus, detail=", ".join(map(str, people)) or "nobody")


@transaction.atomic
def set_retired(*, actor: User, corpus: Corpus, retired: bool) -> None:
    """Retire or restore a corpus. A retired one allows no new trials or edits, but keeps its trials and exports."""
    access.require_role(actor, Role.AUTHOR)
    if corpus.builtin:
        raise ConflictError("The built-in corpus cannot be retired, because the worked example is in it.")
    corpus.retired_at = timezone.now() if retired else None
    corpus.save(update_fields=["retired_at"])
    log.record(actor=actor, action="corpus retired" if retired else "corpus restored", subject=corpus)


def require_in_use(corpus: Corpus) -> None:
    access.require_corpus_usable(None, corpus)


def _require_editable(corpus: Corpus) -> None:
    require_in_use(corpus)
    if corpus.is_reference:
        raise ConflictError(f"{corpus.name} is a reference corpus, which never changes. Copy it, and change the copy.")


def require_free_name(name: str, content: core.Corpus | None = None) -> None:
    """Refuse a name that is taken. A reference corpus's name is free only for that corpus's `content`."""
    check_name(name)
    if name in REFERENCES and (content is None or content.content_hash() != REFERENCES[name].digest):
        raise ConflictError(f"{name} is the name of a reference corpus. Choose another name.")
    if Corpus.objects.filter(name=name).exists():
        raise _name_taken(name)


def _name_taken(name: str) -> ConflictError:
    return ConflictError(f"There is already a corpus named {quoted(name)}. Choose another name.")


def _new_corpus(name: str, *, builtin: bool = False) -> Corpus:
    try:
        return Corpus.objects.create(name=name, builtin=builtin)
    except IntegrityError:
        raise _name_taken(name) from None


def _publish(actor: User | None, version: CorpusVersion, corpus: Corpus, number: int) -> None:
    staging.publish(version, corpus=corpus, number=number)
    hashes = version.histories.values_list("public_id", flat=True)
    exposures.record(person=actor, public_hashes=hashes, source=Exposure.Source.UPLOAD)
    exposures.link_twins(version)
    checks.version_changed(version)


@transaction.atomic
def add_history(*, actor: User | None, corpus: Corpus, history: core.History) -> History:
    access.require_role(actor, Role.AUTHOR)
    _check_structure(history)
    version = _version_to_edit(corpus)
    if version.histories.count() >= MAX_HISTORIES:
        raise InputError(f"A corpus may hold {MAX_HISTORIES:,} histories, and this one is full.")
    _require_free_history_name(version, history.id)
    if history.public.style != version.style:
        raise ConflictError(f"{corpus.name} cannot hold labelled histories and threads together. Start a new corpus.")
    if others := _thread_conflicts(version, history):
        raise ConflictError(
            f"{others[0]} is on a thread of that name with other messages. Give this one's thread a new name, "
            "or leave the messages as they are."
        )
    position = version.histories.aggregate(last=Max("position", default=-1))["last"] + 1
    sealed.insert(list(sealed.encoded(version, [history], position)))
    return _record_edit(actor, version.histories.get(name=history.id), "history added")


@transaction.atomic
def edit_history(*, actor: User, row: History, history: core.History, opened_hash: str) -> History | None:
    """Save an edit, and return the current version's row, or None if nothing changed.

    A key that fails a check is saved and flagged. A change to a thread applies to every history on it.
    """
    access.require_role(actor, Role.AUTHOR)
    _check_structure(history)
    # Check staleness first: values equal to this row's may be meant to undo an edit that made a new version.
    current = _current_row(row, opened_hash)
    if history.content_hash() == current.content_hash:
        return None
    edited = _version_to_edit(row.version.corpus).histories.get(name=row.name)
    if history.id != row.name:
        require_removable(row)
        _require_free_history_name(edited.version, history.id)
    for other in _thread_conflicts(edited.version, history):
        if other.pk != edited.pk:
            _overwrite(other, _with_messages(history.public.messages, sealed.load(other)))
    _overwrite(edited, history)
    return _record_edit(actor, edited, "history edited")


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
    checks.version_changed(version)
    log.record(actor=actor, action="history removed", subject=version.corpus, detail=f"{row}, version {version.number}")
    return version


def require_removable(row: History) -> None:
    _require_editable(row.version.corpus)
    if row.version.corpus.builtin:
        raise ConflictError(
            f"Everyone learns from the built-in corpus, so {row.name} cannot be removed or renamed. "
            "Copy the corpus, and change the copy."
        )


def _check_structure(history: core.History, summary: str = "The history was not saved.") -> None:
    if faults := list(structure_faults(history)):
        raise InputError(summary, faults)


def _overwrite(row: History, history: core.History) -> None:
    earlier_hash = row.public_id
    sealed.overwrite(row, history)
    exposures.carry_over([(earlier_hash, row.public_id)])


def _thread_conflicts(version: CorpusVersion, history: core.History) -> list[History]:
    """Return the rows whose thread has this history's thread name but other messages. Refuse another family's name."""
    if not isinstance(history.public, ThreadHistory):
        return []
    rows = version.histories.filter(thread_name=history.public.thread).select_related("public")
    if stranger := rows.exclude(family=history.family).exclude(name=history.id).first():
        raise ConflictError(one_family_a_thread(history.public.thread, stranger.family))
    thread_hash = history.public.messages.hash if isinstance(history.public.messages, Thread) else None
    return [row for row in rows if row.public.thread_id != thread_hash]


def _with_messages(messages: tuple[Message, ...], history: core.History) -> core.History:
    moved = replace(history, public=replace(history.public, messages=messages))
    _check_structure(moved, f"Nothing was saved. {history.id} is on the same thread, and the change would break it.")
    return in_thread_order(moved)


def _version_to_edit(corpus: Corpus) -> CorpusVersion:
    corpus = lock_corpus_row(corpus.pk)
    _require_editable(corpus)
    return checks.editable_version(corpus)


def _current_row(row: History, opened_hash: str) -> History:
    """Lock the corpus and return the row's counterpart in the current version. Refuse if that has changed."""
    counterpart = lock_corpus_row(row.version.corpus_id).current.histories.filter(name=row.name).first()
    if counterpart is None:
        raise ConflictError(f"{row.name} has been removed or renamed since you opened it.")
    require_unchanged(row.name, opened_hash=opened_hash or row.content_hash, present_hash=counterpart.content_hash)
    return counterpart


def _require_free_history_name(version: CorpusVersion, name: str) -> None:
    if version.histories.filter(name=name).exists():
        raise ConflictError(f"The corpus already has a history {quoted(name)}. Choose another id.")


def _record_edit(actor: User | None, row: History, action: str) -> History:
    exposures.record(person=actor, public_hashes=[row.public_id], source=Exposure.Source.ADMIN)
    checks.version_changed(row.version)
    log.record(actor=actor, action=action, subject=row.version.corpus, detail=f"{row}, version {row.version.number}")
    return row


def load_built_in() -> None:
    """Store the built-in labelled corpus, and restore needed histories, which earlier releases let authors remove."""
    if not corpus_queries.built_in("labelled"):
        import_corpus(actor=None, content=illustrative_corpus(), builtin=True)
    for corpus in Corpus.objects.filter(builtin=True):
        style = corpus.current.style
        present = corpus.current.histories.values_list("name", flat=True)
        for name in sorted(_NEEDED[style].difference(present)):
            shipped = illustrative_thread() if style == "thread" else illustrative_corpus()
            with suppress(ConflictError):  # Its thread may have been edited since.
                add_history(actor=None, corpus=corpus, history=shipped.history(name))


def store_if_reference(name: str) -> None:
    """Store a reference corpus when it is first named."""
    if name in corpus_queries.unstored_references():
        with suppress(ConflictError):  # Another process has just stored it.
            import_corpus(actor=None, content=reference_corpus(name))


def thread_corpus() -> Corpus:
    """Return the built-in thread corpus, storing it on first use so that a bench without threads never has it."""
    content = illustrative_thread()
    # A user's corpus may already have the usual name.
    for name in (content.name, f"{content.name}-{content.content_hash()[:8]}"):
        if not corpus_queries.built_in("thread"):
            with suppress(ConflictError):
                import_corpus(actor=None, content=content, name=name, builtin=True)
    if corpus := corpus_queries.built_in("thread"):
        return corpus
    raise ConflictError("The built-in thread could not be stored. Try again.")
