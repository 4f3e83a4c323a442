"""Migrates the database and loads the built-in data. Safe to run from several processes at once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from filelock import FileLock

from trials.errors import ConflictError
from trials.migrations._triggers import Trigger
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
        if not has_tables():
            create_tables()
        elif needs_migrating():
            call_command("migrate", verbosity=0, interactive=False)
        load_builtins()
        checks.rerun_outdated()
        tabulation.request_backfill()


def has_tables() -> bool:
    return bool(MigrationRecorder(connection).applied_migrations())


def create_tables(as_of: Mapping[str, str] = {}) -> None:
    """Create an empty database as the migrations would leave it, which takes a tenth as long as running them.

    `as_of` gives an app's last migration, if that is not its latest.
    """
    executor = MigrationExecutor(connection)
    targets = [(app, as_of.get(app, name)) for app, name in executor.loader.graph.leaf_nodes()]
    registry: Any = executor.loader.project_state(targets).apps
    executor.recorder.ensure_schema()
    with connection.schema_editor() as editor:
        for model in registry.get_models():
            editor.create_model(model)
        for migration, _ in executor.migration_plan(targets, clean_start=True):
            for operation in migration.operations:
                if isinstance(operation, Trigger):
                    operation.code(registry, editor)
            executor.recorder.record_applied(migration.app_label, migration.name)


def drop_tables() -> None:
    with connection.schema_editor() as editor:
        for table in connection.introspection.django_table_names(only_existing=True):
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})
        MigrationRecorder(connection).flush()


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
