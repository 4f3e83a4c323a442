"""Writes many rows without holding up a reader's answer.

SQLite has one writer at a time, so a long write goes in many short transactions. Whoever makes one must keep
its rows out of sight until the last is in, and be able to go on or clear up after a crash.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import Model, QuerySet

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
