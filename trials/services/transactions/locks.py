"""Row locks, the stale-form check, batched writes and read snapshots.

A row lock lasts until the caller's transaction ends, and gives the caller the row's latest values. To avoid deadlocks,
take locks in this order: run (an experiment's by id), corpus, study, participant, trial session. Whatever opens,
answers or ends a reader's trial locks their participant row first. SQLite needs no row locks, because it has one
writer at a time.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import Model, QuerySet

from trials.errors import ConflictError, NotFoundError
from trials.models import (
    BundlePart,
    Corpus,
    Participant,
    PublicPart,
    Run,
    RunTrial,
    StoredThread,
    Study,
    Transcript,
    TrialSession,
)
from trials.services.runs.run_queries import together_with

T = TypeVar("T")
_Row = TypeVar("_Row", bound=Model)

# After holding SQLite's write lock for this long, a batched write leaves a gap for other writers.
_HOLD_SECONDS = 0.2
# A waiting writer polls every 0.1 seconds, so it could miss a shorter gap every time.
_GAP_SECONDS = 0.11
_CONTENT_LOCK = 0x52455643
# The tables in which one row can take megabytes.
_BULKY = (BundlePart, PublicPart, RunTrial, StoredThread, Transcript)


def lock_run_row(run_id: int) -> Run:
    return _locked(Run.objects.all(), run_id)


def lock_together(run: Run) -> list[Run]:
    """Lock every run of this run's experiment, or just this run if it has none. The caller must hold no run's lock."""
    return list(together_with(run).select_for_update(no_key=True))


def lock_corpus_row(corpus_id: int) -> Corpus:
    """Lock a corpus, which serialises its edits, new trials and check results."""
    return _locked(Corpus.objects.all(), corpus_id)


def lock_study_row(study: Study) -> Study:
    return _locked(Study.objects.all(), study.pk)


def _locked(rows: QuerySet[_Row], row_id: int) -> _Row:
    for row in rows.select_for_update(no_key=True).filter(pk=row_id):
        return row
    raise NotFoundError(f"The {rows.model._meta.verbose_name} has been deleted.")


def lock_shared_content(*, to_delete: bool = False) -> None:
    """Keep content that is stored once under its hash from being deleted just as a transaction comes to refer to it.

    Whoever refers to such content calls this first, and blocks only those who call it with `to_delete`.
    """
    if connection.vendor == "postgresql":
        connection.cursor().execute(f"SELECT pg_advisory_xact_lock{'' if to_delete else '_shared'}({_CONTENT_LOCK})")


def lock_participant_row(participant: Participant) -> None:
    _lock_and_refresh(participant, "status", "share", "answered", "consented_at", "qualified_at", "is_set_aside")


def lock_session_row(session: TrialSession) -> None:
    _lock_and_refresh(session, "scored_at", "revealed_at", "ending", "seconds", "clock_from", "watched")


def _lock_and_refresh(row: Model, *fields: str) -> None:
    locked = type(row)._default_manager.select_for_update(no_key=True).filter(pk=row.pk)
    vars(row).update(locked.values(*fields).get())


def require_unchanged(what: str, *, opened_hash: str, present_hash: str) -> None:
    """Refuse to save a form that would undo a change made since it was opened. The caller holds the row's lock.

    Commands and scripts open no form, so they pass an empty `opened_hash`, which skips the check.
    """
    if opened_hash and opened_hash != present_hash:
        raise ConflictError(
            f"{what} has been changed since you opened it, so nothing was saved. "
            "Open it again in a new tab to compare, and make your change there."
        )


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def write_in_batches(items: Iterable[T], write: Callable[[list[T]], object], size: int = 2000) -> None:
    """Call `write` on each batch, in its own transaction. `items` is consumed between the transactions.

    On SQLite, one long transaction would block every reader's answer. The price of batching is that the rows must have
    no effect until one last, short transaction, and the caller must be able to resume or clean up after a crash. So an
    import writes under a hidden corpus, a study's schedule is stored while the study is still in design, and a run's
    plan is stored before any trial may start.
    """
    others_wait = connection.vendor == "sqlite" and not connection.in_atomic_block
    held = 0.0
    for batch in batches(items, size):
        if others_wait and held > _HOLD_SECONDS:
            time.sleep(_GAP_SECONDS)
            held = 0.0
        started = time.monotonic()
        with transaction.atomic():
            write(batch)
        held += time.monotonic() - started


def delete_in_batches(
    rows: QuerySet[Any], before_each: Callable[[], object] = lambda: None, among: Iterable[Any] | None = None
) -> int:
    """Delete rows, or only those whose ids are `among` these, and return their number.

    `before_each` is called in each batch's transaction, after which a row goes only if it still matches.
    """
    deleted = 0

    def delete(row_ids: list[Any]) -> None:
        nonlocal deleted
        before_each()
        deleted += rows.filter(pk__in=row_ids).only("pk").delete()[1].get(rows.model._meta.label, 0)

    row_ids = sorted(rows.order_by().values_list("pk", flat=True) if among is None else among)
    write_in_batches(row_ids, delete, size=20 if rows.model in _BULKY else 250)
    return deleted


def insert_rows(model: type[Model], columns: Sequence[str], rows: Iterable[Any], on_conflict: str = "") -> None:
    """Insert tuples of plain values. `bulk_create` takes ten times as long, nearly all of it holding the lock."""
    names = ", ".join(map(connection.ops.quote_name, columns))
    places = ", ".join(["%s"] * len(columns))
    conflict = f" ON CONFLICT {on_conflict}" if on_conflict else ""
    with connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({places}){conflict}", list(rows))


def give_back_connection() -> None:
    """Return this thread's connection to the pool, which has fewer connections than a worker has threads."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


@contextmanager
def snapshot() -> Iterator[None]:
    """Make every read in the block see the database as it was at the first read, without blocking writers."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "postgresql":
        with transaction.atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
    else:
        sqlite: Any = connection
        sqlite.ensure_connection()
        usual = sqlite.transaction_mode
        sqlite.transaction_mode = "DEFERRED"
        try:
            with transaction.atomic():
                yield
        finally:
            sqlite.transaction_mode = usual
