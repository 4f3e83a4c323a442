"""Seeded randomness for the generators, and the invented domains and phrases that they load from TOML files."""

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
    """Seeded random draws. They use only `random()`, the one method whose output is stable across Python versions."""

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

    def unused(self, used: set[int], least: int, most: int) -> int:
        """Draw a number that is not in `used`, and add it there."""
        while (number := self.between(least, most)) in used:
            pass
        used.add(number)
        return number


def token(*parts: object, length: int = 10) -> str:
    """Hash the parts into an id that reveals nothing about them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:length]


class Domain(Value, frozen=True):
    """An invented line of work. A premise is (id, noun), plus a unit and step for a number, or a category's values."""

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
    # Keyed by a premise's kind, plus `_true` or `_false` for a boolean premise.
    conditions: dict[str, str]
    statements: dict[str, tuple[str, ...]]
    lines: dict[str, tuple[str, ...]]
    blanks: dict[str, tuple[str, ...]]


@cache
def domains() -> tuple[Domain, ...]:
    return tuple(load_toml("domains.toml", dict[str, Domain]).values())


@cache
def phrases() -> Phrases:
    return load_toml("phrases.toml", Phrases)


def load_toml(path: str, kind: type[T]) -> T:
    """Load and validate a TOML file, given its path within the generator package."""
    return msgspec.toml.decode((files("trials.core.tasks.revision.generator") / path).read_bytes(), type=kind)
