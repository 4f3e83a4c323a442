"""The invented settings of generated corpora, and the seeded choices among them."""

import hashlib
import random
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import TypeVar

import msgspec

from trials.core.formats.text import Value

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


# The invented settings of generated corpora, and the sentences that they share. The words are in two TOML files.


class Domain(Value, frozen=True):
    """Each premise starts with its id and its noun. A number adds a unit and a step, and a category its values."""

    policy: str
    options: tuple[str, str, str, str]
    need: tuple[str, str]
    asset: tuple[str, str]
    test: tuple[str, str]
    roster: tuple[str, str]
    numbers: tuple[tuple[str, str, str, int], tuple[str, str, str, int]]
    category: tuple[str, str, tuple[str, str, str]]
    things: tuple[str, ...]
    places: tuple[str, ...]


class Phrases(Value, frozen=True):
    look_alikes: tuple[tuple[str, str], ...]
    # Keyed by a premise's kind, with `_true` or `_false` for those that are one or the other.
    conditions: dict[str, str]
    statements: dict[str, tuple[str, ...]]
    lines: dict[str, tuple[str, ...]]
    blanks: dict[str, tuple[str, ...]]


@cache
def domains() -> tuple[Domain, ...]:
    return tuple(msgspec.toml.decode(read_packaged("domains.toml"), type=dict[str, Domain]).values())


@cache
def phrases() -> Phrases:
    return msgspec.toml.decode(read_packaged("phrases.toml"), type=Phrases)


def read_packaged(name: str) -> bytes:
    """`name` is a path from the generator's folder."""
    return (files("trials.core.tasks.revision.generator") / name).read_bytes()
