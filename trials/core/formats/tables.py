"""The tables of a report, and the formatting of the names, counts and numbers in them.

Cells keep their numbers, so that a page can round them while a CSV file does not.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import compress
from math import floor, log10
from typing import NamedTuple, Self

Cell = str | float | None

# Text that is aligned like a number, such as "3 of 8".
_FIGURE = re.compile(r"[\d./,\u2013]+( of \d+| \([\d.\u2013]+\))?|none|undefined|unknown|any")


class Term(str):
    """An identifier, for files and the console, that also carries a plain name for pages.

    Its string value is the identifier, so code that writes a file can treat it as any other string.
    """

    plain: str

    def __new__(cls, identifier: str, plain: str = "") -> Self:
        term = super().__new__(cls, identifier)
        term.plain = plain or identifier
        return term


def plain(text: str) -> str:
    """Return a `Term`'s plain name, and any other text unchanged."""
    return text.plain if isinstance(text, Term) else text


def in_a_sentence(text: str) -> str:
    """Return a plain name for use in mid-sentence: with no capital, unless it starts with initials or is a user's."""
    words = plain(text)
    is_ours = words != text
    return words[0].lower() + words[1:] if is_ours and words[1:2].islower() else words


def difference(*sides: str) -> Term:
    """Name the difference between two things. Given just one, return its name."""
    first, *others = sides
    return Term(" minus ".join(sides), " minus ".join([plain(first), *map(in_a_sentence, others)]))


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 history" or "2,000 histories"."""
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    return f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"


def listed(items: Sequence[str]) -> str:
    """Join the items as "a, b and c"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def first_few(items: Sequence[str], most: int = 5) -> str:
    """Join the first items with commas, and count the rest, as in "a, b, c, d, e and 3 more"."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def readable_time(iso_time: str) -> str:
    """Format a time as "2 Jan 2027, 09:30 UTC". Other text, which a bundle may hold, is returned unchanged."""
    try:
        moment = datetime.fromisoformat(iso_time).astimezone(UTC)
    except (ValueError, OverflowError):
        return iso_time
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


class Percent(float):
    def __str__(self) -> str:
        return f"{self:.1%}"


class Points(float):
    """A difference between two rates, shown in points. It is clamped to ±1, which a t interval can run past."""

    def __new__(cls, value: float) -> Self:
        return super().__new__(cls, min(1, max(-1, value)))

    def __str__(self) -> str:
        return f"{self * 100:+z.1f}".replace("-", "\u2212")


class Decimals(float):
    def __str__(self) -> str:
        return "<0.001" if 0 < self < 0.001 else f"{self:z.3f}".replace("-", "\u2212")


class Money(float):
    """A cost in the currency of the prices. A small sum keeps three significant digits."""

    def __str__(self) -> str:
        decimals = max(2, 2 - floor(log10(self))) if self > 0 else 2
        return f"{self:,.{decimals}f}"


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
        return [list(map(_cell_text, row)) for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column is right-aligned."""
        return [
            index > 0
            and all(not isinstance(row[index], str) or _FIGURE.fullmatch(str(row[index])) for row in self.rows)
            for index in range(len(self.columns))
        ]


def _cell_text(cell: Cell) -> str:
    """Format a cell. A string is returned unchanged, so that a `Term` keeps its plain name."""
    if isinstance(cell, str):
        return cell
    return "" if cell is None else str(cell)


def as_text(table: Table) -> Iterator[str]:
    """Yield the lines of a table, aligned for the console."""
    rows = [list(table.columns), *table.text_rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust if is_numeric else str.ljust for is_numeric in table.numeric]
    yield table.title
    for row in rows:
        yield "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)).rstrip()
