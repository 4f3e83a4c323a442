"""A report's tables. Cells keep their numbers, so a page rounds them and a CSV does not."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from math import floor, log10
from typing import NamedTuple, Self

from trials.core.formats.csv_files import csv_lines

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


def as_csv(table: Table, source: str, cautions: Sequence[str]) -> Iterator[bytes]:
    """`source` goes on every row, so that it survives sorting. The notes are in the first."""
    notes = " ".join(["Rates are in percent.", table.note, *cautions]).strip()
    rows = ([*map(_plain, row), source, "" if index else notes] for index, row in enumerate(table.rows))
    return csv_lines([*table.columns, "Source", "Notes"], rows)


def _plain(cell: Cell) -> Cell:
    """On the scale that a page shows, in percent or in points, but not rounded as there."""
    return round(cell * (100 if isinstance(cell, Percent | Points) else 1), 6) if isinstance(cell, float) else cell
