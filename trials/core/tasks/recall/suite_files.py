"""Reads a recall suite from JSON, or from a table of cases beside a source text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from trials.core.errors import InputError, Notify, TooLargeError, quoted, unheard
from trials.core.formats import jsontext
from trials.core.formats.json_files import check_list_size
from trials.core.formats.text import decode_text, fixture
from trials.core.tasks.recall.case_tables import Row, cases_in, csv_rows
from trials.core.tasks.recall.protocol import BUILTIN_SUITE
from trials.core.tasks.recall.suite import MAX_CASES, Suite, checked, likely_slips, number_as_written
from trials.core.tasks.recall.workbooks import workbook_rows

MAX_SUITE_BYTES = 256 * 1024**2
# Those that cannot be read are listed too, so that they get an error that says how to save them.
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")

_GUESSED = "is not Unicode, so it was read as Windows-1252."
_NOT_ASCII = r"[^\x00-\x7f]"
_ZIP_MARK = b"PK\x03\x04"
_OLD_WORKBOOK_MARK = b"\xd0\xcf\x11\xe0"


@cache
def builtin_suite() -> Suite:
    return parse_suite(fixture(f"{BUILTIN_SUITE}.suite.json").read_bytes())


def load_suite(path: Path, source: Path | None, encoding: str | None, notify: Notify) -> Suite:
    """A table's source text is `source`, or else NAME.txt or source.txt beside it."""
    with naming_the_file(path):
        check_size(path.stat().st_size)
        if path.suffix.lower() not in TABLE_SUFFIXES:
            return parse_suite(path.read_bytes(), encoding, notify)
        beside = [path.with_suffix(".txt"), path.with_name("source.txt")]
        source = source or next((candidate for candidate in beside if candidate.is_file()), None)
        if source is None:
            raise InputError(f'Its source text is missing. Save it as {beside[0].name}, or name it with "source".')
        check_size(path.stat().st_size + source.stat().st_size)
        return parse_table(name_from(path.name), path.read_bytes(), source.read_bytes(), encoding, notify)


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    except InputError as error:
        raise type(error)(f"{path}: {error.summary}", error.faults) from None


def check_size(size: int) -> None:
    if size > MAX_SUITE_BYTES:
        raise TooLargeError(f"The suite has {size:,} bytes. The limit is 256 MiB.")


def name_from(filename: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", Path(filename).stem).strip("-._")[:80] or "suite"


def parse_suite(data: bytes, encoding: str | None = None, notify: Notify = unheard) -> Suite:
    check_list_size(data, "cases", MAX_CASES)
    text = _decode("The suite", data, encoding or "utf-8", notify)
    document = jsontext.loads(text, parse_decimal=Decimal)
    if not isinstance(document, dict) or document.get("format") != "revbench-recall":
        raise InputError('$.format: a suite is a JSON object whose "format" is "revbench-recall".')
    _spell_decimals(document)
    return _suite(document, notify)


def parse_table(name: str, cases: bytes, source: bytes, encoding: str | None = None, notify: Notify = unheard) -> Suite:
    """The source belongs to the user of the first case that expects an answer. Other users have none."""
    guesses: list[str] = []

    def note(notice: str) -> None:
        if _GUESSED in notice:
            guesses.append(notice)
        notify(notice)

    rows = cases_in(_rows(cases, encoding, note), notify)
    owner = next((row["user"] for row in rows if row["expected"] is not None), rows[0]["user"])
    if source.startswith((_ZIP_MARK, _OLD_WORKBOOK_MARK, b"%PDF", b"{\\rtf")):
        raise InputError("The source is a document, and not plain text. Save it as a .txt file.")
    text = _decode("The source text", source, encoding, note).replace("\r\n", "\n").strip()
    if guesses:
        _require_a_likely_guess([row["expected"] for row in rows], text)
    sources = [{"user": owner, "text": text}]
    return _suite({"format": "revbench-recall", "version": 1, "name": name, "sources": sources, "cases": rows}, notify)


def _require_a_likely_guess(answers: list[str | None], source: str) -> None:
    """With one file in the wrong encoding, every answer that has an accent would be graded as wrong."""
    source = source.casefold()
    for answer in (answer.casefold() for answer in answers if answer and not answer.isascii()):
        with_other_accents = _NOT_ASCII.join(map(re.escape, re.split(_NOT_ASCII, answer)))
        if answer not in source and re.search("[a-z]{3}", answer) and (found := re.search(with_other_accents, source)):
            raise InputError(
                f"A file {_GUESSED} The table then has {quoted(answer)} where the source has {quoted(found[0])}. "
                'Name the real "encoding", such as cp1250 or windows-1252, or save both files as UTF-8.'
            )


def _suite(document: dict[str, Any], notify: Notify) -> Suite:
    suite = checked(jsontext.convert(document, Suite))
    for slip in likely_slips(suite):
        notify(slip)
    return suite


def _rows(data: bytes, encoding: str | None, notify: Notify) -> Iterator[Row]:
    if data.startswith(_OLD_WORKBOOK_MARK):
        raise InputError("This workbook has a password, or is in the old .xls format. Save it as .xlsx, with none.")
    if data.startswith(_ZIP_MARK):
        return workbook_rows(data, notify)
    return csv_rows(_decode("The table of cases", data, encoding, notify))


def _decode(what: str, data: bytes, encoding: str | None, notify: Notify) -> str:
    """`encoding` is for a file that is not Unicode, since a table and its source seldom come from one program."""
    try:
        return decode_text(data)
    except InputError:
        # Windows-1252 is what Excel's plain CSV is in western Europe and the Americas.
        text = decode_text(data, encoding or "windows-1252", advice='Name its real "encoding", or use UTF-8.')
    if encoding is None:
        notify(
            f"{what} {_GUESSED} {_first_accent(text)} "
            'If that is wrong, name the "encoding", such as cp1250, or save the file as UTF-8.'
        )
    return text


def _first_accent(text: str) -> str:
    for number, line in enumerate(text.splitlines(), 1):
        if accent := re.search(_NOT_ASCII, line):
            return f"Line {number} was read as {quoted(line[max(0, accent.start() - 150) :], 200)}."
    return ""


def _spell_decimals(document: dict[str, Any]) -> None:
    """An expected 12.50 stays 12.50. A data frame writes 8443 as 8443.0, so the source decides for a whole number."""
    if document.get("version") == 1 and isinstance(document["version"], Decimal):
        document["version"] = 1
    texts = " ".join(str(source.get("text")) for source in _objects(document.get("sources")))
    in_a_source = set(re.findall(r"\d+\.0+(?!\d)", texts))
    for case in _objects(document.get("cases")):
        if isinstance(number := case.get("expected"), Decimal):
            is_whole = number.adjusted() < 20 and number == number.to_integral_value()
            keeps_its_zeros = str(number).lstrip("-") in in_a_source
            case["expected"] = str(int(number)) if is_whole and not keeps_its_zeros else number_as_written(number)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
