"""Which histories to use when the seats cannot cover them all."""

from collections import Counter, deque
from itertools import islice
from typing import NamedTuple

# Weighing every history of a huge family for every pick would take quadratic time.
_CANDIDATES = 16


class Entry(NamedTuple):
    """A scorable history. `changes` is its side: whether its target must change."""

    id: str
    family: str
    pair: str | None
    kind: str | None
    changes: bool

    @property
    def lean(self) -> int:
        return 1 if self.changes else -1


def choose(families: list[list[Entry]], group_of: dict[str, int], room: dict[int, int], count: int) -> list[Entry]:
    """Families take turns to give one history. Sides stay level and kinds even, and pairs are completed if they can be.

    `room` says how many histories each group may give.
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
    # The last picks of a turn can be forced ones. Exchanges within a family mend that.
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
