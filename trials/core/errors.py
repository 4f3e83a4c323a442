"""The errors for unusable input and for a failed call, and helpers that make any text safe to show in one."""

import difflib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

# The one place that knows of lone surrogates. JSON can spell half of a surrogate pair, as in "\ud800", and UTF-8
# cannot hold one. An answer is kept as it was given, so such text is not cleaned on its way in. Whatever turns users'
# text into bytes does it through this module.


def utf8(text: str) -> bytes:
    """For text that leaves the bench. A lone surrogate is written as its escape."""
    return text.encode("utf-8", "backslashreplace")


def utf8_lines(lines: Iterable[str]) -> Iterator[bytes]:
    return (utf8(f"{line}\n") for line in lines)


def spelled_out(text: str) -> str:
    """For a library that will encode the text itself."""
    return utf8(text).decode()


def exact_bytes(text: str) -> bytes:
    """For text that is stored, hashed or measured. `exact_text` gives it back unchanged."""
    return text.encode("utf-8", "surrogatepass")


def exact_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def is_plain(text: str) -> bool:
    """Whether any database column or service takes the text. They refuse NUL too."""
    return "\x00" not in text and spelled_out(text) == text


def as_question_marks(text: str) -> str:
    """For an embedding model, which would read an escape as words."""
    return text.encode(errors="replace").decode()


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
