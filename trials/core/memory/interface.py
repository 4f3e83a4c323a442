"""The interface that a memory system implements, for every task."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from trials.core.memory.history import Decision, Message, MessageType, Utterance
from trials.core.memory.packet import render


class Turn(msgspec.Struct, frozen=True):
    """One message given to a memory. Its `key` reveals nothing about the task, and no other space has the same key."""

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
        """The id that a reader would cite. Only a record has one."""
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
    # Only the revision task sets these two. On a thread the cutoff is a date.
    cutoff: int | str | None = None
    decisions: tuple[Decision, ...] = ()
    # When a question about a conversation is asked, if its suite says. Unlike a cutoff, it rules out no later turn.
    date: str | None = None
    time: str | None = None


class Item(msgspec.Struct, frozen=True):
    """One search result: text in the memory's own words, the keys of the turns that it came from, or both."""

    text: str = ""
    sources: Sequence[str] = ()


class Memory(Protocol):
    """A memory system. Each space holds one history or one user's source, and shares nothing with any other.

    A space gets all its turns before it is searched. If `concurrency` is above 1, calls on different spaces come
    from several threads at once.
    """

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        """Create the space, ingest the turns in order, and return once they are searchable."""

    def search(self, space: str, question: Question, word_cap: int) -> Sequence[Item]:
        """Return items, best first. The reader gets as many as fit in `word_cap` words."""

    def delete(self, space: str) -> None:
        """Delete the space. It may be gone already, or may never have been created."""
