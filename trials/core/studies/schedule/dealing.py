"""Deals one round's histories to its seats, before any arm is given."""

import heapq
import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import product

from trials.core.studies.schedule.choosing import Entry
from trials.core.studies.schedule.design import Design

_TRADES_TRIED_PER_CELL = 20
_MOST_TRADES_TRIED = 200_000
# A hand is lopsided if it holds more than this many more of one family, or of one kind, than of another.
_WIDEST_GAP = 2
_MOST_TRADES_TRIED_FOR_LOPSIDED = 20_000


class _Hand:
    def __init__(self) -> None:
        self.by_group: dict[int, Entry] = {}
        self.kinds = Counter[str | None]()
        self.families = Counter[str]()
        # Changing targets, less retained ones.
        self.lean = 0

    def take(self, group: int, entry: Entry | None) -> None:
        if entry is not None:
            self.by_group[group] = entry
            self._count(entry, 1)

    def give_up(self, group: int) -> Entry | None:
        entry = self.by_group.pop(group, None)
        if entry is not None:
            self._count(entry, -1)
        return entry

    def _count(self, entry: Entry, step: int) -> None:
        self.kinds[entry.kind] += step
        self.families[entry.family] += step
        self.lean += step * entry.lean

    def surplus(self, entry: Entry, other: "_Hand") -> int:
        """How many more of this entry's kind and family this hand holds than the other."""
        kinds = self.kinds[entry.kind] - other.kinds[entry.kind]
        families = self.families[entry.family]
        return kinds + families - other.families[entry.family]

    def lopsidedness(self, kinds: Collection[str | None], families: Collection[str]) -> int:
        """0 unless it is lopsided."""
        return _too_wide(self.kinds[kind] for kind in kinds) + _too_wide(self.families[name] for name in families)


def _too_wide(counts: Iterable[int]) -> int:
    """By how much the gaps between every two counts pass the widest allowed, in all."""
    times = Counter(counts)
    return sum(times[low] * times[high] * max(0, high - low - _WIDEST_GAP) for low in times for high in times)


def deal(design: Design, rng: random.Random) -> list[list[Entry]]:
    """Each history goes to one seat for each arm. Hands differ in size by at most one."""
    groups: dict[int, list[Entry]] = {}
    for entry in sorted(design.histories, key=lambda entry: entry.family):
        groups.setdefault(design.group_of[entry.id], []).append(entry)
    hands = [_Hand() for _ in range(design.seats_per_round)]
    for group, entries in groups.items():
        _deal_group(group, entries * design.arms_per_history, hands, rng)
    _level_sides(hands)
    _even_out(hands, min(_TRADES_TRIED_PER_CELL * design.cells, _MOST_TRADES_TRIED), rng)
    sizes = Counter(entry.family for entry in design.histories).values()
    # Where families differ much in size, a lopsided hand is no fault. Where each is one group, it cannot be mended.
    if max(sizes) - min(sizes) <= 1 and len(groups) > len(sizes):
        _mend_lopsided(hands, design.histories)
    return [list(hand.by_group.values()) for hand in hands]


def _deal_group(group: int, copies: list[Entry], hands: list[_Hand], rng: random.Random) -> None:
    kind = copies[0].kind
    family = copies[0].family
    takers = heapq.nsmallest(
        len(copies), hands, key=lambda hand: (len(hand.by_group), hand.kinds[kind], hand.families[family], rng.random())
    )
    for hand in sorted(takers, key=lambda hand: -abs(hand.lean)):
        entry = min(copies, key=lambda e: (hand.lean * e.lean, hand.kinds[e.kind], rng.random()))
        copies.remove(entry)
        hand.take(group, entry)


def _level_sides(hands: list[_Hand]) -> None:
    """Trade between the two most lopsided hands until no trade would help. Sizes do not change."""
    while True:
        low = min(hands, key=lambda hand: hand.lean)
        high = max(hands, key=lambda hand: hand.lean)
        if high.lean - low.lean <= 2:
            return
        # One exchange within a group does it. Failing that, one history goes each way.
        exchanges = [g for g, entry in high.by_group.items() if entry.changes and _holds(low, g, changes=False)]
        for group in exchanges[:1] or [_spare(high, low, changes=True), _spare(low, high, changes=False)]:
            _trade(high, group, low, group)


def _even_out(hands: list[_Hand], tries: int, rng: random.Random) -> None:
    """Try trades of one history for another of the same side, and keep those that spread kinds and families."""
    places = [(hand, group) for hand in hands for group in hand.by_group]
    for _ in range(tries):
        here = rng.randrange(len(places))
        there = rng.randrange(len(places))
        one, group = places[here]
        other, other_group = places[there]
        mine = one.by_group[group]
        theirs = other.by_group[other_group]
        # Each count that differs between the two histories costs 2 to move.
        price = 2 * (mine.kind != theirs.kind) + 2 * (mine.family != theirs.family)
        if _may_trade(one, group, other, other_group) and one.surplus(mine, other) + other.surplus(theirs, one) > price:
            _trade(one, group, other, other_group)
            places[here] = (one, other_group)
            places[there] = (other, group)


def _mend_lopsided(hands: list[_Hand], histories: Sequence[Entry]) -> None:
    """Random trades miss a lopsided hand in about one small design in 400, so its trades are tried in order."""
    kinds = {entry.kind for entry in histories}
    families = {entry.family for entry in histories}
    tries = iter(range(_MOST_TRADES_TRIED_FOR_LOPSIDED))

    def improve(one: _Hand) -> bool:
        for other in (hand for hand in hands if hand is not one):
            before = one.lopsidedness(kinds, families) + other.lopsidedness(kinds, families)
            for (group, other_group), _ in zip(product(one.by_group, other.by_group), tries, strict=False):
                if _may_trade(one, group, other, other_group):
                    _trade(one, group, other, other_group)
                    if one.lopsidedness(kinds, families) + other.lopsidedness(kinds, families) < before:
                        return True
                    _trade(one, other_group, other, group)
        return False

    while any(hand.lopsidedness(kinds, families) and improve(hand) for hand in hands):
        pass


def _may_trade(one: _Hand, group: int, other: _Hand, other_group: int) -> bool:
    """Neither hand gets a second history of a group, and neither's sides change."""
    fits = group == other_group or not (group in other.by_group or other_group in one.by_group)
    return fits and one.by_group[group].changes == other.by_group[other_group].changes


def _trade(one: _Hand, group: int, other: _Hand, other_group: int) -> None:
    mine = one.give_up(group)
    theirs = other.give_up(other_group)
    one.take(other_group, theirs)
    other.take(group, mine)


def _holds(hand: _Hand, group: int, *, changes: bool) -> bool:
    return group in hand.by_group and hand.by_group[group].changes == changes


def _spare(giver: _Hand, taker: _Hand, *, changes: bool) -> int:
    """The group, on the given side, that the giver can best spare and the taker does not hold."""
    groups = [g for g, entry in giver.by_group.items() if entry.changes == changes and g not in taker.by_group]
    return max(groups, key=lambda group: giver.surplus(giver.by_group[group], taker))
