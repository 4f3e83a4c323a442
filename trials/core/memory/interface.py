"""The one interface of a memory system, for every task."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from trials.core.memory.history import Decision, Message
from trials.core.memory.packet import render


class Turn(msgspec.Struct, frozen=True):
    """One thing that a memory is given. Its `key` tells nothing of the task."""

    key: str
    message: Message

    @property
    def line(self) -> str:
        """The message as a reader would get it."""
        return render(self.message)


class Question(msgspec.Struct, frozen=True):
    text: str
    # The revision task's.
    cutoff: int | None = None
    decisions: tuple[Decision, ...] = ()


class Item(msgspec.Struct, frozen=True):
    """One thing that a memory gives back: its own words, the keys of the turns that they came from, or both."""

    text: str = ""
    sources: tuple[str, ...] = ()


class Memory(Protocol):
    """A space holds one history or one user's source, and shares nothing with any other.

    A call that fails raises `ServiceError`. Calls may come from several threads at once.
    """

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        """Make the space, and return once its turns can be found. Doing so again changes nothing."""

    def search(self, space: str, question: Question, word_cap: int) -> Sequence[Item]:
        """Best first. A recall run shows the model every item, so keep to `word_cap`."""

    def delete(self, space: str) -> None: ...
