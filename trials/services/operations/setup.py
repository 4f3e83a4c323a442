"""Migrates the database and loads the built-in data. Safe to run from several processes at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from trials.errors import ConflictError
from trials.models import Role
from trials.services.corpora import checks, managing
from trials.services.runs import tabulation

_ADVISORY_LOCK = 0x52455642


def needs_migrating() -> bool:
    executor = MigrationExecutor(connection)
    if any(
        name[0] == "trials" and name not in executor.loader.graph.nodes for name in executor.loader.applied_migrations
    ):
        raise ConflictError("A later release has migrated this database, and this one cannot use it. Upgrade.")
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def prepare() -> None:
    with _setup_lock():
        if needs_migrating():
            call_command("migrate", verbosity=0, interactive=False)
        load_builtins()
        checks.rerun_outdated()
        tabulation.request_backfill()


def load_builtins() -> None:
    for role in Role.values:
        Group.objects.get_or_create(name=role)
    managing.load_built_in()


@contextmanager
def _setup_lock() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with FileLock(settings.REVBENCH_HOME / "setup.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])
