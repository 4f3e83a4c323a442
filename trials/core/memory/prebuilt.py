"""Packets that a memory system made elsewhere, and that came in a file."""

from collections.abc import Callable, Sequence

from trials.core.errors import InputError, quoted
from trials.core.memory.arm import ArmError, PacketArm
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Item, Turn
from trials.core.memory.items import packet_from
from trials.core.memory.packet import Packet, packet_at, with_answer_form
from trials.core.memory.threads import public_hash

# The positions of whole messages, or items whose sources are record ids.
Kept = Sequence[int] | Sequence[Item]


def packet_of_items(public: PublicHistory, items: Sequence[Item], word_cap: int | None = None) -> Packet:
    """For items whose sources are record ids. With no `word_cap`, every item is kept."""
    records = public.records()
    for source in (source for item in items for source in item.sources if source not in records):
        raise InputError(f"An item names the source {quoted(source)}, which is no record of this history.")
    turns = [Turn(message.id or "", message) for message in public.messages]
    return with_answer_form(packet_from(items, turns, word_cap), public)


class PrebuiltArm(PacketArm):
    """Items are fitted to the cap. A list of messages never is, so one that is over the cap shows."""

    def __init__(self, name: str, version: str, kept_of: Callable[[str], Kept | None]) -> None:
        """`kept_of` takes the hash of a public part."""
        self.name = name
        self.version = version
        self._kept_of = kept_of

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        kept = self._kept_of(public_hash(public))
        if kept is None:
            raise ArmError(f"{self.name} has no packet for a history. Upload its packets for this corpus as it is now.")
        items = [item for item in kept if isinstance(item, Item)]
        if not items:
            return packet_at(public, (position for position in kept if isinstance(position, int)))
        try:
            return packet_of_items(public, items, word_cap)
        except InputError as error:
            raise ArmError(f"{self.name} has a packet that cannot be used. {error}") from None
