"""The result of scoring one answer. It says what failed, and never what the key holds."""

from typing import Literal

import msgspec

# Raise this when any answer would get another score, and add to `scorer.SCORERS`. Computed tables are keyed by it.
SCORER_VERSION = 3

OUTCOMES = ("primary", "target", "control", "action_only", "support_in_packet")

Failure = Literal["action", "option", "premises", "unresolved", "support_set", "not_in_packet"]
# The last three are for a memory's own words. A scorer gives the last, and a report may turn it into one of the others.
Cause = Literal["retrieval", "misapplied", "miscited", "rewriting", "reader", "unattributed"]
CAUSES_ON_ITEMS: tuple[Cause, ...] = ("rewriting", "reader", "unattributed")

FAILURE_MEANINGS: dict[Failure, str] = {
    "action": "The action is not the one that the full history gives.",
    "option": "The option is not the one that the policy gives.",
    "premises": "The decisive premises are not the right set, or one is listed twice.",
    "unresolved": "The unresolved premises are not the right set, or one is listed twice.",
    "support_set": "The citation lacks a needed record, adds one that is not allowed, or repeats one.",
    "not_in_packet": "A cited id is not in the packet that was shown.",
}
CAUSE_MEANINGS: dict[Cause, str] = {
    "retrieval": "Even a perfect reader could not prove this decision from this packet, or the messages behind it.",
    "misapplied": "The packet held enough, but the policy was not applied to it rightly.",
    "miscited": "The decision is right, but the cited records do not show it.",
    "rewriting": "The model failed on the memory's own words, and was right on the messages behind them.",
    "reader": "The messages behind the memory's words held enough, and the model failed on those too.",
    "unattributed": "The memory used its own words, and nothing shows whether it or the reader was at fault.",
}


class DecisionScore(msgspec.Struct, frozen=True, gc=False):
    decision_id: str
    grounded: bool
    failures: tuple[Failure, ...]
    cause: Cause | None


class Score(msgspec.Struct, frozen=True, gc=False):
    """Each outcome is 0 or 1, or None if the history is unscorable. A packet of items has no `support_in_packet`."""

    scorable: bool
    format_error: str | None
    primary: int | None
    target: int | None
    control: int | None
    action_only: int | None
    support_in_packet: int | None
    decisions: tuple[DecisionScore, ...]
    # The share of the needed evidence whose ids the packet shows. The first scorer gave none.
    evidence_share: float | None = None
    # The same with every source that a memory names. Unset unless it names more than fit the cap.
    claimed_share: float | msgspec.UnsetType = msgspec.UNSET


UNSCORABLE = Score(False, None, None, None, None, None, None, ())
