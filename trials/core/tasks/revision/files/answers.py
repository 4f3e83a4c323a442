"""JSON Lines files of packets that an outside memory made, and of answers to score."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from trials.core.errors import Fault, InputError, Notify, quoted, unheard
from trials.core.formats import jsontext
from trials.core.formats.json_files import read_lines
from trials.core.memory.built_in import arm_named
from trials.core.memory.history import PublicHistory, public_hash
from trials.core.memory.interface import Item
from trials.core.memory.items import Kept, packet_of_items, with_sources_counted
from trials.core.memory.packet import packet_of, positions_of
from trials.core.memory.search import Search
from trials.core.tasks.revision.answer import answer_text
from trials.core.tasks.revision.corpus import Corpus, History, no_such_history
from trials.core.tasks.revision.scorer import score_answer
from trials.core.tasks.revision.sealed_packets import packet_under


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
    """Return what was kept of each history, by the hash of its public part. Every history needs exactly one line."""
    kept = dict[str, Kept]()
    faults = list[Fault]()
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
            faults.append(Fault(f"Line {number}", str(error)))
    if faults := faults or [Fault("", f"{quoted(name)} has no line.") for name in histories if name not in kept]:
        raise InputError("The packets were refused.", faults)
    return {public_hash(public): kept[name] for name, public in histories.items()}


def _kept(line: PacketLine, public: PublicHistory) -> Kept:
    if line.packet is not None and line.items is None:
        return sorted(set(positions_of(public, line.packet)))
    if line.items is None or line.packet is not None:
        raise InputError('Give exactly one of "packet" and "items".')
    items = [item.as_item() for item in line.items]
    packet_of_items(public, items)  # Called only to validate the items.
    return items


class AnswerLine(msgspec.Struct, frozen=True):
    """One answer to score. Say what its reader was shown: an `arm`, a `packet` of record ids, or `items`."""

    history: str
    # Null if the reader gave no answer. That is a format failure, and stays in the denominator.
    answer: str | dict[str, Any] | float | bool | None
    arm: str | None = None
    packet: tuple[str, ...] | None = None
    items: tuple[StatedItem, ...] | None = None


def score_lines(
    corpus: Corpus, data: bytes, word_cap: int, notify: Notify = unheard, search: Search | None = None
) -> Iterator[dict[str, Any]]:
    """Yield a result for each line that is not blank, in order. An unusable line gives its error."""
    histories = {history.id: history for history in corpus.histories}
    for number, line in read_lines(data, AnswerLine, notify, keep_as_text="answer"):
        try:
            if isinstance(line, InputError):
                raise line
            yield _score_line(line, histories, word_cap, search) | {"status": corpus.status}
        except InputError as error:
            yield {"line": number, "error": str(error)}


def _score_line(
    line: AnswerLine, histories: dict[str, History], word_cap: int, search: Search | None
) -> dict[str, Any]:
    if line.history not in histories:
        raise no_such_history(line.history, histories)
    history = histories[line.history]
    if [line.arm, line.packet, line.items].count(None) != 2:
        raise InputError('Give exactly one of "arm" and "packet", or else "items".')
    source = {}
    capped = True
    if line.arm is not None:
        arm = arm_named(line.arm, history.public.style, search)
        capped = arm.capped
        packet = packet_under(arm, history, word_cap)
        source = {"arm": line.arm, "label": arm.label_for(history.public, word_cap, packet)}
    elif line.packet is not None:
        packet = packet_of(history.public, line.packet)
    else:
        packet = packet_of_items(history.public, [item.as_item() for item in line.items or ()])
        packet = with_sources_counted(packet, history.public.messages, word_cap)
    text = line.answer if isinstance(line.answer, str) else jsontext.encode(line.answer).decode()
    score = score_answer(history, packet, answer_text(text))
    sizes = {"packet_words": packet.words, "over_cap": capped and packet.words > word_cap}
    return {"history": history.id, **msgspec.to_builtins(score), **sizes, **source}
