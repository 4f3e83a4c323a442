"""The short round that a reader must pass before a study's own trials, from the illustrative corpus."""

from collections.abc import Sequence
from typing import Literal

ARM = "decision_ledger"
# Each attempt has one history for each action.
ATTEMPTS = (("alder-se-1", "alder-we-1", "alder-cc-2"), ("harbor-we-2", "harbor-vt-1", "kiln-we-2"))
HISTORIES = tuple(history for attempt in ATTEMPTS for history in attempt)
PER_ATTEMPT = 3
TO_PASS = 2


def outcome(primaries: Sequence[int]) -> Literal["passed", "failed", "unfinished"]:
    """How a reader stands, from the primary outcomes of their answers so far, in order."""
    finished = [
        primaries[start : start + PER_ATTEMPT] for start in range(0, len(primaries) - PER_ATTEMPT + 1, PER_ATTEMPT)
    ]
    if any(sum(attempt) >= TO_PASS for attempt in finished):
        return "passed"
    return "failed" if len(finished) == len(ATTEMPTS) else "unfinished"
