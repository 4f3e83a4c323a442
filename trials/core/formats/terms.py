"""One thing under two names: an identifier for files and the console, and plain words for pages."""

from typing import Self


class Term(str):
    """As text it is the identifier, so whatever writes a file need not know of it."""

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
