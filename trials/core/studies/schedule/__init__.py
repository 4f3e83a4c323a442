"""Who reads what. The same protocol, histories and seed always give the same schedule."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from trials.core.errors import InputError
from trials.core.runs.conditions import rotated
from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.schedule.arms import give_arms, rotate_arms
from trials.core.studies.schedule.choosing import Entry
from trials.core.studies.schedule.dealing import deal
from trials.core.studies.schedule.design import Design, design_study

__all__ = ["Cell", "Design", "Entry", "design_study", "every_cell", "make_schedule"]


class Cell(NamedTuple):
    history: str
    arm: str


def make_schedule(protocol: StudyProtocol, entries: Sequence[Entry]) -> list[list[Cell]]:
    """Each seat's cells, in reading order.

    The seats come in `overlap` rounds, and each round holds every cell in use once. A round is dealt afresh,
    so a reader shares cells with many others and not with one fixed team.
    """
    design = design_study(protocol, entries)
    rng = random.Random(protocol.seed)
    seats = []
    for _ in range(protocol.overlap):
        if design.paired:
            hands = give_arms(deal(design, rng), len(protocol.arms), rng)
        else:
            hands = rotate_arms(design.histories, design.seats_per_round, len(protocol.arms))
        for hand in hands:
            cells = [Cell(entry.id, protocol.arms[arm]) for entry, arm in hand]
            rng.shuffle(cells)
            seats.append(cells)
    return seats


def every_cell(protocol: StudyProtocol, entries: Sequence[Entry]) -> list[list[Cell]]:
    """A seat of every cell for each repeat, with the arms rotating. A model carries nothing between trials."""
    if not entries:
        raise InputError("The corpus has no scorable history.")
    return [
        [Cell(entry.id, arm) for index, entry in enumerate(entries) for arm in rotated(protocol.arms, index + repeat)]
        for repeat in range(protocol.overlap)
    ]
