"""The public part of a history, labelled or on a thread: all that an arm or a reader may ever be given."""

from collections.abc import Callable, Hashable
from datetime import date
from functools import cached_property, lru_cache, wraps
from typing import Annotated, Any, ClassVar, Literal, TypeVar, cast

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text, Value

Given = TypeVar("Given")
T = TypeVar("T")

MAX_MESSAGES = 100_000

# Browsers read JSON numbers as doubles, so larger times would be shown wrongly.
Time = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Date = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", description="a date such as 2031-03-04")]
# A labelled history shows each record's type, projects and time. A thread shows only a speaker and a date.
Style = Literal["labelled", "thread"]
MessageType = Literal["policy", "decision", "note", "draft", "chatter"]

# The types of record that can affect a decision.
COUNTING_TYPES = frozenset({"policy", "decision", "note"})
DAY_ZERO = date(2000, 1, 1)

Key = TypeVar("Key", bound=Hashable)

_text_caches: list[Any] = []


class Indexed(tuple[Any, ...]):
    """Messages or turns that keep all that `cache_last_result` computes from them, so that many can be in use."""

    @cached_property
    def results(self) -> dict[object, Any]:
        return {}


def cache_last_result(compute: Callable[[Given], T]) -> Callable[[Given], T]:
    """Cache the last result, by identity: hashing a long history would take as long as most of the work."""
    last: list[tuple[Given, T]] = []

    @wraps(compute)
    def cached(given: Given) -> T:
        if isinstance(given, Indexed):
            if compute not in given.results:
                given.results[compute] = compute(given)
            return cast("T", given.results[compute])
        for seen, result in last[:]:
            if seen is given:
                return result
        result = compute(given)
        last[:] = [(given, result)]
        return result

    return cached


def text_cache(compute: Callable[[Key], T]) -> Callable[[Key], T]:
    """Cache a function of one message or text. It has room for the longest thread, since its twin shares nearly all."""
    cached = lru_cache(maxsize=MAX_MESSAGES + MAX_MESSAGES // 10)(compute)
    _text_caches.append(cached)
    return cached


def forget_texts() -> None:
    """Empty each `text_cache`. Work that goes through many families calls this between them, to bound its memory."""
    for cached in _text_caches:
        cached.cache_clear()


class Message(Value, frozen=True, kw_only=True, gc=False):
    """A message. Only one with an id can be cited. In a thread it has a speaker and a date, and no labels."""

    id: Name | None = None
    type: MessageType | None = None
    scope: tuple[Name, ...] = ()
    effective_at: Time | None = None
    options: tuple[Name, ...] = ()
    premises: tuple[Name, ...] = ()
    option: Name | None = None
    speaker: Name | None = None
    date: Date | None = None
    text: Text

    def counts(self, cutoff: int) -> bool:
        return self.type in COUNTING_TYPES and self.effective_at is not None and self.effective_at <= cutoff


class Utterance(Message, frozen=True, kw_only=True):
    """A turn of a conversation. It has a speaker and a date, and no id, since the recall task cites nothing."""

    # Such as "13:56".
    time: str | None = None


def moment_of(date: str | None, time: str | None) -> str:
    """Format a date and time as "2031-03-04 09:30". Return "" if there is no date."""
    return " ".join(filter(None, (date, time)))


class Decision(Value, frozen=True):
    """One of the two decisions that the question asks about."""

    id: Name
    project: Name


class PublicHistory(Value, frozen=True):
    question: Text
    cutoff: Time
    decisions: Annotated[tuple[Decision, ...], msgspec.Meta(min_length=2, max_length=2)]
    messages: Annotated[tuple[Message, ...], msgspec.Meta(max_length=MAX_MESSAGES)]

    style: ClassVar[Style] = "labelled"

    @property
    def projects(self) -> frozenset[str]:
        return frozenset(decision.project for decision in self.decisions)

    @property
    def cutoff_as_shown(self) -> str:
        return f"t={self.cutoff}"

    def records(self) -> dict[str, Message]:
        return {message.id: message for message in self.messages if message.id is not None}

    def counting_records(self) -> dict[str, Message]:
        """Return the records in force at the cutoff, ordered by effective time and then by position."""
        counting = [item for item in self.records().items() if item[1].counts(self.cutoff)]
        return dict(sorted(counting, key=lambda item: item[1].effective_at or 0))


def decision_record(counting: dict[str, Message], project: str) -> Message | None:
    """Return a project's latest decision among `counting_records()`."""
    newest_first = reversed(counting.values())
    return next((m for m in newest_first if m.type == "decision" and project in m.scope), None)


class Thread(tuple[Message, ...]):
    """A team's chat, with no labels. Several histories share one such object, and with it the cached values."""

    @cached_property
    def hash(self) -> str:
        return jsontext.digest(self)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {message.id: position for position, message in enumerate(self) if message.id is not None}

    def forget_positions(self) -> None:
        """Free the index, which adds half to a thread's size. It is built again when it is needed."""
        vars(self).pop("positions", None)

    def message(self, message_id: str) -> Message | None:
        return self[self.positions[message_id]] if message_id in self.positions else None


class ThreadHistory(PublicHistory, frozen=True, kw_only=True):
    cutoff: Date  # type: ignore[assignment]
    # The thread's name in the corpus.
    thread: Name
    # The answer form: each id, and what the thread calls it. A reader gets these, and a memory never does.
    options: dict[Name, Text]
    premises: dict[Name, Text]

    style: ClassVar[Style] = "thread"

    @property
    def cutoff_as_shown(self) -> str:
        return self.cutoff


def stamped(public: PublicHistory) -> PublicHistory:
    """Return the form that is stored and hashed, in which a thread's hash replaces its name and its messages."""
    if isinstance(public, ThreadHistory) and isinstance(public.messages, Thread):
        return replace(public, thread=public.messages.hash, messages=())
    return public


def public_hash(public: PublicHistory) -> str:
    return jsontext.digest(stamped(public))


def space_hash(public: PublicHistory) -> str:
    """Return the hash of what a memory ingests into one space. The histories on a thread share it."""
    return public.messages.hash if isinstance(public.messages, Thread) else public_hash(public)


class _ThreadField(msgspec.Struct):
    thread: str | None = None


def decode_public(text: str) -> PublicHistory:
    return jsontext.decode(text, ThreadHistory if jsontext.decode(text, _ThreadField).thread else PublicHistory)


def day_number(when: str | int) -> int:
    """Convert a date to a labelled history's time: days since 1 January 2000. A time is returned unchanged."""
    return (date.fromisoformat(when) - DAY_ZERO).days if isinstance(when, str) else when
