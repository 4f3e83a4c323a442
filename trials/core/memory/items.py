"""Makes a packet of the items that a memory gave back."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.memory.history import MAX_MESSAGES, Utterance
from trials.core.memory.interface import Item, Turn
from trials.core.memory.packet import Packet, ShownItem, word_count

MAX_ITEMS = MAX_MESSAGES
# Without this, a memory could pass any amount of text as one word.
MAX_CHARACTERS_A_WORD = 50
_SPARE_CHARACTERS = 2000

# Punctuation that follows the brackets goes with them, and is no word of its own.
_BRACKETS = re.compile(r"\[([^\[\]]*)\][.,;:!?)]{0,3}")


def packet_from(items: Sequence[Item], turns: Sequence[Turn], word_cap: int | None) -> Packet:
    """`turns` are all that the memory was given. With no `word_cap`, every item is kept."""
    if len(items) > MAX_ITEMS:
        raise InputError(f"It gave {len(items):,} items, and the limit is {MAX_ITEMS:,}.")
    positions = {turn.key: position for position, turn in enumerate(turns)}
    for key in (key for item in items for key in item.sources if key not in positions):
        require_keys_and_not_ids(items, turns)
        raise InputError(f"It named the source {quoted(key)}, which was not added to this space.")
    if not any(item.text.strip() for item in items):
        return _originals((positions[key] for item in items for key in item.sources), turns, word_cap)
    known_ids = frozenset(turn.id for turn in turns if turn.id is not None)
    packet = _within_the_cap(_as_shown(items, turns, positions), known_ids, word_cap)
    characters = sum(len(item.text) for item in packet.items)
    if word_cap is not None and characters > word_cap * MAX_CHARACTERS_A_WORD + _SPARE_CHARACTERS:
        raise InputError(
            f"Its items have {characters:,} characters in {packet.words:,} words. "
            f"The limit is {MAX_CHARACTERS_A_WORD} characters for each word of the cap."
        )
    return packet


def require_keys_and_not_ids(items: Sequence[Item], turns: Sequence[Turn]) -> None:
    only_ids = {turn.id for turn in turns} - {turn.key for turn in turns}
    for source in (source for item in items for source in item.sources if source in only_ids):
        raise InputError(f"It named the source {quoted(source)}, which is a message's id. Give the message's key.")


def _originals(wanted: Iterable[int], turns: Sequence[Turn], word_cap: int | None) -> Packet:
    kept = []
    total = 0
    for position in dict.fromkeys(wanted):
        words = word_count(turns[position].message)
        if word_cap is None or total + words <= word_cap:
            kept.append(position)
            total += words
    kept.sort()
    messages = tuple(turns[position].message for position in kept)
    is_of_a_conversation = bool(messages) and isinstance(messages[0], Utterance)
    return Packet(total, messages, positions=tuple(kept) if is_of_a_conversation else ())


def _as_shown(items: Iterable[Item], turns: Sequence[Turn], positions: Mapping[str, int]) -> Iterator[ShownItem]:
    """Among items that have text, one that has none stands for its sources' own lines."""
    pointed_at = set[int]()

    def shown(text: str, origins: Sequence[int]) -> ShownItem:
        ids = tuple(record_id for position in origins if (record_id := turns[position].id) is not None)
        # A line that was stored as it came starts with its id already, and does not pay for it twice.
        own_words = text.strip().removeprefix(f"[{', '.join(ids)}] ") if ids else text.strip()
        return ShownItem(own_words, ids, origins=tuple(origins))

    for item in items:
        origins = [positions[key] for key in dict.fromkeys(item.sources)]
        if item.text.strip():
            yield shown(item.text, origins)
        else:
            yield from (shown(turns[position].line, [position]) for position in origins if position not in pointed_at)
            pointed_at.update(origins)


def _within_the_cap(items: Iterable[ShownItem], known_ids: frozenset[str], word_cap: int | None) -> Packet:
    kept: list[ShownItem] = []
    total = 0
    for item in items:
        ids, words = _read(item.text, known_ids)
        if word_cap is not None and total + len(item.source_ids) + words > word_cap:
            if kept:
                continue
            item = _cut(item, known_ids, word_cap)
            ids, words = _read(item.text, known_ids)
        kept.append(replace(item, ids_in_text=tuple(dict.fromkeys(ids))))
        total += len(item.source_ids) + words
    return Packet(total, (), tuple(kept))


def _cut(item: ShownItem, known_ids: frozenset[str], word_cap: int) -> ShownItem:
    source_ids = item.source_ids[:word_cap]
    room = word_cap - len(source_ids)
    # Each stretch between spaces costs a word, except for a few within brackets, so no more than these can fit.
    ends = [0, *(word.end() for word, _ in zip(re.finditer(r"\S+", item.text), range(2 * room), strict=False))]
    fitting = bisect_right(ends, room, key=lambda end: _read(item.text[:end], known_ids)[1])
    return replace(item, text=item.text[: ends[fitting - 1]], source_ids=source_ids, cut=True)


def _read(text: str, known_ids: frozenset[str]) -> tuple[list[str], int]:
    """The ids that the text has in square brackets, and its words. An id is one word, however it is spaced."""
    ids = []

    def spaced_out(brackets: re.Match[str]) -> str:
        parts = [part.strip() for part in re.split("[,;]", brackets[1])]
        words = [word for part in parts for word in ([part] if part in known_ids else part.split())]
        found = [word for word in words if word in known_ids]
        ids.extend(found)
        return " word " * len(words) if found else brackets[0]

    words = len(_BRACKETS.sub(spaced_out, text).split())
    return ids, words
