"""A packet: the part of a history that one arm kept, as a reader gets it."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.memory.history import (
    Message,
    PublicHistory,
    Thread,
    ThreadHistory,
    Utterance,
    cache_last_result,
    moment_of,
)

DEFAULT_WORD_CAP = 512
MAX_WORD_CAP = 10_000_000


class ShownItem(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something that a memory said in its own words, as a reader gets it."""

    text: str
    # The ids of its sources, which go in front of the text.
    source_ids: tuple[str, ...] = ()
    # The ids that the text itself has in square brackets.
    ids_in_text: tuple[str, ...] = ()
    # The positions of its sources in the history, whether or not they have ids. Readers do not see them.
    origins: tuple[int, ...] = ()
    # True if it was truncated, being longer than the whole cap.
    cut: bool = False
    # True if, on a thread, it uses only its sources' words, and so has resolved no alias or reply.
    quoted: bool = False

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys((*self.source_ids, *self.ids_in_text)))

    @property
    def names_sources(self) -> bool:
        return bool(self.origins or self.ids_in_text)

    @property
    def line(self) -> str:
        """The line that a reader sees, such as `[E01, E05] Alder dropped the shadows`."""
        return f"[{', '.join(self.source_ids)}] {self.text}".rstrip() if self.source_ids else self.text


class CountedSources(msgspec.Struct, frozen=True, omit_defaults=True):
    """The sources of a memory whose original messages fit the cap, taken in the memory's order.

    A metric that is based on sources counts only these. Otherwise a memory could name every turn and score 100%.
    """

    positions: tuple[int, ...] = ()
    ids: tuple[str, ...] = ()
    # The ids that fit a cap ten times as large. If a needed record is not among them, retrieval has failed.
    near_ids: tuple[str, ...] = ()


class SearchResult(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where one search placed the messages that it found. Readers do not see it."""

    query: str
    # Only this many places are recorded.
    depth: int
    # By id, counting from 1.
    places: dict[str, int]
    # If the reader made the search: the indexes of the packet's lines that it added.
    shown: tuple[int, ...] | None = None


class Packet(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a reader gets of one history: original messages or a memory's items, never both."""

    words: int
    messages: tuple[Message, ...]
    items: tuple[ShownItem, ...] = ()
    # The answer form's ids. Set with items, since a memory may have dropped them, and with any part of a thread.
    form_options: tuple[str, ...] = ()
    form_premises: tuple[str, ...] = ()
    # The hash of the thread, if the packet holds all of it.
    whole_thread: str | None = None
    # The positions of its messages in a conversation, whose turns have no ids.
    positions: tuple[int, ...] = ()
    # None unless its items name more sources than fit the cap.
    counted: CountedSources | None = None
    # The searches that it was made from, if it is from a thread or its reader made them.
    searches: tuple[SearchResult, ...] = ()

    @property
    def origins(self) -> list[int]:
        """The positions of the conversation's turns that it holds, or that its items came from."""
        return sorted({*self.positions, *(position for item in self.items for position in item.origins)})

    @property
    def record_ids(self) -> frozenset[str]:
        """The ids that are shown. Only these may be cited."""
        if self.items:
            return frozenset(record_id for item in self.items for record_id in item.ids)
        if isinstance(self.messages, Thread):
            return frozenset(self.messages.positions)
        return frozenset(message.id for message in self.messages if message.id is not None)

    @property
    def counted_origins(self) -> list[int]:
        return self.origins if self.counted is None else sorted(self.counted.positions)

    @property
    def names_sources(self) -> bool:
        """False if it has items and none of them names a source."""
        return not self.items or any(item.names_sources for item in self.items)

    @property
    def options(self) -> list[str]:
        """The option ids that its reader is told of, for a pick-list."""
        listed = [*self.form_options, *(option for message in self.messages for option in message.options)]
        return list(dict.fromkeys(listed + [m.option for m in self.messages if m.option is not None]))

    @property
    def premises(self) -> list[str]:
        listed = (premise for message in self.messages for premise in message.premises)
        return list(dict.fromkeys((*self.form_premises, *listed)))

    @property
    def readers_searches(self) -> list[tuple[str, list[str]]]:
        """Each query that its reader made, with the lines that it brought."""
        own = [(search.query, search.shown) for search in self.searches if search.shown is not None]
        lines = self.lines() if own else []
        return [(query, [lines[index] for index in shown]) for query, shown in own]

    def lines(self) -> list[str]:
        return [*map(render, self.messages), *(item.line for item in self.items)]

    def as_text(self) -> str:
        return "\n".join(self.lines())

    def as_stored(self) -> "Packet":
        """Return the stored and hashed form. It omits a whole thread and conversation turns, stored elsewhere."""
        return replace(self, messages=()) if self.whole_thread or self.positions else self

    def restored(self, thread_with_hash: Callable[[str], Thread]) -> "Packet":
        return replace(self, messages=thread_with_hash(self.whole_thread)) if self.whole_thread else self


def render(message: Message) -> str:
    """Format a message for a reader: `[E05] note Alder t=30 Alder has dropped…` or `[M41] 2031-03-04 Ines: …`."""
    if isinstance(message, Utterance):
        return f"{moment_of(message.date, message.time)} {message.speaker}: {message.text}".rstrip()
    if message.date is not None:
        return f"[{message.id}] {message.date} {message.speaker}: {message.text}"
    if message.type == "chatter" and message.id is None:
        return message.text
    header = (
        f"[{message.id}]" if message.id is not None else "",
        message.type,
        ", ".join(message.scope),
        f"t={message.effective_at}" if message.effective_at is not None else "",
    )
    return " ".join(part for part in (*header, message.text) if part)


# Cached, because packets, shortened copies and the other history of a pair count the same messages again.
@lru_cache(maxsize=1 << 14)
def word_count(message: Message) -> int:
    return len(render(message).split())


@cache_last_result
def word_counts(messages: Sequence[Message]) -> list[int]:
    return list(map(word_count, messages))


def packet_at(public: PublicHistory, positions: Iterable[int]) -> Packet:
    """Build a packet of the messages at these positions, in the order of the history."""
    kept = sorted(set(positions))
    if isinstance(public.messages, Thread) and len(kept) == len(public.messages):
        whole = Packet(sum(word_counts(public.messages)), public.messages, whole_thread=public.messages.hash)
        return with_answer_form(whole, public)
    messages = tuple(public.messages[position] for position in kept)
    return with_answer_form(Packet(sum(map(word_count, messages)), messages), public)


def packet_of(public: PublicHistory, record_ids: Iterable[str]) -> Packet:
    """Build the packet that an outside memory system showed its reader, from the ids of its records."""
    return packet_at(public, positions_of(public, record_ids))


@cache_last_result
def positions_by_id(messages: Sequence[Message]) -> dict[str, int]:
    return (messages if isinstance(messages, Thread) else Thread(messages)).positions


def positions_of(public: PublicHistory, record_ids: Iterable[str]) -> list[int]:
    positions = positions_by_id(public.messages)
    try:
        return [positions[record_id] for record_id in record_ids]
    except KeyError as error:
        raise InputError(f"The packet names {quoted(error.args[0])}, which is no record of this history.") from None


def with_answer_form(packet: Packet, public: PublicHistory) -> Packet:
    """Add the option and premise ids where a reader needs them, sorted so that their order reveals nothing."""
    if isinstance(public, ThreadHistory):
        return replace(packet, form_options=tuple(sorted(public.options)), form_premises=tuple(sorted(public.premises)))
    if not packet.items:
        return packet
    whole = Packet(0, public.messages)
    return replace(packet, form_options=tuple(sorted(whole.options)), form_premises=tuple(sorted(whole.premises)))


def can_be_traced(packets: Iterable[Packet]) -> bool:
    """Return False if a memory gives text and never a source. Its evidence recall is then unknown, and not 0."""
    has_words = False
    for packet in packets:
        if packet.origins:
            return True
        has_words |= bool(packet.words)
    return not has_words
