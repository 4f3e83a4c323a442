"""Rewrites the database's files, where deleted rows linger: to remove erased text from SQLite's, or to shrink them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import OperationalError, connection, transaction
from django.utils import timezone

from trials.models import Erasure, Job, TrialSession

# VACUUM blocks every writer. Above this size it takes seconds, so it is put off until the bench is quiet.
_QUICK_BYTES = 256 * 1024**2
_QUIET_FOR = timedelta(minutes=5)
_LONGEST_WAIT = timedelta(days=1)

logger = logging.getLogger(__name__)


def request() -> None:
    """Ask a worker to call `purge`. Call this in the transaction that erases."""
    Erasure.objects.create()


@contextmanager
def erasure() -> Iterator[None]:
    """Open a transaction in which permanent text may be changed, and purge the files when it commits."""
    with transaction.atomic():
        row = Erasure.objects.create(is_under_way=True)
        yield
        Erasure.objects.filter(pk=row.pk).update(is_under_way=False)
        transaction.on_commit(purge)


def purge() -> None:
    """Purge the files if any erasure is pending. Whatever cannot be done now is left for the next call."""
    pending = list(Erasure.objects.order_by("pk"))
    if not pending:
        return
    rows = Erasure.objects.filter(pk__in=[row.pk for row in pending])
    try:
        if connection.vendor == "sqlite":
            if not all(row.is_vacuumed for row in pending):
                if timezone.now() - pending[0].at < _LONGEST_WAIT and _vacuum_would_block_someone():
                    return
                connection.cursor().execute("VACUUM")
                rows.update(is_vacuumed=True)
            if not _truncate_wal():
                return
        rows.delete()
    except OperationalError:
        logger.exception("Erased text could not yet be purged from the database's file.")


def shrink() -> bool:
    """Give the database's free space back to the disk. Return False if the bench is too busy to wait for that."""
    is_quiet = not _vacuum_would_block_someone()
    if connection.vendor == "sqlite":
        if is_quiet:
            connection.cursor().execute("VACUUM")
        return is_quiet and _truncate_wal()
    tables = ", ".join(map(connection.ops.quote_name, connection.introspection.django_table_names(only_existing=True)))
    # A plain VACUUM blocks nobody, and only lets the space be used again.
    connection.cursor().execute(f"VACUUM (ANALYZE, FULL {is_quiet}) {tables}")
    return is_quiet


def database_bytes() -> int:
    if connection.vendor == "sqlite":
        return _pragma("page_count") * _pragma("page_size")
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return int(cursor.fetchone()[0])


def _vacuum_would_block_someone() -> bool:
    if database_bytes() <= _QUICK_BYTES:
        return False
    reading = TrialSession.objects.filter(scored_at=None, ending="", clock_from__gt=timezone.now() - _QUIET_FOR)
    return reading.exists() or Job.objects.filter(status=Job.Status.RUNNING).exists()


def _truncate_wal() -> bool:
    """Empty the write-ahead log. Return False if a long read prevents that, since waiting would block the writers."""
    usual = _pragma("busy_timeout")
    _pragma("busy_timeout = 1000")
    try:
        return not _pragma("wal_checkpoint(TRUNCATE)")
    finally:
        _pragma(f"busy_timeout = {usual}")


def _pragma(statement: str) -> int:
    with connection.cursor() as cursor:
        cursor.execute(f"PRAGMA {statement}")
        return int(cursor.fetchall()[0][0])
