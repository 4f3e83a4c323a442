"""Backs up and restores every table, in a format that works with both SQLite and PostgreSQL."""

from collections.abc import Iterator
from typing import IO, Any, Literal

import msgspec
from django.apps import apps
from django.core.exceptions import ValidationError
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import BinaryField, Case, QuerySet, TextField, When
from django.db.models.functions import Length, Substr
from django.db.models.lookups import LessThanOrEqual

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.archives import Archive, write_archive
from trials.core.formats.text import decode_text
from trials.core.tasks.revision.files.corpus import illustrative_corpus
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion, Endpoint, RecallSuite, Run, UploadedArm, User
from trials.services.operations import health, setup
from trials.services.transactions.locks import snapshot

_APPS = ("auth", "trials")
# Django's permissions are not used, and their ids differ from one database to the next.
_PERMISSIONS = ("auth_permission", "auth_group_permissions", "auth_user", "trials_user_user_permissions")
# After a restore, no browser is signed in to repeat a request, no memory is being filled, and nothing needs purging.
_LEFT_OUT = (*_PERMISSIONS, "trials_storedreply", "trials_memorylease", "trials_erasure")
# These tables are loaded first, so that the other tables' triggers add no duplicates to them.
_FIRST = ("trials_mark", "trials_exposure")
# A longer text or blob is read in pieces, apart from its row.
_LONGEST_IN_A_ROW = 128 * 1024
# A multiple of three, so that each piece of a blob can be put into base64 by itself.
_PIECE = 3 * 1024**2
# Smaller read batches for the tables whose JSON can be megabytes long.
_ROWS_AT_ONCE = {"trials_analysis": 1, "trials_checkbatch": 10}
_MAX_PARAMETERS = 900
_MAX_STATEMENT_BYTES = 8 * 1024**2


class _Table(msgspec.Struct):
    columns: list[str]
    rows: int


class Contents(msgspec.Struct):
    """The backup.json file. Each table is in its own JSON Lines file, with one list per row."""

    format: Literal["revbench-backup"]
    version: Literal[1]
    migrations: dict[str, str]
    tables: dict[str, _Table]


def back_up(out: IO[bytes]) -> Contents:
    leaves = MigrationExecutor(connection).loader.graph.leaf_nodes()
    contents = Contents("revbench-backup", 1, {app: name for app, name in leaves if app in _APPS}, {})

    def files() -> Iterator[tuple[str, Any]]:
        for name, model in _tables(apps).items():
            contents.tables[name] = _Table([field.column for field in model._meta.concrete_fields], 0)
            yield f"{name}.jsonl", _lines(model, contents.tables[name])
        yield "backup.json", [jsontext.pretty(contents).encode()]

    with snapshot():
        write_archive(out, files())
    return contents


def _lines(model: Any, table: _Table) -> Iterator[bytes]:
    """Yield a table as JSON Lines, in bounded memory, and count its rows."""
    rows = model._base_manager.order_by("pk")
    fields = model._meta.concrete_fields
    unbounded = [field for field in fields if isinstance(field, TextField | BinaryField)]
    lengths = [Length(field.attname) for field in unbounded]
    columns = [
        Case(When(LessThanOrEqual(Length(field.attname), _LONGEST_IN_A_ROW), then=field.attname))
        if field in unbounded
        else field.attname
        for field in fields
    ]
    for found in rows.values_list(*columns, *lengths).iterator(_ROWS_AT_ONCE.get(model._meta.db_table, 200)):
        table.rows += 1
        row, sizes = found[: len(fields)], found[len(fields) :]
        if all((size or 0) <= _LONGEST_IN_A_ROW for size in sizes):
            yield jsontext.encode(row) + b"\n"
            continue
        own = rows.filter(pk=row[fields.index(model._meta.pk)])
        size_of = dict(zip(unbounded, sizes, strict=True))
        for field, value in zip(fields, row, strict=True):
            yield b"[" if field is fields[0] else b","
            yield from (
                _in_pieces(own, field, size_of[field])
                if value is None and size_of.get(field)
                else [jsontext.encode(value)]
            )
        yield b"]\n"


def _in_pieces(row: QuerySet[Any], field: Any, size: int) -> Iterator[bytes]:
    """Yield one long value as a JSON string."""
    yield b'"'
    for start in range(1, size + 1, _PIECE):
        piece = row.values_list(Substr(field.attname, start, _PIECE, output_field=field), flat=True).get()
        yield jsontext.encode(piece)[1:-1]
    yield b'"'


def read_contents(archive: Archive) -> Contents:
    if "backup.json" not in archive.names:
        raise InputError("This zip file is not a backup.")
    if faults := list(archive.hash_faults()):
        raise InputError("The backup is damaged.", faults)
    return jsontext.convert(jsontext.loads(decode_text(archive.read("backup.json"))), Contents)


def restore(archive: Archive, contents: Contents) -> None:
    """Load the tables as they were at the backup's release, and then migrate them to this one."""
    targets = list(contents.migrations.items())
    loader = MigrationExecutor(connection).loader
    if set(contents.migrations) != set(_APPS) or not all(target in loader.graph.nodes for target in targets):
        raise InputError("The backup is from a later release. Upgrade, and then restore it.")
    tables = _tables(loader.project_state(targets).apps)
    columns = {name: {field.column for field in model._meta.concrete_fields} for name, model in tables.items()}
    if columns != {name: set(table.columns) for name, table in contents.tables.items()}:
        raise InputError("The backup's tables are not those of its release.")
    if setup.has_tables():
        setup.prepare()
        _require_unused()
        setup.drop_tables()
    try:
        setup.create_tables(contents.migrations)
        # With constraint checks on, SQLite would scan the earlier rows for references to each new row.
        with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("DELETE FROM auth_group")
            for name, model in tables.items():
                _load(cursor, model, contents.tables[name], archive.lines(f"{name}.jsonl"))
            connection.check_constraints()
            for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
                cursor.execute(statement)
    except (DataError, IntegrityError, ValidationError, TypeError, ValueError) as error:
        raise InputError(
            f"The backup cannot be loaded, and nothing of it was kept: {str(error).splitlines()[0]}"
        ) from None
    finally:
        setup.prepare()


def _require_unused() -> None:
    if holds_data():
        raise ConflictError("This bench already holds data. Restore into an empty REVBENCH_HOME or DATABASE_URL.")
    if health.worker_is_alive():  # Its results would be saved into restored rows with the same ids.
        raise ConflictError("A worker is using this bench. Stop `revbench serve`, wait 20 seconds, and restore again.")


def _tables(registry: Any) -> dict[str, Any]:
    models = (model for app in _APPS for model in registry.get_app_config(app).get_models(include_auto_created=True))
    named = {model._meta.db_table: model for model in models if not model._meta.db_table.startswith(_LEFT_OUT)}
    return dict(sorted(named.items(), key=lambda item: (item[0] not in _FIRST, item[0])))


def holds_data() -> bool:
    edited = CorpusVersion.objects.exclude(content_hash=illustrative_corpus().content_hash())
    used = (User, Run, Endpoint, RecallSuite, UploadedArm)
    return Corpus.objects.count() > 1 or edited.exists() or any(model.objects.exists() for model in used)


def _load(cursor: Any, model: Any, table: _Table, lines: Iterator[bytes]) -> None:
    """Load one table with plain INSERTs, because saving a model would overwrite its automatic timestamps."""
    by_name = {field.column: field for field in model._meta.concrete_fields}
    quote = connection.ops.quote_name
    fields = [by_name[column] for column in table.columns]
    loaded = 0
    start = f"INSERT INTO {quote(model._meta.db_table)} ({', '.join(map(quote, table.columns))}) VALUES "
    placeholders = f"({', '.join(['%s'] * len(fields))})"
    for batch in _insert_batches(filter(None, lines), _MAX_PARAMETERS // len(fields)):
        rows = [jsontext.decode(line, list) for line in batch]
        values = [_db_value(field, value) for row in rows for field, value in zip(fields, row, strict=True)]
        cursor.execute(start + ", ".join([placeholders] * len(rows)), values)
        loaded += len(rows)
    if loaded != table.rows:
        raise ValueError(f"{model._meta.db_table} has {loaded} rows, and should have {table.rows}.")


def _insert_batches(lines: Iterator[bytes], max_rows: int) -> Iterator[list[bytes]]:
    """Yield batches that are limited in bytes as well as rows, since one row can hold a whole conversation."""
    batch: list[bytes] = []
    size = 0
    for line in lines:
        batch.append(line)
        size += len(line)
        if len(batch) == max_rows or size > _MAX_STATEMENT_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _db_value(field: Any, value: Any) -> Any:
    return None if value is None else field.get_db_prep_save(field.to_python(value), connection)
