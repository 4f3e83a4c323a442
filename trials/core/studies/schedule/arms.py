"""Gives each dealt history its arm, so that a seat's arm counts differ by at most one."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from trials.core.studies.schedule.choosing import Entry

Hand = list[tuple[Entry, int]]


def give_arms(hands: list[list[Entry]], arms: int, rng: random.Random) -> list[Hand]:
    """Every history gets each arm once.

    A hand is cut into runs of `arms` like histories, and no run may repeat an arm. That keeps arms level
    within sides and kinds too, and makes the whole an edge colouring of a bipartite graph.
    """
    places = [
        (seat, index // arms, entry)
        for seat, hand in enumerate(hands)
        for index, entry in enumerate(sorted(hand, key=lambda e: (e.changes, e.kind or "", rng.random())))
    ]
    rng.shuffle(places)
    colours = _colour_edges([(entry.id, (seat, run)) for seat, run, entry in places], arms)
    result: list[Hand] = [[] for _ in hands]
    for (seat, _, entry), arm in zip(places, colours, strict=True):
        result[seat].append((entry, arm))
    return result


def _colour_edges(edges: Sequence[tuple[Hashable, Hashable]], count: int) -> list[int]:
    """König's construction: no two edges at one vertex share a colour, given degrees of at most `count`."""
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


def rotate_arms(histories: Sequence[Entry], seats: int, arms: int) -> list[Hand]:
    """With fewer seats than arms, every seat reads every history, and the arms rotate through each family."""
    families: dict[str, list[Entry]] = {}
    for entry in histories:
        families.setdefault(entry.family, []).append(entry)
    ordered: list[Entry] = []
    met = Counter[tuple[int, object]]()
    for family in families.values():
        while family:
            # Choosing who goes next keeps an arm from always meeting one side or one kind.
            turn = len(ordered) % arms
            entry = min(family, key=lambda e: (met[turn, e.changes] - met[turn, not e.changes], met[turn, e.kind]))
            met.update([(turn, entry.changes), (turn, entry.kind)])
            family.remove(entry)
            ordered.append(entry)
    return [[(e, (turn + seat * arms // seats) % arms) for turn, e in enumerate(ordered)] for seat in range(seats)]
