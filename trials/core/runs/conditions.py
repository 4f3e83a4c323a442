"""A condition is one way of answering. A run compares its conditions on the same samples."""

from collections.abc import Sequence

import msgspec

from trials.core.memory.built_in import SAME_AT_EVERY_CAP
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.settings import MODEL, Chat, ReviewerSettings, Service


class Condition(msgspec.Struct, frozen=True):
    name: str
    model: Chat
    # An arm's name, whose packets are made before the first trial, or a memory that each trial searches.
    memory: str | MemorySettings | None = None
    word_cap: int = 0
    reviewer: ReviewerSettings | None = None

    @property
    def searched(self) -> MemorySettings | None:
        return self.memory if isinstance(self.memory, MemorySettings) else None

    @property
    def ignores_the_cap(self) -> bool:
        return self.memory is None or (isinstance(self.memory, str) and self.memory in SAME_AT_EVERY_CAP)

    def services(self) -> dict[str, Service]:
        """Those that a trial may call, by their keys in a protocol."""
        named = {MODEL: self.model, "memory": self.searched, "reviewer": self.reviewer}
        return {key: service for key, service in named.items() if service}


def rotated(items: Sequence[str], by: int) -> list[str]:
    """Trials take the conditions in turn, so that none always goes first."""
    start = by % len(items)
    return [*items[start:], *items[:start]]
