"""Reads a JSON Lines file of the packets that an outside memory system made."""

import msgspec

from trials.core.errors import InputError, Notify, quoted
from trials.core.formats import jsontext
from trials.core.formats.json_lines import read_lines
from trials.core.memory.history import PublicHistory
from trials.core.memory.packet import positions_of
from trials.core.tasks.revision.corpus import no_such_history


class PacketLine(msgspec.Struct, frozen=True):
    """The ids of the records that a memory system kept of one history."""

    history: str
    packet: tuple[str, ...]


def parse_packets(data: bytes, histories: dict[str, PublicHistory], notify: Notify) -> dict[str, list[int]]:
    """Each history's kept positions, by the hash of its public part. Every history needs exactly one line."""
    kept = dict[str, list[int]]()
    faults = list[str]()
    for number, line in read_lines(data, PacketLine, notify):
        try:
            if isinstance(line, InputError):
                raise line
            if line.history not in histories:
                raise no_such_history(line.history, histories if len(faults) < 5 else ())
            if line.history in kept:
                raise InputError(f"{quoted(line.history)} already has a packet.")
            kept[line.history] = sorted(set(positions_of(histories[line.history], line.packet)))
        except InputError as error:
            faults.append(f"Line {number}: {error}")
    if faults := faults or [f"{quoted(name)} has no line." for name in histories if name not in kept]:
        raise InputError("The packets were refused.", faults)
    return {jsontext.digest(public): kept[name] for name, public in histories.items()}
