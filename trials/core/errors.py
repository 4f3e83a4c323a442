"""Errors for bad input and for failed calls, and helpers that make any text safe to encode or show.

Only this module handles lone surrogates. JSON can spell half of a surrogate pair, but UTF-8 cannot encode one. Answers
are kept exactly as given, so such text is not cleaned on input. Always encode users' text with the helpers here.
"""

import difflib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, Self

MAX_LISTED_FAULTS = 50

# Receives a notice: a sentence about input that was accepted, but perhaps not read as its author meant.
Notify = Callable[[str], None]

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
# Failures that are worth retrying.
TRANSIENT_KINDS = ("timeout", "connection", "server_error", "bad_reply")


def utf8(text: str) -> bytes:
    """Encode text for output. A lone surrogate is written as its escape."""
    return text.encode("utf-8", "backslashreplace")


def utf8_lines(lines: Iterable[str]) -> Iterator[bytes]:
    return (utf8(f"{line}\n") for line in lines)


def spelled_out(text: str) -> str:
    """Escape lone surrogates, for a library that encodes the text itself."""
    return utf8(text).decode()


def exact_bytes(text: str) -> bytes:
    """Encode text losslessly, to store, hash or measure it. `exact_text` is the inverse."""
    return text.encode("utf-8", "surrogatepass")


def exact_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def is_plain(text: str) -> bool:
    """Return whether the text has no NUL and no lone surrogate, which databases and services refuse."""
    return "\x00" not in text and spelled_out(text) == text


def as_question_marks(text: str) -> str:
    """Replace lone surrogates with "?", for an embedding model, which would read an escape as words."""
    return text.encode(errors="replace").decode()


class Fault(NamedTuple):
    """Something wrong in a document, and where: a path such as `$.gates[0].arm`, or words such as "Line 3"."""

    # Empty if the fault has no location.
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message

    def under(self, prefix: str) -> "Fault":
        """Return the same fault in a larger document, which holds this one at `prefix`."""
        dot = "." if self.path and not self.path.startswith("[") else ""
        return Fault(f"{prefix}{dot}{self.path}", self.message)


class RefusalError(Exception):
    """An error to show a user. Its message is `parts` joined, so that a page can format each `Fault` itself."""

    def __init__(self, *parts: str | Fault) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts


class InputError(RefusalError, ValueError):
    """Unusable input: a `summary`, then one line for each of `faults`. A plain string is a fault with no path."""

    def __init__(self, summary: str | Fault, faults: Iterable[str | Fault] = ()) -> None:
        self.summary, *found = (Fault("", line) if isinstance(line, str) else line for line in (summary, *faults))
        if len(found) > MAX_LISTED_FAULTS + 1:  # "and 1 more" would be no shorter than listing it.
            found[MAX_LISTED_FAULTS:] = [Fault("", f"and {len(found) - MAX_LISTED_FAULTS:,} more")]
        self.faults = found
        super().__init__(self.summary, *(part for fault in found for part in ("\n  ", fault)))

    @classmethod
    def at(cls, path: str, message: str) -> Self:
        """Make the error for a single fault."""
        return cls(Fault(path, message))


class TooLargeError(InputError):
    """Input past a published size limit."""


def unheard(notice: str) -> None:
    """Ignore a notice. This is the `Notify` for input that did not come from a user."""


def quoted(text: str, limit: int = 80) -> str:
    """Quote a user's text so that any terminal, log or database can hold the message."""
    clipped = text if len(text) <= limit else text[:limit] + "…"
    return spelled_out(json.dumps(clipped, ensure_ascii=False))


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a " Did you mean …?" sentence with the closest known word, or "" if none is close."""
    nearest = difflib.get_close_matches(word[:200], list(known), n=1)
    return f" Did you mean {quoted(nearest[0])}?" if nearest else ""


class ServiceError(Exception):
    """A call to a model, a memory or a reviewer failed. The message is safe to store."""

    def __init__(self, kind: FailureKind, message: str, retry_after: float | None = None) -> None:
        """`retry_after` is how many seconds the server asked the caller to wait."""
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        # Tokens that the server counted despite the failure.
        self.usage: dict[str, int] = {}
        # Set when a nested call has already used up its retries, so that this one is not retried.
        self.is_final = False

    @property
    def is_transient(self) -> bool:
        return self.kind in TRANSIENT_KINDS and not self.is_final
