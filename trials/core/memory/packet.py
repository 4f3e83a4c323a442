"""A packet: the part of a history that one arm kept, as a reader gets it."""

from collections.abc import Iterable

import msgspec

from trials.core.errors import InputError, quoted
from trials.core.memory.history import Message, PublicHistory

DEFAULT_WORD_CAP = 512


class Packet(msgspec.Struct, frozen=True):
    words: int
    messages: tuple[Message, ...]

    @property
    def record_ids(self) -> frozenset[str]:
        return frozenset(message.id for message in self.messages if message.id is not None)

    @property
    def options(self) -> list[str]:
        """The option ids that this packet's own records name, for a pick-list."""
        listed = [option for message in self.messages for option in message.options]
        return list(dict.fromkeys(listed + [m.option for m in self.messages if m.option is not None]))

    @property
    def premises(self) -> list[str]:
        return list(dict.fromkeys(premise for message in self.messages for premise in message.premises))

    def as_text(self) -> str:
        return "\n".join(render(message) for message in self.messages)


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
