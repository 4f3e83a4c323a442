"""Threads that are read one after another share most of their texts, so what is worked out from a text is kept."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

# Together these bound a cache's memory. It has room for the distinct texts of the longest thread.
_MAX_TEXTS = 110_000
_MAX_CHARS = 300

T = TypeVar("T")


def cached_if_short(compute: Callable[[str], T]) -> Callable[[str], T]:
    cached = lru_cache(maxsize=_MAX_TEXTS)(compute)

    def result_for(text: str) -> T:
        return cached(text) if len(text) <= _MAX_CHARS else compute(text)

    return result_for
