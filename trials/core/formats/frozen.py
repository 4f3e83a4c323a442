"""A document that is stored once and hashed, such as a protocol."""

from functools import cached_property
from typing import Any

from trials.core.formats import jsontext


class FrozenDocument:
    """Hash it and publish it from `content`, and never from a struct that was read from it.

    A struct has the keys of later releases too, with their defaults, and so would give another hash.
    """

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def content(self) -> dict[str, Any]:
        return jsontext.decode(self.text, dict)

    @property
    def hash(self) -> str:
        return jsontext.digest(self.content)
