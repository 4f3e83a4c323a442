"""The short round that a reader must pass before a study's own trials, from a built-in corpus."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from trials.core.memory.history import Style


class Round(NamedTuple):
    arm: str
    # Each attempt has one history for each action.
    histories: tuple[str, ...]


ROUNDS: dict[Style, Round] = {
    "labelled": Round(
        "decision_ledger", ("alder-se-1", "alder-we-1", "alder-cc-2", "harbor-we-2", "harbor-vt-1", "kiln-we-2")
    ),
    "thread": Round(
        "needed_only", ("first-se-1", "first-vt-2", "first-we-1", "second-we-1", "second-cc-1", "second-se-2")
    ),
}
ATTEMPTS = 2
PER_ATTEMPT = 3
TO_PASS = 2


def outcome(primaries: Sequence[int]) -> Literal["passed", "failed", "unfinished"]:
    """How a reader stands, from the primary outcomes of their answers so far, in order."""
    finished = [
        primaries[start : start + PER_ATTEMPT] for start in range(0, len(primaries) - PER_ATTEMPT + 1, PER_ATTEMPT)
    ]
    if any(sum(attempt) >= TO_PASS for attempt in finished):
        return "passed"
    return "failed" if len(finished) == ATTEMPTS else "unfinished"
