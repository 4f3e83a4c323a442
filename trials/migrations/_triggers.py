"""Triggers for both databases. SQLite drops a table's triggers whenever a migration rebuilds it."""

from typing import Any

from django.db import migrations


class Trigger(migrations.RunPython):
    """The one part of the schema that the models do not describe."""


def trigger(name: str, table: str, when: str, sqlite: str, postgresql: str | None = None) -> migrations.RunPython:
    """An operation that runs a statement for each row. `when` is such as AFTER INSERT."""

    def drop(apps: Any, editor: Any) -> None:
        on_postgres = editor.connection.vendor == "postgresql"
        editor.execute(f"DROP FUNCTION IF EXISTS {name} CASCADE" if on_postgres else f"DROP TRIGGER IF EXISTS {name}")

    def create(apps: Any, editor: Any) -> None:
        drop(apps, editor)
        action = f"BEGIN {sqlite}; END"
        if editor.connection.vendor == "postgresql":
            body = f"BEGIN {postgresql or sqlite}; RETURN NULL; END"
            editor.execute(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
            action = f"EXECUTE FUNCTION {name}()"
        editor.execute(f"CREATE TRIGGER {name} {when} ON {table} FOR EACH ROW {action}")

    return Trigger(create, drop)


def refuse_outside_an_erasure(table: str) -> migrations.RunPython:
    """Replaces `refuse(table, "UPDATE")`, so that personal data can be erased from the table's text."""
    return refuse_unless(table, "UPDATE", "SELECT 1 FROM trials_erasure WHERE is_under_way")


def refuse_unless(table: str, statement: str, query: str) -> migrations.RunPython:
    """Replaces `refuse(table, statement)` with a trigger that allows the statement if `query` finds a row."""
    message = f"'rows of {table} are permanent'"
    usual = f"NOT EXISTS ({query})"
    row = "OLD" if statement == "DELETE" else "NEW"
    operation = trigger(
        f"{table}_no_{statement.lower()}",
        table,
        f"BEFORE {statement}",
        f"SELECT RAISE(ABORT, {message}) WHERE {usual}",
        f"IF {usual} THEN RAISE integrity_constraint_violation USING MESSAGE = {message}; END IF; RETURN {row}",
    )
    return Trigger(operation.code, refuse(table, statement).code)


def refuse(table: str, statement: str) -> migrations.RunPython:
    """An operation after which the database refuses `statement`, such as UPDATE, on the table."""
    message = f"'rows of {table} are permanent'"
    return trigger(
        f"{table}_no_{statement.split()[0].lower()}",
        table,
        f"BEFORE {statement}",
        f"SELECT RAISE(ABORT, {message})",
        f"RAISE integrity_constraint_violation USING MESSAGE = {message}",
    )
