"""Tests that an arm is fit to be compared with others."""

import copy
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trials.core.memory.arm import Arm, fill
from trials.core.memory.built_in import build_packet
from trials.core.memory.history import PublicHistory
from trials.core.memory.memory_arm import MemoryArm
from trials.core.memory.prebuilt import PrebuiltArm

# Isolated, ingested and repeatable. One fault can leave another check with nothing to go on.
_Results = tuple[bool | None, bool | None, bool | None]


class Outcome(NamedTuple):
    check: str
    # None if the check cannot be made on this arm.
    passed: bool | None
    detail: str


def check_arm(arm: Arm, histories: Sequence[PublicHistory], word_cap: int, patience: float) -> Iterator[Outcome]:
    """`patience` is how many seconds to wait for an ingestion that may be going on in the background."""
    one = histories[0]
    other = next((history for history in histories if history != histories[0]), histories[0])
    if isinstance(arm, PrebuiltArm):
        unknown = "A file cannot show how its packets were made."
        yield from (Outcome(check, None, unknown) for check in ("isolation", "ingestion", "repeatability"))
        yield _cap(arm, histories, [word_cap])
        return
    trial = one, other, word_cap, patience
    isolated, ingested, repeatable = (
        _watch_server(arm, *trial) if isinstance(arm, MemoryArm) else _watch_code(arm, *trial)
    )
    yield Outcome("isolation", isolated, "Another history changes nothing that is kept of this one.")
    yield Outcome("ingestion", ingested, f"A search straight after adding finds what one {patience:g} s later does.")
    yield Outcome("repeatability", repeatable, "The same history gives the same packet again.")
    if isolated or not isinstance(arm, MemoryArm):
        yield _cap(arm, [one, other], [word_cap, max(1, word_cap // 8)])


def _watch_code(arm: Arm, one: PublicHistory, other: PublicHistory, cap: int, patience: float) -> _Results:
    untouched = copy.copy(arm)
    first = build_packet(arm, one, cap)
    time.sleep(patience)
    settled = build_packet(arm, one, cap)
    again = build_packet(arm, one, cap)
    if again != settled:
        return None, None, False
    after_one = build_packet(arm, other, cap)
    isolated = build_packet(arm, one, cap) == again and build_packet(untouched, other, cap) == after_one
    return isolated, first == settled, True


def _watch_server(arm: MemoryArm, one: PublicHistory, other: PublicHistory, cap: int, patience: float) -> _Results:
    with arm.holding(one) as space:
        first = arm.search(space, one, cap)
        time.sleep(patience)
        settled = arm.search(space, one, cap)
        with arm.holding(other) as others_space, arm.holding(one) as twin:
            time.sleep(patience)
            beside = [*arm.search(space, one, cap), *arm.search(others_space, other, cap)]
            again = arm.search(twin, one, cap)
    isolated = None not in [*first, *settled, *beside]
    return (
        isolated,
        bool(first) and set(first) == set(settled),
        _kept(one, again, cap) == _kept(one, settled, cap) if isolated else None,
    )


def _kept(public: PublicHistory, found: list[int | None], cap: int) -> set[int]:
    return fill(public, (position for position in found if position is not None), cap)


def _cap(arm: Arm, histories: Sequence[PublicHistory], caps: Sequence[int]) -> Outcome:
    if not arm.capped:
        return Outcome("cap", None, "This control is uncapped.")
    sizes = [(build_packet(arm, history, cap).words, cap) for history in histories for cap in caps]
    words, cap = max(sizes, key=lambda size: size[0] - size[1])
    return Outcome("cap", words <= cap, f"The fullest packet has {words} words of {cap}.")
