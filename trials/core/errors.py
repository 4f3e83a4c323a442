"""The errors for input that cannot be used and for a call that failed, and helpers that word them."""

import difflib
import json
from collections.abc import Callable, Iterable
from typing import Literal

from trials.core.surrogates import spelled_out

MAX_LISTED_FAULTS = 50

# Takes a notice: a sentence on input that was used, but perhaps not as its author meant.
Notify = Callable[[str], None]


class InputError(ValueError):
    """Input that cannot be used. Each of `faults` names a place and a cause."""

    def __init__(self, summary: str, faults: Iterable[str] = ()) -> None:
        found = list(faults)
        self.summary = summary
        self.faults = found[:MAX_LISTED_FAULTS]
        if len(found) == MAX_LISTED_FAULTS + 1:  # As short as the line that would count it.
            self.faults = found
        elif len(found) > MAX_LISTED_FAULTS:
            self.faults.append(f"and {len(found) - MAX_LISTED_FAULTS:,} more")
        super().__init__("\n  ".join([summary, *self.faults]))


class TooLargeError(InputError):
    """Input past a published size limit."""


def unheard(notice: str) -> None:
    """Takes the notices on input that no person gave."""


def quoted(text: str, limit: int = 80) -> str:
    """Quote a user's text so that any terminal, log or database can hold the message."""
    clipped = text if len(text) <= limit else text[:limit] + "…"
    return spelled_out(json.dumps(clipped, ensure_ascii=False))


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    nearest = difflib.get_close_matches(word[:200], list(known), n=1)
    return f" Did you mean {quoted(nearest[0])}?" if nearest else ""


FailureKind = Literal[
    "timeout",
    "connection",
    "rate_limited",
    "no_quota",
    "server_error",
    "rejected",
    "too_large",
    "truncated",
    "cut_off",
    "bad_reply",
]
# The same call may well succeed a moment later.
TRANSIENT_KINDS = ("timeout", "connection", "server_error", "bad_reply")


class ServiceError(Exception):
    """A call to a model, a memory or a reviewer failed. The message is safe to store."""

    def __init__(self, kind: FailureKind, message: str, retry_after: float | None = None) -> None:
        """`retry_after` is how many seconds the server asked the caller to wait."""
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        # The tokens that the server counted all the same.
        self.usage: dict[str, int] = {}
        # Set when a call inside this one has already had its waits and retries.
        self.is_final = False

    @property
    def is_transient(self) -> bool:
        return self.kind in TRANSIENT_KINDS and not self.is_final
