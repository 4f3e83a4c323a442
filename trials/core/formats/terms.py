"""Words for people: plain names beside identifiers, counts and times."""

from datetime import UTC, datetime
from typing import Self


class Term(str):
    """One thing under two names: an identifier for files and the console, and plain words for pages.

    As text it is the identifier, so whatever writes a file need not know of it.
    """

    plain: str

    def __new__(cls, identifier: str, plain: str = "") -> Self:
        term = super().__new__(cls, identifier)
        term.plain = plain or identifier
        return term


def plain(text: str) -> str:
    """Any other text, such as a user's, stays as it is."""
    return text.plain if isinstance(text, Term) else text


def in_a_sentence(text: str) -> str:
    """Our own names lose their capital, unless they begin with initials. A user's name for an arm keeps its case."""
    words = plain(text)
    is_ours = words != text
    return words[0].lower() + words[1:] if is_ours and words[1:2].islower() else words


def difference(*sides: str) -> Term:
    """Of two things, or just the one."""
    first, *others = sides
    return Term(" less ".join(sides), " minus ".join([plain(first), *map(in_a_sentence, others)]))


def counted(count: int, noun: str) -> str:
    """Such as "1 history" or "2,000 histories"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def readable_time(iso_time: str) -> str:
    """Such as "2 Jan 2027, 09:30 UTC". A bundle may hold any text here, and that stays as it is."""
    try:
        moment = datetime.fromisoformat(iso_time).astimezone(UTC)
    except (ValueError, OverflowError):
        return iso_time
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"
