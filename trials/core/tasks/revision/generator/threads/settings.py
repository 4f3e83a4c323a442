"""Reads the two TOML files that hold every word of a generated thread."""

from functools import cache
from typing import Literal

import msgspec

from trials.core.formats.text import Value
from trials.core.tasks.revision.generator.domains import read_packaged


class PremiseWords(Value, frozen=True):
    kind: Literal["need", "asset", "test", "roster", "number", "category"]
    # The policy's own name for it, and then its paraphrases.
    names: tuple[str, ...]
    # These four are a number's.
    said: str = ""
    unit: str = ""
    step: int = 0
    grows: bool = False
    # A category's.
    values: tuple[str, ...] = ()


class PolicyWords(Value, frozen=True):
    name: str
    options: tuple[str, str, str]
    premises: tuple[PremiseWords, ...]


class Setting(Value, frozen=True):
    outsiders: tuple[str, ...]
    things: tuple[str, ...]
    # The first rests on a test, and the second on a list.
    policies: tuple[PolicyWords, PolicyWords, PolicyWords, PolicyWords]


class Wording(Value, frozen=True):
    names: dict[str, tuple[str, ...]]
    rules: dict[str, tuple[str, ...]]


@cache
def settings() -> tuple[Setting, ...]:
    return tuple(msgspec.toml.decode(read_packaged("threads/settings.toml"), type=dict[str, Setting]).values())


@cache
def wording() -> Wording:
    return msgspec.toml.decode(read_packaged("threads/wording.toml"), type=Wording)
