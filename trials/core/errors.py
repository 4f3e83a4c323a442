"""The errors for unusable input and for a failed call, and helpers that make any text safe to show in one."""

import difflib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, Self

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


class Fault(NamedTuple):
    """Something wrong in a document, and where: a path such as `$.gates[0].arm`, or words such as "Line 3"."""

    # Empty if the fault has no place.
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message

    def under(self, prefix: str) -> "Fault":
        """Return the same fault in a larger document, which holds this one at `prefix`."""
        dot = "." if self.path and not self.path.startswith("[") else ""
        return Fault(f"{prefix}{dot}{self.path}", self.message)


class RefusalError(Exception):
    """An error for a person. Its message is `parts` joined, so a page can phrase each `Fault` in its own way."""

    def __init__(self, *parts: str | Fault) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts


class InputError(RefusalError, ValueError):
    """Input that cannot be used: a `summary`, and then a line for each of `faults`. Plain text has no place."""

    def __init__(self, summary: str | Fault, faults: Iterable[str | Fault] = ()) -> None:
        self.summary, *found = (Fault("", line) if isinstance(line, str) else line for line in (summary, *faults))
        if len(found) > MAX_LISTED_FAULTS + 1:  # One more is as short as the line that would count it.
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
