"""Stores a corpus's histories in small, hidden batches, and then publishes them all at once.

Until then they belong to a stand-in corpus, which `Corpus.objects` never returns.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import uuid4

from django.db import DatabaseError, transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from trials.core.tasks.revision import corpus as core
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion, History, Packet, PublicPart, StoredThread, UploadedPacket
from trials.services.keys import sealed
from trials.services.transactions.locks import write_in_batches

# An import that stores nothing for this long is presumed dead.
_LEASE = timedelta(seconds=60)
# How many histories one transaction stores.
_AT_ONCE = {"labelled": 20, "thread": 4}


@contextmanager
def staged(content: core.Corpus) -> Iterator[CorpusVersion]:
    """Yield a hidden version that holds the content. It is deleted afterwards unless the block calls `publish`."""
    with transaction.atomic():
        stand_in = Corpus.objects.create(name=f"(staged {uuid4()})", staged_until=timezone.now() + _LEASE)
        version = stand_in.versions.create(number=1, status=content.status, style=content.style, is_current=False)

    def store(batch: list[sealed.Encoded]) -> None:
        _renew(stand_in.pk)
        sealed.insert(batch)

    try:
        write_in_batches(sealed.encoded(version, content.histories), store, _AT_ONCE[content.style])
        yield version
    finally:
        with suppress(DatabaseError):  # If this fails, `discard_abandoned` cleans up later.
            _discard(stand_in.pk)


def publish(version: CorpusVersion, *, corpus: Corpus, number: int) -> None:
    """Make a staged version the corpus's current one, inside the caller's transaction."""
    _renew(version.corpus_id)
    version.corpus = corpus
    version.number = number
    version.is_current = True
    version.save()


def discard_abandoned() -> None:
    """Clean up after imports whose process was killed."""
    for stand_in in Corpus.with_staged.filter(staged_until__lt=timezone.now()):
        _discard(stand_in.pk)


def _renew(stand_in_id: int) -> None:
    now = timezone.now()
    if not Corpus.with_staged.filter(pk=stand_in_id, staged_until__gt=now).update(staged_until=now + _LEASE):
        raise ConflictError("The import stood still for over a minute, so nothing of it was kept. Try it again.")


def _discard(stand_in_id: int) -> None:
    rows = History.objects.filter(version__corpus=stand_in_id).values_list("pk", "public_id")
    write_in_batches(list(rows), _delete_histories, _AT_ONCE["labelled"])
    with transaction.atomic():
        CorpusVersion.objects.filter(corpus=stand_in_id).delete()
        Corpus.with_staged.filter(pk=stand_in_id).delete()


def _delete_histories(rows: list[tuple[int, str]]) -> None:
    """Delete histories, and their public parts and threads unless something else uses those."""
    History.objects.filter(pk__in=[history_id for history_id, _ in rows]).delete()
    parts = PublicPart.objects.filter(hash__in=[public_hash for _, public_hash in rows])
    for model in (History, Packet, UploadedPacket):
        parts = parts.exclude(Exists(model.objects.filter(public=OuterRef("pk"))))
    threads = list(parts.values_list("thread", flat=True))
    parts.only("hash").delete()
    in_use = PublicPart.objects.filter(thread=OuterRef("pk"))
    StoredThread.objects.filter(hash__in=threads).exclude(Exists(in_use)).only("hash").delete()
