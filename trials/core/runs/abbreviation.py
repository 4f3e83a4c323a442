"""Shortens a trial's result by naming its evidence and instructions, which it would otherwise repeat in every request.

This works on the JSON text, so it loses nothing whatever the requests look like, and the text stays a valid `Result`.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from trials.core.formats import jsontext

# In a run's files, evidence that is larger than this is written once.
LARGE_BYTES = 64 * 1024


class Abbreviation(NamedTuple):
    long: bytes
    short: bytes


class Evidence:
    """The lines that a model was given, and their name."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self._json = jsontext.encode(lines)
        self.size = len(self._json)
        self.name = f"sha256:{hashlib.sha256(self._json).hexdigest()}"
        # The model's message is itself JSON, so there the lines are quoted twice.
        in_a_message = jsontext.encode(jsontext.on_one_line(lines))[1:-1]
        self.abbreviations = [
            Abbreviation(self._json, f'"{self.name}"'.encode()),
            Abbreviation(in_a_message, f'\\"{self.name}\\"'.encode()),
        ]


@lru_cache(maxsize=8)
def of_instructions(instructions: str) -> Abbreviation:
    return Abbreviation(jsontext.encode({"role": "system", "content": instructions}), b'{"role":"system"}')


def shortened(text: bytes, abbreviations: Iterable[Abbreviation]) -> bytes | None:
    """Return the shortened text, or None if it holds a short form already, and so could not be restored."""
    for long, short in abbreviations:
        if short in text:
            return None
        text = text.replace(long, short)
    return text


def restored(text: bytes, abbreviations: Sequence[Abbreviation]) -> bytes:
    for long, short in reversed(abbreviations):
        text = text.replace(short, long)
    return text
