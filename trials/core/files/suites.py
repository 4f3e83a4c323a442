"""Reads a recall suite from JSON, or from a spreadsheet's CSV beside a source text."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from trials.core import jsontext
from trials.core.errors import InputError, TooLargeError, quoted
from trials.core.files.builtin import fixture
from trials.core.files.sizes import check_suite_sizes
from trials.core.runs.protocol import BUILTIN_SUITE
from trials.core.runs.suite import MAX_CASES, Suite, checked

MAX_SUITE_BYTES = 256 * 1024**2
TABLE_SUFFIXES = (".csv", ".tsv")

_DEFAULT_USER = "user"
_NEEDED = {"question", "expected"}
_HEADER_WITHIN = 20


@cache
def builtin_suite() -> Suite:
    return parse_suite(fixture(f"{BUILTIN_SUITE}.suite.json").read_bytes())


def load_suite(path: Path, source: Path | None = None) -> Suite:
    """A CSV's source text is `source`, or else NAME.txt or source.txt beside it."""
    try:
        check_size(path.stat().st_size)
        if path.suffix.lower() not in TABLE_SUFFIXES:
            return parse_suite(path.read_bytes())
        beside = [path.with_suffix(".txt"), path.with_name("source.txt")]
        source = source or next((candidate for candidate in beside if candidate.is_file()), None)
        if source is None:
            raise InputError(f'Its source text is missing. Save it as {beside[0].name}, or name it with "source".')
        return parse_table(name_from(path.name), path.read_bytes(), source.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except InputError as error:
        raise type(error)(f"{path}: {error.summary}", error.faults) from None


def check_size(size: int) -> None:
    if size > MAX_SUITE_BYTES:
        raise TooLargeError(f"The suite has {size:,} bytes. The limit is 256 MiB.")


def name_from(filename: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", Path(filename).stem).strip("-._")[:80] or "suite"


def parse_suite(data: bytes) -> Suite:
    check_suite_sizes(data, MAX_CASES)
    document = jsontext.loads(jsontext.decode_text(data))
    if not isinstance(document, dict) or document.get("format") != "revbench-recall":
        raise InputError('$.format: a suite is a JSON object whose "format" is "revbench-recall".')
    return checked(jsontext.convert(document, Suite))


def parse_table(name: str, cases: bytes, source: bytes) -> Suite:
    """The source belongs to the user of the first case that expects an answer. Other users have none."""
    rows = list(_cases(normalize("NFC", _decode(cases))))
    if not rows:
        raise InputError("There is no case below the header.")
    owner = next((row["user"] for row in rows if row["expected"] is not None), rows[0]["user"])
    sources = [{"user": owner, "text": _decode(source).replace("\r\n", "\n").strip()}]
    return checked(
        jsontext.convert(
            {"format": "revbench-recall", "version": 1, "name": name, "sources": sources, "cases": rows}, Suite
        )
    )


def _decode(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError('This is a workbook. Save the sheet as "CSV UTF-8".')
    try:
        return jsontext.decode_text(data)
    except InputError:
        # Excel's plain CSV is Windows-1252 in the West, where accents stand alone. Other code pages come in runs.
        if re.search(rb"[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]", data):
            raise
        return data.decode("cp1252")


def _cases(text: str) -> Iterator[dict[str, str | None]]:
    header, rows = _table(text)
    for count, (line, cells) in enumerate(rows, 1):
        if count > MAX_CASES:
            raise InputError(f"There are more than {MAX_CASES:,} cases, which is the limit.")
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} has more cells than the header. Put quotes around text that holds the separator."
            )
        row = dict(zip(header, cells, strict=False))
        if not row.get("question"):
            raise InputError(f"Line {line} has no question.")
        expected = row.get("expected", "")
        yield {
            "id": row.get("id") or f"case-{count}",
            "user": row.get("user") or _DEFAULT_USER,
            "question": row["question"],
            "expected": None if expected.lower() in ("", "null") else expected,
        }


def _table(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Finds the separator and the header, below any title, and returns the rows that follow."""
    for separator in ",;\t|":
        # With the wrong separator, quotes fall in odd places, so the search for the header forgives them.
        for header_line, cells in islice(_rows(text, separator, strict=False), _HEADER_WITHIN):
            header = [cell.lower() for cell in cells]
            if set(header) >= _NEEDED:
                if twice := [name for name in ("id", "user", *_NEEDED) if header.count(name) > 1]:
                    raise InputError(f"The header has two columns named {quoted(twice[0])}.")
                rows = _rows(text, separator, strict=True)
                return header, (row for row in rows if row[0] > header_line and row[1] != cells)
    raise InputError(
        'No header row was found. It needs the columns "question" and "expected", and may have "id" and "user".'
    )


def _rows(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=separator != "\t", strict=strict
    )
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} is not valid CSV: {error}. Is a quote left open?") from None
