"""A packet: the part of a history that one arm kept, as a reader gets it."""

from collections.abc import Iterable

import msgspec

from trials.core.errors import InputError, quoted
from trials.core.memory.history import Message, PublicHistory

DEFAULT_WORD_CAP = 512


class ShownItem(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something that a memory said in its own words, as a reader gets it."""

    text: str
    # The ids of its sources, which go in front of the text.
    source_ids: tuple[str, ...] = ()
    # Those that the text itself has in square brackets.
    ids_in_text: tuple[str, ...] = ()
    # Where its sources are in the history, whether or not they have ids. No reader is told.
    origins: tuple[int, ...] = ()
    # It was longer than the whole cap.
    cut: bool = False

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys((*self.source_ids, *self.ids_in_text)))

    @property
    def names_sources(self) -> bool:
        return bool(self.origins or self.ids_in_text)

    @property
    def line(self) -> str:
        """Such as `[E01, E05] Alder dropped the shadows`."""
        return f"[{', '.join(self.source_ids)}] {self.text}".rstrip() if self.source_ids else self.text


class Packet(msgspec.Struct, frozen=True, omit_defaults=True):
    """It holds original messages or a memory's items, and never both."""

    words: int
    messages: tuple[Message, ...]
    items: tuple[ShownItem, ...] = ()
    # The answer form's ids. They go with items, since a memory may have dropped them.
    form_options: tuple[str, ...] = ()
    form_premises: tuple[str, ...] = ()

    @property
    def record_ids(self) -> frozenset[str]:
        """The ids that are shown, which alone may be cited."""
        if self.items:
            return frozenset(record_id for item in self.items for record_id in item.ids)
        return frozenset(message.id for message in self.messages if message.id is not None)

    @property
    def names_sources(self) -> bool:
        """False if nothing shows which messages it rests on."""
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

    def lines(self) -> list[str]:
        return [*map(render, self.messages), *(item.line for item in self.items)]

    def as_text(self) -> str:
        return "\n".join(self.lines())


def render(message: Message) -> str:
    """A message as a reader gets it, such as `[E05] note Alder t=30 Alder has dropped…`."""
    if message.type == "chatter" and message.id is None:
        return message.text
    header = (
        f"[{message.id}]" if message.id is not None else "",
        message.type,
        ", ".join(message.scope),
        f"t={message.effective_at}" if message.effective_at is not None else "",
    )
    return " ".join(part for part in (*header, message.text) if part)


def word_count(message: Message) -> int:
    return len(render(message).split())


def packet_at(public: PublicHistory, positions: Iterable[int]) -> Packet:
    messages = tuple(public.messages[position] for position in sorted(set(positions)))
    return Packet(sum(map(word_count, messages)), messages)


def packet_of(public: PublicHistory, record_ids: Iterable[str]) -> Packet:
    """The packet that an outside memory system showed its reader, from the ids of its records."""
    return packet_at(public, positions_of(public, record_ids))


def positions_of(public: PublicHistory, record_ids: Iterable[str]) -> list[int]:
    positions = {message.id: position for position, message in enumerate(public.messages)}
    try:
        return [positions[record_id] for record_id in record_ids]
    except KeyError as error:
        raise InputError(f"The packet names {quoted(error.args[0])}, which is no record of this history.") from None


def with_answer_form(packet: Packet, public: PublicHistory) -> Packet:
    """The ids are sorted, so that their order tells nothing of the history."""
    if not packet.items:
        return packet
    whole = Packet(0, public.messages)
    return msgspec.structs.replace(
        packet, form_options=tuple(sorted(whole.options)), form_premises=tuple(sorted(whole.premises))
    )
