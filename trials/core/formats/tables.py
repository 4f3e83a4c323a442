"""A report's tables, and the plain names and counts in them."""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import compress
from math import floor, log10
from typing import NamedTuple, Self

# Words for people: plain names beside identifiers, counts and times.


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


# A report's tables. Cells keep their numbers, so a page rounds them and a CSV does not.

_FIGURE = re.compile(r"[\d./,\u2013]+( of \d+| \([\d.\u2013]+\))?|none|undefined|unknown|any")


class Percent(float):
    def __str__(self) -> str:
        return f"{self:.1%}"


class Points(float):
    """A difference between two rates. A t interval can run past what any difference can be, and is cut there."""

    def __new__(cls, value: float) -> Self:
        return super().__new__(cls, min(1, max(-1, value)))

    def __str__(self) -> str:
        return f"{self * 100:+z.1f}".replace("-", "\u2212")


class Decimals(float):
    def __str__(self) -> str:
        return "<0.001" if 0 < self < 0.001 else f"{self:z.3f}".replace("-", "\u2212")


class Money(float):
    """In the currency of the prices. A small sum keeps three significant digits."""

    def __str__(self) -> str:
        decimals = max(2, 2 - floor(log10(self))) if self > 0 else 2
        return f"{self:,.{decimals}f}"


Cell = str | float | None


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def without(self, columns: Sequence[str]) -> "Table":
        kept = [column not in columns for column in self.columns]
        return self._replace(columns=[*compress(self.columns, kept)], rows=[[*compress(r, kept)] for r in self.rows])

    def without_empty(self, empty: Collection[Cell] = (None,)) -> "Table":
        """Drop the columns in which every cell is one of `empty`."""
        columns = zip(self.columns, zip(*self.rows, strict=True), strict=False)
        return self.without([name for name, cells in columns if all(cell in empty for cell in cells)])

    @property
    def text_rows(self) -> list[list[str]]:
        return [list(map(_as_text, row)) for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are set flush right."""
        return [
            index > 0
            and all(not isinstance(row[index], str) or _FIGURE.fullmatch(str(row[index])) for row in self.rows)
            for index in range(len(self.columns))
        ]


def _as_text(cell: Cell) -> str:
    """Text is passed on as it is, since it may be a `Term`."""
    if isinstance(cell, str):
        return cell
    return "" if cell is None else str(cell)


def as_text(table: Table) -> Iterator[str]:
    """For the console."""
    rows = [list(table.columns), *table.text_rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust if is_numeric else str.ljust for is_numeric in table.numeric]
    yield table.title
    for row in rows:
        yield "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)).rstrip()
