"""Reads recall cases from the rows of a table, and the rows from CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

from trials.core.errors import InputError, Notify, quoted
from trials.core.tasks.recall.suite import MAX_CASES

COLUMNS = ("id", "user", "question", "expected")
NO_HEADER = 'No header row was found. It needs the columns "question" and "expected", and may have "id" and "user".'

_DEFAULT_USER = "user"
_HEADER_WITHIN = 20


class Row(NamedTuple):
    # Such as "Line 3".
    place: str
    # A cell that cannot be read is its error, which matters only in a column that is used.
    cells: list[str | InputError]

    @property
    def names(self) -> list[str]:
        return [str(cell).lower() for cell in self.cells]

    @property
    def is_header(self) -> bool:
        return {"question", "expected"} <= set(self.names)


def has_header(rows: Iterable[Row]) -> bool:
    """It may lie below a title."""
    return any(row.is_header for row in islice(rows, _HEADER_WITHIN))


def csv_rows(text: str) -> Iterator[Row]:
    """The rows that are not blank, split at whichever separator gives a header."""
    for separator in ",;\t|":
        # With the wrong separator, quotes fall in odd places, so the search for the header forgives them.
        if has_header(_split(text, separator, strict=False)):
            return _split(text, separator, strict=True)
    raise InputError(NO_HEADER)


def _split(text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Row(f"Line {reader.line_num}", [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} is not valid CSV: {error}. Is a quote left open?") from None


def cases_in(rows: Iterator[Row], notify: Notify) -> list[dict[str, str | None]]:
    header = next(row for row in rows if row.is_header)
    names = header.names
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise InputError(f"The header has two columns named {quoted(twice[0])}.")
    if unread := [quoted(name) for name in names if name and name not in COLUMNS]:
        notify(f"These columns are not read: {', '.join(unread[:20])}. Those that are read are {', '.join(COLUMNS)}.")
    below = (row for row in rows if row.cells != header.cells)
    cases = [_case(row, names, number) for number, row in enumerate(islice(below, MAX_CASES + 1), 1)]
    if not cases:
        raise InputError("There is no case below the header.")
    if len(cases) > MAX_CASES:
        raise InputError(f"There are more than {MAX_CASES:,} cases, which is the limit.")
    return cases


def _case(row: Row, names: list[str], number: int) -> dict[str, str | None]:
    width = max(position for position, name in enumerate(names, 1) if name)
    if any(row.cells[width:]):
        raise InputError(
            f"{row.place} has more cells than the header. "
            "Give each column a heading, and in a CSV put quotes around text that holds the separator."
        )
    if len(row.cells) < width:
        raise InputError(
            f"{row.place} has {len(row.cells)} of the header's {width} cells. Is a separator missing? "
            "A case that expects no answer needs an empty cell, or null."
        )
    cells = {name: _text(cell) for name, cell in zip(names, row.cells, strict=False) if name in COLUMNS}
    if not cells["question"]:
        raise InputError(f"{row.place} has no question.")
    return {
        "id": cells.get("id") or f"case-{number}",
        "user": cells.get("user") or _DEFAULT_USER,
        "question": cells["question"],
        "expected": None if cells["expected"].lower() in ("", "null") else cells["expected"],
    }


def _text(cell: str | InputError) -> str:
    if isinstance(cell, InputError):
        raise cell
    return normalize("NFC", cell)
