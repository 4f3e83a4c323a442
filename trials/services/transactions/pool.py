"""Long work holds a connection only while it uses it."""

from django.db import connection


def give_back_connection() -> None:
    """The pool has fewer connections than a worker has threads."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()
