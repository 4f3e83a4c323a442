"""Triggers for both databases. SQLite drops a table's triggers whenever a migration rebuilds it."""

from typing import Any

from django.db import migrations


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

    return migrations.RunPython(create, drop)


def refuse_outside_an_erasure(table: str) -> migrations.RunPython:
    """Replaces `refuse(table, "UPDATE")`, so that personal data can be erased from the table's text."""
    message = f"'rows of {table} are permanent'"
    usual = "NOT EXISTS (SELECT 1 FROM trials_erasure WHERE is_under_way)"
    operation = trigger(
        f"{table}_no_update",
        table,
        "BEFORE UPDATE",
        f"SELECT RAISE(ABORT, {message}) WHERE {usual}",
        f"IF {usual} THEN RAISE integrity_constraint_violation USING MESSAGE = {message}; END IF; RETURN NEW",
    )
    return migrations.RunPython(operation.code, refuse(table, "UPDATE").code)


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
