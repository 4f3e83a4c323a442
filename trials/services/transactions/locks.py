"""Row locks, snapshots, stale forms, and long writes that hold up no reader."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import Model, QuerySet

from trials.errors import ConflictError
from trials.models import Corpus, Participant, Run, Study, TrialSession
from trials.services.runs.run_queries import together_with

# Row locks, held until the caller's transaction ends. On SQLite every transaction is already alone.


def lock_run_row(run_id: int) -> Run:
    """Returns it freshly read."""
    return Run.objects.select_for_update(no_key=True).get(pk=run_id)


def lock_together(run: Run) -> list[Run]:
    """Every run of its experiment, or else itself alone. They are locked in order, so the caller must hold none."""
    return list(together_with(run).select_for_update(no_key=True))


def lock_corpus_row(corpus_id: int) -> Corpus:
    """Edits, new trials and check results take turns on one corpus. Returns it freshly read."""
    return Corpus.objects.select_for_update(no_key=True).get(pk=corpus_id)


def lock_study_row(study: Study) -> Study:
    """Returns it freshly read. Take locks in this file's order, so that no two requests wait on each other."""
    return Study.objects.select_for_update(no_key=True).get(pk=study.pk)


def lock_participant_row(participant: Participant) -> None:
    _lock_and_refresh(participant, "status", "share", "answered", "consented_at", "qualified_at", "is_set_aside")


def lock_session_row(session: TrialSession) -> None:
    _lock_and_refresh(session, "scored_at", "revealed_at", "ending", "seconds", "clock_from", "watched")


def _lock_and_refresh(row: Model, *fields: str) -> None:
    locked = type(row)._default_manager.select_for_update(no_key=True).filter(pk=row.pk)
    vars(row).update(locked.values(*fields).get())


def require_unchanged(what: str, *, opened_hash: str, present_hash: str) -> None:
    """Refuse to save a form that would undo a change made since it was opened. The caller holds the row's lock.

    A command or a script opens no form, and gives no hash.
    """
    if opened_hash and opened_hash != present_hash:
        raise ConflictError(
            f"{what} has been changed since you opened it, so nothing was saved. "
            "Open it again in a new tab to compare, and make your change there."
        )


# Writes many rows without holding up a reader's answer. SQLite has one writer at a time, so a long write goes in many
# short transactions. Whoever makes one must keep its rows out of sight until the last is in, and be able to go on or
# clear up after a crash.

T = TypeVar("T")

_HOLD_SECONDS = 0.2
# A writer that is waiting for SQLite looks again every 0.1 seconds, so it could miss a shorter gap every time.
_GAP_SECONDS = 0.11


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def write_in_batches(items: Iterable[T], write: Callable[[list[T]], object], size: int = 2000) -> None:
    """Call `write` on each batch, in a transaction of its own. `items` is consumed between the transactions."""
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


def delete_in_batches(rows: QuerySet[Any], before_each: Callable[[], object] = lambda: None) -> None:
    def delete(row_ids: list[int]) -> None:
        before_each()
        rows.model._base_manager.filter(pk__in=row_ids).delete()

    write_in_batches(list(rows.values_list("pk", flat=True)), delete, size=500)


def insert_rows(model: type[Model], columns: Sequence[str], rows: Iterable[Any], on_conflict: str = "") -> None:
    """Each row is a tuple of plain values. `bulk_create` takes ten times as long, nearly all of it holding the lock."""
    names = ", ".join(map(connection.ops.quote_name, columns))
    places = ", ".join(["%s"] * len(columns))
    conflict = f" ON CONFLICT {on_conflict}" if on_conflict else ""
    with connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({places}){conflict}", list(rows))


def give_back_connection() -> None:
    """The pool has fewer connections than a worker has threads."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


@contextmanager
def snapshot() -> Iterator[None]:
    """Every read inside sees the database as it was at the first one, and holds up no writer."""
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
