"""Conversions for an outside memory: a history into turns and sessions, and its items into a packet."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from math import ceil
from typing import NamedTuple
from uuid import uuid4

from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.memory.arm import ArmError, PacketArm
from trials.core.memory.history import (
    DAY_ZERO,
    MAX_MESSAGES,
    Indexed,
    Message,
    PublicHistory,
    Utterance,
    cache_last_result,
    day_number,
    public_hash,
    space_hash,
)
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.packet import (
    CountedSources,
    Packet,
    ShownItem,
    packet_at,
    positions_by_id,
    with_answer_form,
    word_count,
)

MAX_ITEMS = MAX_MESSAGES
# A memory's own text costs at least one word per this many characters, which limits the gain from joining words.
_CHARS_PER_WORD = 7
# `CountedSources.near_ids` fit a cap this many times as large.
_NEAR_CAPS = 10

# Punctuation after the brackets is matched with them, so that it does not count as a word.
_BRACKETS = re.compile(r"\[([^\[\]]*)\][.,;:!?)]{0,3}")
# An item is cut between words, or inside anything that is too long to be one.
_PIECE = re.compile(r"\S{1,49}")
_WORD = re.compile(r"\w+")
# A join in CamelCase. A name with fewer than three, such as "LongMemEval", still counts as one word.
_HUMP = re.compile(r"[a-z][A-Z]")
_JOINED_WORD = re.compile(r"[A-Z]|\d+|^[a-z]")

# After a silence this long, a new session starts.
_SESSION_GAP = timedelta(minutes=30)
_MAX_DAYS = 700_000
# Sent to memories that extract facts from a whole session, so that a reader can still cite the exact message.
KEEP_IDS = (
    "Where a message starts with an id in square brackets, keep that id, in square brackets, in each fact from it."
)

# The positions of whole messages, or items whose sources are record ids.
Kept = Sequence[int] | Sequence[Item]


class _Lookup(NamedTuple):
    messages: Indexed
    # By key.
    positions: dict[str, int]
    by_id: dict[str, Turn]
    ids: frozenset[str]


@cache_last_result
def _lookup(turns: Sequence[Turn]) -> _Lookup:
    by_id = {turn.id: turn for turn in turns if turn.id is not None}
    positions = {turn.key: position for position, turn in enumerate(turns)}
    return _Lookup(Indexed(turn.message for turn in turns), positions, by_id, frozenset(by_id))


def messages_of(turns: Sequence[Turn]) -> Indexed:
    return _lookup(turns).messages


def packet_from(items: Sequence[Item], turns: Sequence[Turn], word_cap: int | None) -> Packet:
    """Build a packet from a memory's items. `turns` are all that it was given. With no `word_cap`, keep every item."""
    sources = _source_positions(items, turns)
    if not _has_text(items):
        return original_messages(sources, messages_of(turns), word_cap)
    packet = _within_the_cap(_as_shown(items, turns), turns, word_cap)
    return packet if word_cap is None else with_sources_counted(packet, messages_of(turns), word_cap)


def unseen_part(items: Sequence[Item], turns: Sequence[Turn], room: int, seen: set[object]) -> tuple[Packet, bool]:
    """Build a packet of the items that `seen` lacks, and add them to it. Also return whether any was left out.

    A part that holds original messages has their positions, which `joined_parts` needs.
    """
    sources = _source_positions(items, turns)
    if not _has_text(items):
        unseen = [position for position in dict.fromkeys(sources) if position not in seen]
        kept = sorted(_fitting(unseen, messages_of(turns), room))
        seen.update(kept)
        return replace(original_messages(kept, messages_of(turns), None), positions=tuple(kept)), kept != sorted(unseen)

    def identity(item: ShownItem) -> object:
        return item.origins[0] if _is_an_original(item, turns) else (item.text, item.origins)

    new = {name: item for item in _as_shown(items, turns) if (name := identity(item)) not in seen}
    packet = _within_the_cap(new.values(), turns, room)
    seen.update(next(iter(new)) if item.cut else identity(item) for item in packet.items)
    return packet, len(packet.items) < len(new)


def joined_parts(parts: Sequence[Packet], turns: Sequence[Turn], word_cap: int) -> Packet:
    """Join packets from `unseen_part` into one. If any has a memory's own words, the original messages become items."""
    if not any(part.items for part in parts):
        return original_messages((position for part in parts for position in part.positions), messages_of(turns), None)
    items: list[ShownItem] = []
    for part in parts:
        originals = [Item(sources=[turns[position].key for position in part.positions])]
        items += part.items or _within_the_cap(_as_shown(originals, turns), turns, None).items
    packet = Packet(sum(part.words for part in parts), (), tuple(items))
    return with_sources_counted(packet, messages_of(turns), word_cap)


def _has_text(items: Iterable[Item]) -> bool:
    return any(item.text.strip() for item in items)


def _source_positions(items: Sequence[Item], turns: Sequence[Turn]) -> list[int]:
    if len(items) > MAX_ITEMS:
        raise InputError(f"It gave {len(items):,} items, and the limit is {MAX_ITEMS:,}.")
    positions = _lookup(turns).positions
    try:
        return [positions[key] for item in items for key in item.sources]
    except KeyError as error:
        require_keys_and_not_ids(items, turns)
        raise InputError(f"It named the source {quoted(error.args[0])}, which was not added to this space.") from None


def _is_an_original(item: ShownItem, turns: Sequence[Turn]) -> bool:
    return len(item.origins) == 1 and item.line == turns[item.origins[0]].line.strip()


def with_sources_counted(packet: Packet, messages: Sequence[Message], word_cap: int) -> Packet:
    """Record which sources count, if the original messages behind the packet's items would not all fit the cap."""
    by_id = positions_by_id(messages)
    shown = {None, *packet.record_ids}
    named = (
        position for item in packet.items for position in (*item.origins, *map(by_id.__getitem__, item.ids_in_text))
    )
    in_order = [position for position in dict.fromkeys(named) if messages[position].id in shown]
    fitting = _fitting(in_order, messages, word_cap)
    if len(fitting) == len(in_order):
        return packet

    def ids_at(positions: Iterable[int]) -> tuple[str, ...]:
        return tuple(record_id for position in positions if (record_id := messages[position].id) is not None)

    near = dict.fromkeys([*fitting, *_fitting(in_order, messages, _NEAR_CAPS * word_cap)])
    return replace(packet, counted=CountedSources(tuple(fitting), ids_at(fitting), ids_at(near)))


def require_keys_and_not_ids(items: Sequence[Item], turns: Sequence[Turn]) -> None:
    only_ids = {turn.id for turn in turns} - {turn.key for turn in turns}
    for source in (source for item in items for source in item.sources if source in only_ids):
        raise InputError(f"It named the source {quoted(source)}, which is a message's id. Give the message's key.")


def _fitting(wanted: Iterable[int], messages: Sequence[Message], word_cap: int | None) -> list[int]:
    """Return the positions in the order wanted, skipping any whose message no longer fits the cap."""
    kept = []
    total = 0
    for position in wanted:
        words = word_count(messages[position])
        if word_cap is None or total + words <= word_cap:
            kept.append(position)
            total += words
    return kept


def original_messages(wanted: Iterable[int], messages: Sequence[Message], word_cap: int | None) -> Packet:
    """Build a packet of whole messages, taking those at the `wanted` positions as long as they fit."""
    positions = sorted(_fitting(dict.fromkeys(wanted), messages, word_cap))
    kept = tuple(messages[position] for position in positions)
    is_of_a_conversation = bool(kept) and isinstance(kept[0], Utterance)
    return Packet(sum(map(word_count, kept)), kept, positions=tuple(positions) if is_of_a_conversation else ())


def _as_shown(items: Iterable[Item], turns: Sequence[Turn]) -> Iterator[ShownItem]:
    """Yield the items as a reader sees them. An item with no text is replaced by its sources' own lines."""
    positions = _lookup(turns).positions
    pointed_at = set[int]()

    def shown(text: str, origins: Sequence[int]) -> ShownItem:
        ids = tuple(record_id for position in origins if (record_id := turns[position].id) is not None)
        # A line that was stored verbatim already starts with its id, which must not be counted twice.
        own_words = text.strip().removeprefix(f"[{', '.join(ids)}] ") if ids else text.strip()
        return ShownItem(own_words, ids, origins=tuple(origins))

    for item in items:
        origins = [positions[key] for key in dict.fromkeys(item.sources)]
        if item.text.strip():
            yield shown(item.text, origins)
        else:
            yield from (shown(turns[position].line, [position]) for position in origins if position not in pointed_at)
            pointed_at.update(origins)


def _within_the_cap(items: Iterable[ShownItem], turns: Sequence[Turn], word_cap: int | None) -> Packet:
    """Keep the items that fit the cap, in order. If the first item alone is too long, truncate it."""
    _, _, by_id, known_ids = _lookup(turns)
    kept: list[ShownItem] = []
    total = 0
    for item in items:
        ids, words = _ids_and_cost(item.text, known_ids)
        if _is_an_original(item, turns):  # It costs the same under every arm.
            words = word_count(turns[item.origins[0]].message) - len(item.source_ids)
        if word_cap is not None and total + len(item.source_ids) + words > word_cap:
            if kept:
                continue
            item = _cut(item, known_ids, word_cap)
            ids, words = _ids_and_cost(item.text, known_ids)
        item = replace(item, ids_in_text=tuple(dict.fromkeys(ids)))
        kept.append(replace(item, quoted=_only_quotes(item.text, [by_id[name] for name in item.ids])))
        total += len(item.source_ids) + words
    return Packet(total, (), tuple(kept))


def _cut(item: ShownItem, known_ids: frozenset[str], word_cap: int) -> ShownItem:
    source_ids = item.source_ids[:word_cap]
    room = word_cap - len(source_ids)
    # Each piece costs a word, except for a few within brackets, so no more than these can fit.
    ends = [0, *(piece.end() for piece in islice(_PIECE.finditer(item.text), 2 * room))]
    fitting = bisect_right(ends, room, key=lambda end: _ids_and_cost(item.text[:end], known_ids)[1])
    return replace(item, text=item.text[: ends[fitting - 1]], source_ids=source_ids, cut=True)


def _only_quotes(text: str, sources: Sequence[Turn]) -> bool:
    """Return whether the text uses only its sources' words. Always False for sources with no dates."""
    if not any(turn.date for turn in sources):
        return False
    source_words = {word for turn in sources for word in _WORD.findall(turn.line.casefold())}
    return source_words.issuperset(_WORD.findall(text.casefold()))


def _ids_and_cost(text: str, known_ids: frozenset[str]) -> tuple[list[str], int]:
    """Return the ids in square brackets in the text, and its cost in words. An id costs one, however it is spaced."""
    ids = []

    def spaced_out(brackets: re.Match[str]) -> str:
        parts = [part.strip() for part in re.split("[,;]", brackets[1])]
        words = [word for part in parts for word in ([part] if part in known_ids else part.split())]
        found = [word for word in words if word in known_ids]
        ids.extend(found)
        return " word " * (len(words) - len(found)) + " " if found else brackets[0]

    spaced = _BRACKETS.sub(spaced_out, text).split()
    joined = (word for word in spaced if len(word) > _CHARS_PER_WORD and len(_HUMP.findall(word)) >= 3)
    words = len(spaced) + sum(len(_JOINED_WORD.findall(word)) - 1 for word in joined)
    characters = len(text) - sum(len(f"[{record_id}] ") for record_id in ids)
    return ids, len(ids) + max(words, ceil(characters / _CHARS_PER_WORD))


def ids_behind_items(results: Iterable[Sequence[Item]], turns: Sequence[Turn]) -> Iterator[Iterator[list[str]]]:
    """Yield, for each item of each result, the ids of its sources, or else those that its text has in brackets."""
    _, positions, _, known_ids = _lookup(turns)

    def ids_of(item: Item) -> list[str]:
        return [turns[positions[key]].id or "" for key in item.sources] or _ids_and_cost(item.text, known_ids)[0]

    return (map(ids_of, items) for items in results)


def new_space() -> str:
    return f"revbench-{uuid4().hex[:16]}"


def question_of(public: PublicHistory) -> Question:
    return Question(public.question, public.cutoff, public.decisions)


def turns_of(public: PublicHistory) -> tuple[Turn, ...]:
    return tuple(keyed(space_hash(public), public.messages))


def keyed(stamp: str, messages: Iterable[Message]) -> list[Turn]:
    """Make turns of messages, with keys derived from `stamp`, a hash of what the space is given.

    The keys are reproducible and do not mark the evidence. No other space shares them, so a leak is detected.
    """
    return [Turn(f"{stamp[:10]}-{position:06}", message) for position, message in enumerate(messages)]


class Session(NamedTuple):
    # None if the source has no dates.
    start: datetime | None
    turns: list[Turn]


def sessions_of(turns: Sequence[Turn]) -> list[Session]:
    """Group turns into sessions, split at a new day or a long pause. A turn with no time takes the previous turn's."""
    moments = list(map(moment_of_turn, turns))
    latest = next(filter(None, moments), None)
    sessions: list[Session] = []
    for turn, moment in zip(turns, moments, strict=True):
        is_new = moment and latest and (moment.date() != latest.date() or abs(moment - latest) >= _SESSION_GAP)
        latest = moment or latest
        if is_new or not sessions:
            sessions.append(Session(latest, []))
        if turn.line.strip():
            sessions[-1].turns.append(turn)
    return [session for session in sessions if session.turns]


def as_datetime(when: str | int, time_of_day: str | None = None) -> datetime:
    """Convert to a datetime, which memory systems need. A labelled history's time counts as days since 2000-01-01."""
    day = DAY_ZERO + timedelta(days=max(-_MAX_DAYS, min(_MAX_DAYS, day_number(when))))
    return datetime.fromisoformat(f"{day}T{time_of_day or '00:00'}+00:00")


def moment_of_turn(turn: Turn) -> datetime | None:
    when = turn.date if turn.effective_at is None else turn.effective_at
    return None if when is None else as_datetime(when, turn.time)


class Facts:
    """Converts the facts that a memory extracted from one space's sessions into items."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._by_key = {turn.key: turn for turn in turns}
        self._is_dated = any(turn.date for turn in turns)
        self._is_labelled = any(turn.effective_at is not None for turn in turns)

    def date(self, timestamp: str | None) -> str:
        """Format a fact's timestamp as the history gives its times.

        Return "" for a source with no dates, because the memory stamps those facts with today's date.
        """
        if timestamp and self._is_labelled:
            return f"t={day_number(timestamp[:10])}"
        return timestamp[:10] if timestamp and self._is_dated else ""

    def item(self, text: str, keys: Sequence[str], timestamp: str | None) -> Item:
        """Return a fact as an item. Its sources are the turns that it names among `keys`, or else all of them."""
        turns = [turn for key in keys if (turn := self._by_key.get(key))]
        if verbatim := [turn.key for turn in turns if turn.line.strip() == text.strip()]:
            return Item(text, verbatim)
        named, _ = _ids_and_cost(text, frozenset(turn.id for turn in turns if turn.id))
        sources = [turn.key for turn in turns if turn.id in named] or keys
        return Item(f"{self.date(timestamp)} {text}".lstrip(), sources)


class Quotations:
    """Finds the sources of a memory that has no field for them: the turns whose whole line a result holds.

    Ids in square brackets need no help, since a packet finds those in any text.
    """

    def __init__(self, turns: Sequence[Turn]) -> None:
        lines = [(turn, turn.line.split()) for turn in turns]
        self._by_line = {turn.line.strip(): turn.key for turn in turns if turn.id}
        uses = Counter(word for turn, words in lines if not turn.id for word in words)
        # Each line without an id, under its rarest inner word. The outer ones may be joined to a quotation mark.
        self._by_word: dict[str, list[tuple[str, str]]] = {}
        for turn, words in lines:
            if words and not turn.id:
                rarest = min(words[1:-1], key=uses.__getitem__, default="")
                self._by_word.setdefault(rarest, []).append((" ".join(words), turn.key))

    def item(self, text: str) -> Item:
        if key := self._by_line.get(text.strip()):
            return Item(text, [key])
        words = text.split()
        spaced = " ".join(words)
        candidates = (one for word in {"", *words} for one in self._by_word.get(word, ()))
        return Item(text, sorted(key for line, key in candidates if _holds(spaced, line)))


def _holds(text: str, line: str) -> bool:
    return line in text and bool(re.search(rf"(?<!\w){re.escape(line)}(?!\w)", text))


def packet_of_items(public: PublicHistory, items: Sequence[Item], word_cap: int | None = None) -> Packet:
    """Build a packet from items whose sources are record ids. With no `word_cap`, keep every item."""
    records = public.records()
    for source in (source for item in items for source in item.sources if source not in records):
        raise InputError(f"An item names the source {quoted(source)}, which is no record of this history.")
    turns = [Turn(message.id or "", message) for message in public.messages]
    return with_answer_form(packet_from(items, turns, word_cap), public)


class PrebuiltArm(PacketArm):
    """An arm of uploaded packets. Items are cut to the cap. Lists of messages are not, so an excess can be seen."""

    def __init__(self, name: str, version: str, kept_of: Callable[[str], Kept | None]) -> None:
        """`kept_of` looks up what was kept of a history, by the hash of its public part."""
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
