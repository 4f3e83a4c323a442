"""Reads a JSON Lines file of the packets that an outside memory system made."""

from collections.abc import Mapping

import msgspec

from trials.core.errors import InputError, Notify, quoted
from trials.core.formats.json_files import read_lines
from trials.core.memory.history import PublicHistory, public_hash
from trials.core.memory.interface import Item
from trials.core.memory.items import Kept, packet_of_items
from trials.core.memory.packet import positions_of
from trials.core.tasks.revision.corpus import no_such_history


class StatedItem(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Something that a memory system said, with the ids of the records that it came from."""

    text: str | None = None
    sources: tuple[str, ...] | None = None

    def as_item(self) -> Item:
        return Item(self.text or "", self.sources or ())


class PacketLine(msgspec.Struct, frozen=True):
    """What a memory system kept of one history. Give `packet`, the ids of whole records, or `items`, best first."""

    history: str
    packet: tuple[str, ...] | None = None
    items: tuple[StatedItem, ...] | None = None


def parse_packets(data: bytes, histories: Mapping[str, PublicHistory], notify: Notify) -> dict[str, Kept]:
    """What was kept of each history, by the hash of its public part. Every history needs exactly one line."""
    kept = dict[str, Kept]()
    faults = list[str]()
    for number, line in read_lines(data, PacketLine, notify):
        try:
            if isinstance(line, InputError):
                raise line
            if line.history not in histories:
                raise no_such_history(line.history, histories if len(faults) < 5 else ())
            if line.history in kept:
                raise InputError(f"{quoted(line.history)} already has a packet.")
            kept[line.history] = _kept(line, histories[line.history])
        except InputError as error:
            faults.append(f"Line {number}: {error}")
    if faults := faults or [f"{quoted(name)} has no line." for name in histories if name not in kept]:
        raise InputError("The packets were refused.", faults)
    return {public_hash(public): kept[name] for name, public in histories.items()}


def _kept(line: PacketLine, public: PublicHistory) -> Kept:
    if line.packet is not None and line.items is None:
        return sorted(set(positions_of(public, line.packet)))
    if line.items is None or line.packet is not None:
        raise InputError('Give exactly one of "packet" and "items".')
    items = [item.as_item() for item in line.items]
    packet_of_items(public, items)  # For its errors.
    return items
