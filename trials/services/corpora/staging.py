"""Stores a corpus's histories in small, hidden batches, and then publishes them all at once.

Until then they belong to a stand-in corpus, which `Corpus.objects` never returns.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TypeVar
from uuid import uuid4

from django.db import DatabaseError, transaction
from django.utils import timezone

from trials.core.formats import jsontext
from trials.core.memory.history import Style
from trials.core.tasks.revision import corpus as core
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion
from trials.services.keys import sealed
from trials.services.operations import sweeping
from trials.services.transactions.locks import write_in_batches

T = TypeVar("T")

# An import that stores nothing for this long is presumed dead.
_LEASE = timedelta(seconds=60)
# How many histories one transaction stores.
_AT_ONCE = {"labelled": 20, "thread": 4}


@contextmanager
def staged(content: core.Corpus) -> Iterator[CorpusVersion]:
    """Yield a hidden version that holds the content. It is deleted afterwards unless the block calls `publish`."""
    origin = None if content.origin == core.NO_ORIGIN else jsontext.encode(content.origin).decode()
    with _hidden_version(content.status, content.style, origin) as version:
        _fill(version, sealed.encoded(version, content.histories), sealed.insert, _AT_ONCE[content.style])
        yield version


@contextmanager
def staged_copy(source: CorpusVersion) -> Iterator[CorpusVersion]:
    """Like `staged`, for a stored version. The block must check that the source has not been edited meanwhile."""
    with _hidden_version(source.status, source.style, source.origin_json) as version:
        positions = list(source.histories.values_list("position", flat=True))
        _fill(version, positions, lambda batch: sealed.copy(source, version, range(batch[0], batch[-1] + 1)), 200)
        yield version


@contextmanager
def _hidden_version(status: str, style: Style, origin_json: str | None) -> Iterator[CorpusVersion]:
    with transaction.atomic():
        stand_in = Corpus.objects.create(name=f"(staged {uuid4()})", staged_until=timezone.now() + _LEASE)
        version = stand_in.versions.create(
            number=1, status=status, style=style, origin_json=origin_json, is_current=False
        )
    try:
        yield version
    finally:
        with suppress(DatabaseError):  # If this fails, the stand-in is swept when its lease ends.
            own = Corpus.with_staged.filter(pk=stand_in.pk)
            if stand_in.versions.exists():
                own.update(staged_until=timezone.now())
                sweeping.sweep_soon()
            else:
                own.delete()


def _fill(version: CorpusVersion, items: Iterable[T], write: Callable[[list[T]], None], size: int) -> None:
    def renew_and_write(batch: list[T]) -> None:
        _renew(version.corpus_id)
        write(batch)

    write_in_batches(items, renew_and_write, size)


def publish(version: CorpusVersion, *, corpus: Corpus, number: int) -> None:
    """Make a staged version the corpus's current one, inside the caller's transaction."""
    _renew(version.corpus_id)
    version.corpus = corpus
    version.number = number
    version.is_current = True
    version.save()


def _renew(stand_in_id: int) -> None:
    now = timezone.now()
    if not Corpus.with_staged.filter(pk=stand_in_id, staged_until__gt=now).update(staged_until=now + _LEASE):
        raise ConflictError("The import stood still for over a minute, so nothing of it was kept. Try it again.")
