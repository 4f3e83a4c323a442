"""How many seats a study has, and which histories they can cover."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from trials.core.errors import InputError
from trials.core.formats.tables import counted
from trials.core.studies.protocol import MAX_READERS, StudyProtocol
from trials.core.studies.schedule.choosing import Entry, choose

MAX_TRIALS = 2_000_000


class Design(NamedTuple):
    seats_per_round: int
    # The most that a seat may hold, as asked for or by default.
    trials_per_reader: int
    arms_per_history: int
    # Whether each history in use is read under every arm.
    paired: bool
    histories: list[Entry]
    # For each history, the group of which a seat may hold only one: its pair, or its family.
    group_of: dict[str, int]

    @property
    def cells(self) -> int:
        return len(self.histories) * self.arms_per_history


def design_study(protocol: StudyProtocol, entries: Sequence[Entry]) -> Design:
    """Raises `InputError`, saying what to change, if no schedule can keep the rules."""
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
    families = _families(entries, random.Random(protocol.seed))
    if per_history < arms:
        families = _few_enough(families, group_of, count, ceil(arms / per_history))
    return Design(seats, trials, per_history, per_history == arms, choose(families, group_of, room, count), group_of)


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


def _families(entries: Sequence[Entry], rng: random.Random) -> list[list[Entry]]:
    families: dict[str, list[Entry]] = {}
    for entry in rng.sample(entries, len(entries)):
        families.setdefault(entry.family, []).append(entry)
    return list(families.values())


def _few_enough(families: list[list[Entry]], group_of: dict[str, int], count: int, each: int) -> list[list[Entry]]:
    """With fewer seats than arms, a family needs `each` histories to meet every arm, so fewer families are used."""
    kept = list[list[Entry]]()
    groups = set[int]()
    for family in sorted(families, key=lambda members: -len({group_of[entry.id] for entry in members})):
        if len(groups) < count or (len(kept) + 1) * each <= count:
            kept.append(family)
            groups.update(group_of[entry.id] for entry in family)
    return kept


def _sides_can_balance(count: int, arms: int, seats: int) -> bool:
    """An odd number of histories leaves `arms` cells over on one side, and each needs a seat of odd size."""
    size, larger = divmod(count * arms, seats)
    return count % 2 == 0 or arms <= (seats - larger if size % 2 else larger)
