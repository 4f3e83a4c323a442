"""A thread is a team's chat with no labels. Several histories ask their questions of one thread."""

from datetime import date
from functools import cached_property
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text
from trials.core.memory.history import Date, Message, PublicHistory, Style

DAY_ZERO = date(2000, 1, 1)


class Thread(tuple[Message, ...]):
    """Its histories share this one object, so that what is worked out from it is worked out once."""

    @cached_property
    def hash(self) -> str:
        return jsontext.digest(self)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {message.id: position for position, message in enumerate(self) if message.id is not None}

    def message(self, message_id: str) -> Message | None:
        return self[self.positions[message_id]] if message_id in self.positions else None


class ThreadHistory(PublicHistory, frozen=True, kw_only=True):
    cutoff: Date  # type: ignore[assignment]
    # Its name in the corpus.
    thread: Name
    # The answer form: each id, and what the thread calls it. A reader gets these, and a memory never does.
    options: dict[Name, Text]
    premises: dict[Name, Text]

    style: ClassVar[Style] = "thread"

    @property
    def cutoff_as_shown(self) -> str:
        return self.cutoff


def stamped(public: PublicHistory) -> PublicHistory:
    """As it is stored and hashed. A thread's hash stands for its messages, and its name counts for nothing."""
    if isinstance(public, ThreadHistory) and isinstance(public.messages, Thread):
        return replace(public, thread=public.messages.hash, messages=())
    return public


def public_hash(public: PublicHistory) -> str:
    return jsontext.digest(stamped(public))


def space_hash(public: PublicHistory) -> str:
    """Of what a memory reads in one space. The histories on a thread share it."""
    return public.messages.hash if isinstance(public.messages, Thread) else public_hash(public)


class _OfEitherStyle(msgspec.Struct):
    thread: str | None = None


def decode_public(text: str) -> PublicHistory:
    return jsontext.decode(text, ThreadHistory if jsontext.decode(text, _OfEitherStyle).thread else PublicHistory)


def day_number(when: str | int) -> int:
    """A date as a labelled history would give its time: in days since 1 January 2000."""
    return (date.fromisoformat(when) - DAY_ZERO).days if isinstance(when, str) else when
