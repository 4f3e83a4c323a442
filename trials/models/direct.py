"""Plain SQL for the few statements that every trial runs. Building and planning them took most of a trial's time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import AutoField, Model

Row = TypeVar("Row", bound=Model)


class _Layout(NamedTuple):
    """Where a query's columns go. `fields` has a position, a column and its converters for each of `names`."""

    names: list[str]
    fields: list[tuple[int, Any, list[Any]]]
    extras: list[tuple[int, str]]


_layouts: dict[str, _Layout] = {}


def columns(model: type[Model], alias: str) -> str:
    return ", ".join(f'{alias}."{field.column}"' for field in _fields(model).values())


def first(model: type[Row], sql: str, params: Sequence[Any]) -> Any:
    """Columns that are not the model's become attributes, and fields that are not selected load when they are used."""
    with _executed(sql, params) as cursor:
        if (found := cursor.fetchone()) is None:
            return None
        if sql not in _layouts:
            _layouts[sql] = _layout(model, [column[0] for column in cursor.description], cursor.db)
    layout, values = _layouts[sql], []
    for position, column, converters in layout.fields:
        values.append(found[position])
        for convert in converters:
            values[-1] = convert(values[-1], column, cursor.db)
    row = model.from_db(DEFAULT_DB_ALIAS, layout.names, values)
    vars(row).update((name, found[position]) for position, name in layout.extras)
    return row


def known(model: type[Row], **fields: Any) -> Row:
    """A stored row of which these fields are at hand. The others load when they are used."""
    names = [name for name in _fields(model) if name in fields]
    return model.from_db(DEFAULT_DB_ALIAS, names, [fields[name] for name in names])


def execute(sql: str, params: Sequence[Any]) -> int:
    """Returns how many rows were changed."""
    with _executed(sql, params) as cursor:
        return int(cursor.rowcount)


def insert(*rows: Model) -> None:
    """Rows of one model. An id that the database chooses is not read back."""
    connection, (start, marks, fields) = connections[DEFAULT_DB_ALIAS], _inserting(type(rows[0]))
    values = [field.get_db_prep_save(field.pre_save(row, True), connection) for row in rows for field in fields]
    execute(start + ", ".join([marks] * len(rows)), values)
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def save_if_unchanged(row: Model, names: Sequence[str], as_read: Mapping[str, Any]) -> bool:
    """Save the named fields, unless the stored row no longer has the values that were read."""
    connection, fields = connections[DEFAULT_DB_ALIAS], _fields(type(row))
    expected = {row._meta.pk.attname: row.pk, **as_read}
    changes = ", ".join(f'"{fields[name].column}" = %s' for name in names)
    tests = " AND ".join(
        f'"{fields[name].column}" {"IS NULL" if value is None else "= %s"}' for name, value in expected.items()
    )
    given = [(name, getattr(row, name)) for name in names] + [item for item in expected.items() if item[1] is not None]
    values = [fields[name].get_db_prep_save(value, connection) for name, value in given]
    return bool(execute(f"UPDATE {row._meta.db_table} SET {changes} WHERE {tests}", values))


@contextmanager
def _executed(sql: str, params: Sequence[Any]) -> Iterator[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Django's own cursor writes the values into the text. This one has the server keep the statement's plan.
            cursor.cursor = connection.Database.Cursor(connection.connection)  # type: ignore[attr-defined]
        cursor.execute(sql, params)
        if connection.queries_logged:  # Django cannot read a prepared statement back.
            connection.queries_log[-1]["sql"] = sql
        yield cursor


def _layout(model: type[Model], selected: list[str], connection: Any) -> _Layout:
    fields = {name: field for name, field in _fields(model).items() if field.column in selected}
    own = [(selected.index(field.column), field.get_col(model._meta.db_table)) for field in fields.values()]
    return _Layout(
        list(fields),
        [(at, col, connection.ops.get_db_converters(col) + col.get_db_converters(connection)) for at, col in own],
        [(at, name) for at, name in enumerate(selected) if at not in dict(own)],
    )


@cache
def _fields(model: Any) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def _inserting(model: Any) -> tuple[str, str, list[Any]]:
    fields = [field for field in _fields(model).values() if not isinstance(field, AutoField)]
    names = ", ".join(f'"{field.column}"' for field in fields)
    return f"INSERT INTO {model._meta.db_table} ({names}) VALUES ", f"({', '.join(['%s'] * len(fields))})", fields
