"""Arms and caps take turns on one history, and histories on one thread, so the last result is worth keeping."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

Given = TypeVar("Given")
T = TypeVar("T")


def cache_last_result(compute: Callable[[Given], T]) -> Callable[[Given], T]:
    """It goes by identity, since to hash a long history would take as long as most of the work."""
    last: list[tuple[Given, T]] = []

    @wraps(compute)
    def remembered(given: Given) -> T:
        for seen, result in last[:]:
            if seen is given:
                return result
        result = compute(given)
        last[:] = [(given, result)]
        return result

    return remembered
