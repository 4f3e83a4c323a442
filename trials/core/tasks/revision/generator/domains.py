"""The invented settings of generated corpora, and the sentences that they share. The words are in two TOML files."""

from functools import cache
from importlib.resources import files

import msgspec

from trials.core.formats.text import Value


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
