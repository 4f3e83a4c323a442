"""The types that every file format is built from."""

import re
from typing import Annotated

import msgspec

from trials.core.errors import InputError, quoted

MAX_MESSAGE_CHARS = 20_000
MAX_NAME_CHARS = 200
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Text = Annotated[str, msgspec.Meta(max_length=MAX_MESSAGE_CHARS)]


class Value(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Base of every part of a file. A misspelt field is an error, so nothing is silently dropped."""


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$"


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{quoted(name)} cannot be a name. Use up to 80 letters, digits, dots, hyphens "
            "and underscores, starting with a letter or a digit."
        )
