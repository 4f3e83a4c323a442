from typing import Any, TypeVar

from django.db import models

from trials.core.errors import exact_bytes, exact_text

Row = TypeVar("Row", bound=models.Model)


class ExactTextField(models.Field[str, str]):
    """Text kept as bytes, because PostgreSQL's `text` refuses NUL and lone surrogates."""

    def get_internal_type(self) -> str:
        return "BinaryField"

    def get_prep_value(self, value: str | None) -> bytes | None:
        return None if value is None else exact_bytes(value)

    def from_db_value(self, value: bytes | None, expression: Any, connection: Any) -> str | None:
        return None if value is None else exact_text(bytes(value))


class NotDeleted(models.Manager[Row]):
    """Hides the rows that someone has deleted, and that are still to be swept away or are kept as a record."""

    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(deleted_at=None)
