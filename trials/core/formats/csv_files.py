"""Writes CSV in which users' text stays text."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from trials.core.formats import jsontext
from trials.core.surrogates import utf8

_RUNS_AS_FORMULA = re.compile(r"[\t\r\n']|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    return csv_lines(columns, ([row[column] for column in columns] for row in rows))


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    """UTF-8 with the byte order mark that Excel needs to recognise it."""
    yield codecs.BOM_UTF8 + _line(map(_cell, header))
    for row in rows:
        yield _line(map(_cell, row))


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if _RUNS_AS_FORMULA.match(value) else value
    return "" if value is None else jsontext.encode(value).decode()


def _line(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    # Quoting everything keeps a semicolon from starting a new cell where that is the separator.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return utf8(line.getvalue())
