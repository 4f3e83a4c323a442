from typing import Any

from django.db import models

from trials.core.errors import exact_bytes, exact_text


class ExactTextField(models.Field[str, str]):
    """Text kept as bytes, because PostgreSQL's `text` refuses NUL and lone surrogates."""

    def get_internal_type(self) -> str:
        return "BinaryField"

    def get_prep_value(self, value: str | None) -> bytes | None:
        return None if value is None else exact_bytes(value)

    def from_db_value(self, value: bytes | None, expression: Any, connection: Any) -> str | None:
        return None if value is None else exact_text(bytes(value))
