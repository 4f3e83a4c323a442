"""Random choices that no release of Python can change."""

import hashlib
import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Dice:
    """Built on `random()` alone, whose stream for a seed is the only one that Python promises to keep."""

    def __init__(self, *seed: object) -> None:
        self.fraction = random.Random(int(token(*seed, length=64), 16)).random

    def between(self, least: int, most: int) -> int:
        return least + int(self.fraction() * (most - least + 1))

    def chance(self, probability: float) -> bool:
        return self.fraction() < probability

    def pick(self, items: Sequence[T]) -> T:
        return items[int(self.fraction() * len(items))]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.fraction())


def token(*parts: object, length: int = 10) -> str:
    """A name from which nothing about the parts can be learnt."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:length]
