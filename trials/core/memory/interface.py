"""The one interface of a memory system, for every task."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from trials.core.memory.history import Decision, Message, MessageType, Utterance
from trials.core.memory.packet import render


class Turn(msgspec.Struct, frozen=True):
    """One thing that a memory is given. Its `key` tells nothing of the task, and no other space has it."""

    key: str
    message: Message

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def line(self) -> str:
        """The message as a reader would get it, with its id and labels."""
        return render(self.message)

    @property
    def id(self) -> str | None:
        """What a reader would cite. Only a record has one."""
        return self.message.id

    @property
    def speaker(self) -> str | None:
        return self.message.speaker

    @property
    def date(self) -> str | None:
        """Such as "2031-03-04". Threads and conversations have speakers and dates in place of the labels below."""
        return self.message.date

    @property
    def time(self) -> str | None:
        """Such as "13:56", where a conversation gives the time of day."""
        return self.message.time if isinstance(self.message, Utterance) else None

    @property
    def type(self) -> MessageType | None:
        return self.message.type

    @property
    def scope(self) -> tuple[str, ...]:
        return self.message.scope

    @property
    def effective_at(self) -> int | None:
        return self.message.effective_at


class Question(msgspec.Struct, frozen=True):
    text: str
    # The revision task's. On a thread the cutoff is a date.
    cutoff: int | str | None = None
    decisions: tuple[Decision, ...] = ()
    # When a question about a conversation is asked, if its suite says. Unlike a cutoff, it rules out no later turn.
    date: str | None = None
    time: str | None = None


class Item(msgspec.Struct, frozen=True):
    """One thing that a memory gives back: its own words, the keys of the turns that they came from, or both."""

    text: str = ""
    sources: Sequence[str] = ()


class Memory(Protocol):
    """A space holds one history or one user's source, and shares nothing with any other.

    A space has been given all its turns before it is searched. Above a `concurrency` of 1, calls on different
    spaces come from several threads at once.
    """

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        """Make the space, read the turns in order, and return once they can be found."""

    def search(self, space: str, question: Question, word_cap: int) -> Sequence[Item]:
        """Best first. The reader gets as many as fit in `word_cap` words."""

    def delete(self, space: str) -> None:
        """The space may be gone already, or may never have been made."""
