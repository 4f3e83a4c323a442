"""Decides who reads what in a study. The same protocol, histories and seed always give the same schedule.

A history's side is whether its target must change. A hand is the histories that are dealt to one seat.
A group is a pair or a family, as the protocol says, and no hand holds two histories of one group.
"""

import heapq
import random
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import islice, product
from math import ceil
from typing import NamedTuple

from trials.core.errors import InputError
from trials.core.formats.tables import counted
from trials.core.runs.protocol import rotated
from trials.core.studies.protocol import MAX_READERS, StudyProtocol

# How many of a family's histories each pick considers. Considering all would take quadratic time.
_CANDIDATES = 16

MAX_TRIALS = 2_000_000

_TRADES_TRIED_PER_CELL = 20
_MAX_TRADES_TRIED = 200_000
# A hand is lopsided if it holds more than this many more of one family, or of one kind, than of another.
_MAX_GAP = 2
_MAX_TRADES_TRIED_FOR_LOPSIDED = 20_000


class Entry(NamedTuple):
    """A scorable history. `changes` says whether its target must change."""

    id: str
    family: str
    pair: str | None
    kind: str | None
    changes: bool

    @property
    def lean(self) -> int:
        return 1 if self.changes else -1


class Cell(NamedTuple):
    history: str
    arm: str


# One seat's histories, each with the index of its arm.
_Assignment = list[tuple[Entry, int]]


def _choose_histories(
    families: list[list[Entry]], group_of: dict[str, int], room: dict[int, int], count: int
) -> list[Entry]:
    """Choose `count` histories, one from each family in turn.

    The choice balances sides and kinds, and completes pairs where it can. `room` is the most that each group may give.
    """
    choice = _Choice(group_of, room)
    spare = {family[0].family: family for family in families}
    queue = deque(spare.values())
    while len(choice.chosen) < count:
        family = queue.popleft()
        if candidates := choice.with_room(family):
            entry = min(candidates, key=choice.cost)
            family.remove(entry)
            choice.add(entry)
            queue.append(family)
    # The last picks of a turn may have been forced. Exchanges within a family restore the balance.
    while sum(choice.improve(entry, spare[entry.family]) for entry in list(choice.chosen)):
        pass
    return list(choice.chosen)


class _Choice:
    def __init__(self, group_of: dict[str, int], room: dict[int, int]) -> None:
        self.chosen: dict[Entry, None] = {}
        self._group_of = group_of
        self._room = dict(room)
        self._lean = 0
        self._kinds = Counter[str | None]()
        self._pairs = Counter[str | None]()

    def add(self, entry: Entry, step: int = 1) -> None:
        if step > 0:
            self.chosen[entry] = None
        else:
            del self.chosen[entry]
        self._room[self._group_of[entry.id]] -= step
        self._lean += step * entry.lean
        self._kinds[entry.kind] += step
        self._pairs[entry.pair] += step

    def with_room(self, family: list[Entry]) -> list[Entry]:
        return list(islice((entry for entry in family if self._room[self._group_of[entry.id]]), _CANDIDATES))

    def cost(self, entry: Entry) -> tuple[int, bool, int]:
        return max(1, abs(self._lean + entry.lean)), not self._pairs[entry.pair], self._kinds[entry.kind]

    def improve(self, entry: Entry, spare: list[Entry]) -> bool:
        """Exchange a chosen history for a spare one, if that levels the sides or evens the kinds."""

        def unevenness(candidate: Entry) -> tuple[int, int]:
            return abs(self._lean + candidate.lean), self._kinds[candidate.kind]

        self.add(entry, -1)
        best = min([entry, *self.with_room(spare)], key=unevenness)
        self.add(best)
        if best is not entry:
            spare[spare.index(best)] = entry
        return best is not entry


class Design(NamedTuple):
    seats_per_round: int
    arms_per_history: int
    # Whether each history in use is read under every arm.
    paired: bool
    histories: list[Entry]
    # Each history's group number, by history id.
    group_of: dict[str, int]

    @property
    def cells(self) -> int:
        return len(self.histories) * self.arms_per_history


def design_study(protocol: StudyProtocol, entries: Sequence[Entry]) -> Design:
    """Choose the number of seats and the histories to use. Raise `InputError` if no schedule can keep the rules."""
    if not entries:
        raise InputError("The corpus has no scorable history.")
    arms = len(protocol.arms)
    overlap = protocol.overlap
    group_of = _groups(entries, protocol.exclude)
    sizes = Counter(group_of.values())
    trials = protocol.trials_per_reader or len(sizes)
    if trials > len(sizes):
        raise InputError(
            f"This corpus allows {counted(len(sizes), 'trial')} a person, not {trials}, because nobody may read "
            f"two histories of one {protocol.exclude}. Ask for fewer trials, or use a larger corpus."
        )
    seats = max(ceil(len(entries) * arms / trials), max(sizes.values()) * arms)
    if protocol.readers is not None:
        seats = _seats_per_round(protocol.readers, overlap, len(entries) * arms)
    if seats * overlap > MAX_READERS:
        raise InputError(f"Covering every cell takes {seats * overlap:,} readers. The limit is {MAX_READERS:,}.")

    per_history = min(arms, seats)
    room = {group: min(size, seats // per_history) for group, size in sizes.items()}
    count = min(sum(room.values()), seats * trials // per_history)
    if count < len(entries) and not _sides_can_balance(count, per_history, seats):
        count -= 1
    if count * per_history * overlap > MAX_TRIALS:
        raise InputError(f"That makes {count * per_history * overlap:,} trials. The limit is {MAX_TRIALS:,}.")
    if count * per_history < seats:
        raise InputError(
            f"These seats cannot all be filled while each history is read under every arm. "
            f"Make readers a multiple of {arms * overlap}, or ask for more trials."
        )
    families = _by_family(random.Random(protocol.seed).sample(entries, len(entries)))
    if per_history < arms:
        families = _limit_families(families, group_of, count, ceil(arms / per_history))
    return Design(seats, per_history, per_history == arms, _choose_histories(families, group_of, room, count), group_of)


def _seats_per_round(readers: int, overlap: int, cells: int) -> int:
    if readers % overlap:
        nearest = sorted({max(overlap, readers - readers % overlap), readers - readers % overlap + overlap})
        raise InputError(
            f"Every cell is read by exactly {overlap} people, so readers must be a multiple of {overlap}, "
            f"not {readers}. Try {' or '.join(map(str, nearest))}."
        )
    if readers > cells * overlap:
        raise InputError(
            f"There are only {cells * overlap} trials for {readers} readers. Raise the overlap, or use fewer readers."
        )
    return readers // overlap


def _groups(entries: Iterable[Entry], exclude: str) -> dict[str, int]:
    numbers: dict[tuple[str, str], int] = {}
    family_of_pair: dict[str, str] = {}
    groups = {}
    for entry in entries:
        if exclude == "family":  # A pair that is wrongly split over two families must still stay apart.
            name = "family", family_of_pair.setdefault(entry.pair, entry.family) if entry.pair else entry.family
        else:
            name = ("pair", entry.pair) if entry.pair else ("history", entry.id)
        groups[entry.id] = numbers.setdefault(name, len(numbers))
    return groups


def _by_family(entries: Iterable[Entry]) -> list[list[Entry]]:
    families: dict[str, list[Entry]] = {}
    for entry in entries:
        families.setdefault(entry.family, []).append(entry)
    return list(families.values())


def _limit_families(families: list[list[Entry]], group_of: dict[str, int], count: int, each: int) -> list[list[Entry]]:
    """Drop families so that each can have `each` histories, which it needs to meet every arm when seats are few."""
    kept = list[list[Entry]]()
    groups = set[int]()
    for family in sorted(families, key=lambda members: -len({group_of[entry.id] for entry in members})):
        if len(groups) < count or (len(kept) + 1) * each <= count:
            kept.append(family)
            groups.update(group_of[entry.id] for entry in family)
    return kept


def _sides_can_balance(count: int, arms: int, seats: int) -> bool:
    """Return whether every seat's sides can be balanced.

    An odd number of histories leaves `arms` cells over on one side, and each of those needs a seat of odd size.
    """
    size, larger = divmod(count * arms, seats)
    return count % 2 == 0 or arms <= (seats - larger if size % 2 else larger)


class _Hand:
    def __init__(self) -> None:
        self.by_group: dict[int, Entry] = {}
        self.kinds = Counter[str | None]()
        self.families = Counter[str]()
        # The number of changing targets minus the number of retained ones.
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
        """Return how many more of this entry's kind and family this hand holds than the other."""
        kinds = self.kinds[entry.kind] - other.kinds[entry.kind]
        families = self.families[entry.family] - other.families[entry.family]
        return kinds + families

    def lopsidedness(self, kinds: Collection[str | None], families: Collection[str]) -> int:
        """Return how far the hand's kinds and families are out of balance, or 0 if it is not lopsided."""
        return _excess_gaps(self.kinds[kind] for kind in kinds) + _excess_gaps(self.families[name] for name in families)


def _excess_gaps(counts: Iterable[int]) -> int:
    """Sum, over every two counts, the amount by which their gap exceeds `_MAX_GAP`."""
    times = Counter(counts)
    return sum(times[low] * times[high] * max(0, high - low - _MAX_GAP) for low in times for high in times)


def _deal(design: Design, rng: random.Random) -> list[list[Entry]]:
    """Deal each history to as many seats as there are arms. Hands differ in size by at most one."""
    groups: dict[int, list[Entry]] = {}
    for entry in sorted(design.histories, key=lambda entry: entry.family):
        groups.setdefault(design.group_of[entry.id], []).append(entry)
    hands = [_Hand() for _ in range(design.seats_per_round)]
    for group, entries in groups.items():
        _deal_group(group, entries * design.arms_per_history, hands, rng)
    _level_sides(hands)
    _even_out(hands, min(_TRADES_TRIED_PER_CELL * design.cells, _MAX_TRADES_TRIED), rng)
    sizes = Counter(entry.family for entry in design.histories).values()
    # Lopsided hands are expected if families differ much in size, and cannot be fixed if each family is one group.
    if max(sizes) - min(sizes) <= 1 and len(groups) > len(sizes):
        _fix_lopsided(hands, design.histories)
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
    """Trade between the hands that lean furthest to each side, until no trade would help. Sizes do not change."""
    while True:
        low = min(hands, key=lambda hand: hand.lean)
        high = max(hands, key=lambda hand: hand.lean)
        if high.lean - low.lean <= 2:
            return
        # Exchange within one group if possible. Otherwise move one history each way.
        exchanges = [g for g, entry in high.by_group.items() if entry.changes and _holds(low, g, changes=False)]
        for group in exchanges[:1] or [
            _group_to_give(high, low, changes=True),
            _group_to_give(low, high, changes=False),
        ]:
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


def _fix_lopsided(hands: list[_Hand], histories: Sequence[Entry]) -> None:
    """Try each lopsided hand's trades in order. Random trades miss such a hand in about one small design in 400."""
    kinds = {entry.kind for entry in histories}
    families = {entry.family for entry in histories}
    tries = iter(range(_MAX_TRADES_TRIED_FOR_LOPSIDED))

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
    """Return whether the two histories are on the same side, and neither hand would get a second of one group."""
    fits = group == other_group or not (group in other.by_group or other_group in one.by_group)
    return fits and one.by_group[group].changes == other.by_group[other_group].changes


def _trade(one: _Hand, group: int, other: _Hand, other_group: int) -> None:
    mine = one.give_up(group)
    theirs = other.give_up(other_group)
    one.take(other_group, theirs)
    other.take(group, mine)


def _holds(hand: _Hand, group: int, *, changes: bool) -> bool:
    return group in hand.by_group and hand.by_group[group].changes == changes


def _group_to_give(giver: _Hand, taker: _Hand, *, changes: bool) -> int:
    """Return the group, on the given side, that the giver can best spare and the taker does not hold."""
    groups = [g for g, entry in giver.by_group.items() if entry.changes == changes and g not in taker.by_group]
    return max(groups, key=lambda group: giver.surplus(giver.by_group[group], taker))


def _assign_arms(hands: list[list[Entry]], arms: int, rng: random.Random) -> list[_Assignment]:
    """Assign an arm to each dealt history, so that every history gets each arm once.

    A hand is cut into runs of `arms` similar histories, and no run may repeat an arm. That balances arms
    within sides and kinds too, and makes the problem an edge colouring of a bipartite graph.
    """
    places = [
        (seat, index // arms, entry)
        for seat, hand in enumerate(hands)
        for index, entry in enumerate(sorted(hand, key=lambda e: (e.changes, e.kind or "", rng.random())))
    ]
    rng.shuffle(places)
    colours = _colour_edges([(entry.id, (seat, run)) for seat, run, entry in places], arms)
    result: list[_Assignment] = [[] for _ in hands]
    for (seat, _, entry), arm in zip(places, colours, strict=True):
        result[seat].append((entry, arm))
    return result


def _colour_edges(edges: Sequence[tuple[Hashable, Hashable]], count: int) -> list[int]:
    """Colour a bipartite graph's edges with `count` colours, by König's method. No degree may exceed `count`."""
    edge_at: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)
    colours = [0] * len(edges)

    def paint(edge: int, colour: int) -> None:
        colours[edge] = colour
        for end in edges[edge]:
            edge_at[end][colour] = edge

    for new, ends in enumerate(edges):
        wanted, spare = (next(c for c in range(count) if c not in edge_at[end]) for end in ends)
        # Free the wanted colour at the right end, by swapping two colours along the path that starts there.
        path = []
        vertex = ends[1]
        colour = wanted
        while (edge := edge_at[vertex].get(colour)) is not None:
            path.append(edge)
            vertex = edges[edge][edges[edge][0] == vertex]
            colour = wanted + spare - colour
        for edge in path:
            for end in edges[edge]:
                del edge_at[end][colours[edge]]
        for edge in path:
            paint(edge, wanted + spare - colours[edge])
        paint(new, wanted)
    return colours


def rotate_arms(histories: Sequence[Entry], seats: int, arms: int) -> list[_Assignment]:
    """Assign arms when there are fewer seats than arms: every seat reads every history, and the arms rotate."""
    ordered: list[Entry] = []
    met = Counter[tuple[int, object]]()
    for family in _by_family(histories):
        while family:
            # Choose the next history so that no arm always meets the same side or kind.
            turn = len(ordered) % arms
            entry = min(family, key=lambda e: (met[turn, e.changes] - met[turn, not e.changes], met[turn, e.kind]))
            met.update([(turn, entry.changes), (turn, entry.kind)])
            family.remove(entry)
            ordered.append(entry)
    return [[(e, (turn + seat * arms // seats) % arms) for turn, e in enumerate(ordered)] for seat in range(seats)]


def make_schedule(protocol: StudyProtocol, entries: Sequence[Entry]) -> list[list[Cell]]:
    """Return each seat's cells, in reading order.

    The seats come in `overlap` rounds, and each round holds every cell in use once. Each round is dealt anew,
    so a reader shares cells with many others and not with one fixed team.
    """
    design = design_study(protocol, entries)
    rng = random.Random(protocol.seed)
    seats = []
    for _ in range(protocol.overlap):
        if design.paired:
            hands = _assign_arms(_deal(design, rng), len(protocol.arms), rng)
        else:
            hands = rotate_arms(design.histories, design.seats_per_round, len(protocol.arms))
        for hand in hands:
            cells = [Cell(entry.id, protocol.arms[arm]) for entry, arm in hand]
            rng.shuffle(cells)
            seats.append(cells)
    return seats


def every_cell(protocol: StudyProtocol, entries: Sequence[Entry]) -> list[list[Cell]]:
    """Return a model's schedule: for each repeat, one seat with every cell, and the arms in rotating order.

    A model remembers nothing between trials, so it may read every history under every arm.
    """
    if not entries:
        raise InputError("The corpus has no scorable history.")
    return [
        [Cell(entry.id, arm) for index, entry in enumerate(entries) for arm in rotated(protocol.arms, index + repeat)]
        for repeat in range(protocol.overlap)
    ]
