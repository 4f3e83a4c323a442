"""Raw SQL for the few statements that every trial needs. The ORM's overhead would be most of a trial's time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import connection

Row = TypeVar("Row", bound=msgspec.Struct)


def first_row(kind: type[Row], sql: str, parameters: Sequence[object]) -> Row | None:
    """Run a query and return its first row, if any. The columns must have the names of the fields of `kind`."""
    with _executed(sql, parameters) as cursor:
        found = cursor.fetchone()
        names = [column[0] for column in cursor.description]
    if found is None:
        return None
    # SQLite gives times without their zone, and true as 1.
    values = (value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else value for value in found)
    return msgspec.convert(dict(zip(names, values, strict=True)), kind, strict=False)


def execute(sql: str, parameters: Sequence[object]) -> int:
    """Run a statement and return the number of rows changed."""
    with _executed(sql, parameters) as cursor:
        return int(cursor.rowcount)


def insert(table: str, *rows: Mapping[str, object]) -> None:
    """Insert rows, which must all have the same columns in the same order."""
    columns = ", ".join(map(connection.ops.quote_name, rows[0]))
    places = f"({', '.join(['%s'] * len(rows[0]))})"
    values = [value for row in rows for value in row.values()]
    execute(f"INSERT INTO {table} ({columns}) VALUES {', '.join([places] * len(rows))}", values)


@contextmanager
def _executed(sql: str, parameters: Sequence[object]) -> Iterator[Any]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Django's cursor binds values on the client. Binding on the server lets it cache the statement's plan.
            cursor.cursor = connection.Database.Cursor(connection.connection)  # type: ignore[attr-defined]
        cursor.execute(sql, list(map(_adapted, parameters)))
        if connection.queries_logged:  # Django cannot read a prepared statement back.
            connection.queries_log[-1]["sql"] = sql
        yield cursor


def _adapted(value: Any) -> Any:
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value
