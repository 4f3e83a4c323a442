"""Tests that an arm is fit to be compared with others."""

import copy
import time
from collections.abc import Iterator, Sequence

from trials.adapters.memories.memory_checks import check_memory
from trials.adapters.memories.outcomes import Outcome, ingestion, outcome, repeatability
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import build_packet
from trials.core.memory.history import PublicHistory
from trials.core.memory.items import PrebuiltArm
from trials.core.runs.packet_builder import OutsideArm

# Isolated, ingested and repeatable. One fault can leave another check with nothing to go on.
_Results = tuple[bool | None, bool | None, bool | None]


def check_arm(arm: Arm, histories: Sequence[PublicHistory], word_cap: int, patience: float) -> Iterator[Outcome]:
    """`patience` is how many seconds to wait for an ingestion that may be going on in the background."""
    one = histories[0]
    other = next((history for history in histories if history != histories[0]), histories[0])
    if isinstance(arm, PrebuiltArm):
        unknown = "A file cannot show how its packets were made."
        yield from (Outcome(check, None, unknown) for check in ("isolation", "ingestion", "repeatability"))
        yield _cap(arm, histories, [word_cap])
        return
    if isinstance(arm, OutsideArm):
        yield from check_memory(arm, one, other, word_cap, patience)
        return
    isolated, ingested, repeatable = _watch_code(arm, one, other, word_cap, patience)
    yield outcome(
        "isolation",
        isolated,
        "Another history changes nothing that is kept of this one.",
        "What it kept of one history changed once it had read another.",
    )
    yield ingestion(ingested, patience)
    yield repeatability(repeatable)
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


def _cap(arm: Arm, histories: Sequence[PublicHistory], caps: Sequence[int]) -> Outcome:
    if not arm.capped:
        return Outcome("cap", None, "This control is uncapped.")
    sizes = [(build_packet(arm, history, cap).words, cap) for history in histories for cap in caps]
    words, cap = max(sizes, key=lambda size: size[0] - size[1])
    return Outcome("cap", words <= cap, f"The fullest packet has {words} words of {cap}.")
