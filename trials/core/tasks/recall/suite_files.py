"""Read a recall suite from JSON, or from a table of cases (CSV or a workbook) and a source text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from trials.core.errors import InputError, Notify, TooLargeError, quoted, unheard
from trials.core.formats import jsontext
from trials.core.formats.json_files import check_list_size
from trials.core.formats.table_files import Row, csv_rows, has_header
from trials.core.formats.text import decode_as_saved, fixture, naming_the_file
from trials.core.tasks.recall.protocol import BUILTIN_SUITE
from trials.core.tasks.recall.suite import MAX_CASES, Suite, checked, likely_slips, number_as_written

# Formats that cannot be read are listed too, so that the error can say how to save them.
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")

_MAX_SUITE_BYTES = 256 * 1024**2
_MAX_UNPACKED_BYTES = 64 * 1024**2
_MAX_CELLS = 2_000_000
_COLUMNS = ("id", "user", "question", "expected")
_NEEDED = ("question", "expected")
_NO_HEADER = 'No header row was found. It needs the columns "question" and "expected", and may have "id" and "user".'
_DEFAULT_USER = "user"
# A number format such as 0.00 or 00000. What any other format shows depends on the locale.
_PLAIN_DIGITS = re.compile(r"(0+)(?:\.(0+))?")
_AS_TEXT = "Format the column as Text, and type the value again."
_GUESSED = "is not Unicode, so it was read as Windows-1252."
_NOT_ASCII = r"[^\x00-\x7f]"
_ZIP_MAGIC = b"PK\x03\x04"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"


def _cases_in(rows: Iterator[Row], notify: Notify) -> list[dict[str, str | None]]:
    header = next(row for row in rows if row.has_columns(_NEEDED))
    names = header.names
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise InputError(f"The header has two columns named {quoted(twice[0])}.")
    if unread := [quoted(name) for name in names if name and name not in _COLUMNS]:
        notify(f"These columns are not read: {', '.join(unread[:20])}. Those that are read are {', '.join(_COLUMNS)}.")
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
    cells = {name: _text(cell) for name, cell in zip(names, row.cells, strict=False) if name in _COLUMNS}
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


def _workbook_rows(data: bytes, notify: Notify) -> Iterator[Row]:
    """Return the rows that are not blank, from the first sheet that has a header."""
    values = _load_workbook(data, data_only=True)
    formulas = _load_workbook(data, data_only=False)
    sheets = [sheet for sheet in values.worksheets if has_header(_sheet_rows(sheet, formulas[sheet.title]), _NEEDED)]
    if not sheets:
        raise InputError(_NO_HEADER)
    if others := ", ".join(quoted(sheet.title) for sheet in sheets[1:]):
        notify(f"Only the sheet {quoted(sheets[0].title)} is read. These also hold cases: {others}.")
    return _sheet_rows(sheets[0], formulas[sheets[0].title])


def _load_workbook(data: bytes, *, data_only: bool) -> Any:
    import openpyxl  # Imported late, to keep it out of start-up.

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked <= _MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # Warnings concern unread parts, such as styles.
                return openpyxl.load_workbook(io.BytesIO(data), data_only=data_only)
    except Exception:  # A damaged workbook can raise nearly anything.
        raise InputError("This is not a whole .xlsx workbook. Save it again as .xlsx, or as CSV.") from None
    raise TooLargeError("The workbook unpacks to more than 64 MiB, which is the limit. Save the sheet as CSV.")


def _sheet_rows(sheet: Any, formulas: Any) -> Iterator[Row]:
    if sheet.max_row * sheet.max_column > _MAX_CELLS:
        raise TooLargeError(
            f"The sheet {quoted(sheet.title)} reaches {sheet.dimensions}, and the limit is {_MAX_CELLS:,} cells. "
            "Delete its empty rows and columns."
        )
    # A merged cell's value is stored only in its first row, and belongs to each of them.
    merged_with = {(row, area.min_col): area.min_row for area in sheet.merged_cells.ranges for row, _ in area.left}
    for number, cells in enumerate(sheet.iter_rows(), 1):
        places = [(merged_with.get((number, column), number), column) for column in range(1, len(cells) + 1)]
        shown = [_cell_text(sheet.cell(*place), formulas.cell(*place)) for place in places]
        if any(shown):
            yield Row(f"Row {number}", shown)


def _cell_text(cell: Any, formula: Any) -> str | InputError:
    """Return the text that a spreadsheet shows in a cell, or an error if that text is uncertain."""
    value = cell.value
    if value is None and formula.data_type == "f" and cell.data_type != "str":
        return InputError(f"Cell {cell.coordinate} has a formula with no result. Open the workbook, and save it.")
    if cell.data_type == "e":
        return InputError(f"Cell {cell.coordinate} holds the error {value}.")
    if value is None:
        return ""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and cell.number_format.lower().replace("\\", "") == "yyyy-mm-dd":
        return value.date().isoformat()
    if not isinstance(value, int | float):
        return InputError(f"Cell {cell.coordinate} is a date or a time, which has no one spelling. {_AS_TEXT}")
    return _number_text(cell)


def _number_text(cell: Any) -> str | InputError:
    number = Decimal(f"{cell.value:.15g}")  # A spreadsheet keeps 15 digits.
    if not abs(number) < 10**15:
        return InputError(f"Cell {cell.coordinate} has more digits than a spreadsheet keeps. {_AS_TEXT}")
    if cell.number_format in ("General", "@"):
        return f"{number:f}"
    digits = _PLAIN_DIGITS.fullmatch(cell.number_format)
    if digits is None or len(digits[2] or "") > 10:
        return InputError(f"Cell {cell.coordinate} is a number in the format {quoted(cell.number_format)}. {_AS_TEXT}")
    rounded = number.quantize(Decimal(digits[0]), ROUND_HALF_UP)
    return f"{rounded:0{len(digits[0]) + (rounded < 0)}f}"


@cache
def builtin_suite() -> Suite:
    return parse_suite(fixture(f"{BUILTIN_SUITE}.suite.json").read_bytes())


def load_suite(path: Path, source: Path | None, encoding: str | None, notify: Notify) -> Suite:
    """Read a suite file. A table's source text is `source`, or else NAME.txt or source.txt beside it."""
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


def check_size(size: int) -> None:
    if size > _MAX_SUITE_BYTES:
        raise TooLargeError(f"The suite has {size:,} bytes. The limit is 256 MiB.")


def name_from(filename: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", Path(filename).stem).strip("-._")[:80] or "suite"


def parse_suite(data: bytes, encoding: str | None = None, notify: Notify = unheard) -> Suite:
    check_list_size(data, "cases", MAX_CASES)
    text = _decode("The suite", data, encoding or "utf-8", notify)
    document = jsontext.loads(text, parse_decimal=Decimal)
    if not isinstance(document, dict) or document.get("format") != "revbench-recall":
        raise InputError.at("$.format", 'a suite is a JSON object whose "format" is "revbench-recall".')
    _spell_decimals(document)
    return _validated(document, notify)


def parse_table(name: str, cases: bytes, source: bytes, encoding: str | None = None, notify: Notify = unheard) -> Suite:
    """Build a suite from a table and a source, which belongs only to the first user whose case expects an answer."""
    guesses: list[str] = []

    def note(notice: str) -> None:
        if _GUESSED in notice:
            guesses.append(notice)
        notify(notice)

    rows = _cases_in(_rows(cases, encoding, note), notify)
    owner = next((row["user"] for row in rows if row["expected"] is not None), rows[0]["user"])
    if source.startswith((_ZIP_MAGIC, _XLS_MAGIC, b"%PDF", b"{\\rtf")):
        raise InputError("The source is a document, and not plain text. Save it as a .txt file.")
    text = _decode("The source text", source, encoding, note).replace("\r\n", "\n").strip()
    if guesses:
        _check_guessed_encoding([row["expected"] for row in rows], text)
    sources = [{"user": owner, "text": text}]
    return _validated(
        {"format": "revbench-recall", "version": 1, "name": name, "sources": sources, "cases": rows}, notify
    )


def _check_guessed_encoding(answers: list[str | None], source: str) -> None:
    """Refuse a guessed encoding that garbled accents, since every answer that has one would be graded as wrong."""
    source = source.casefold()
    for answer in (answer.casefold() for answer in answers if answer and not answer.isascii()):
        with_other_accents = _NOT_ASCII.join(map(re.escape, re.split(_NOT_ASCII, answer)))
        if answer not in source and re.search("[a-z]{3}", answer) and (found := re.search(with_other_accents, source)):
            raise InputError(
                f"A file {_GUESSED} The table then has {quoted(answer)} where the source has {quoted(found[0])}. "
                'Name the real "encoding", such as cp1250 or windows-1252, or save both files as UTF-8.'
            )


def _validated(document: dict[str, Any], notify: Notify) -> Suite:
    suite = checked(jsontext.convert(document, Suite))
    for slip in likely_slips(suite):
        notify(slip)
    return suite


def _rows(data: bytes, encoding: str | None, notify: Notify) -> Iterator[Row]:
    if data.startswith(_XLS_MAGIC):
        raise InputError("This workbook has a password, or is in the old .xls format. Save it as .xlsx, with none.")
    if data.startswith(_ZIP_MAGIC):
        return _workbook_rows(data, notify)
    return csv_rows(_decode("The table of cases", data, encoding, notify), _NEEDED, _NO_HEADER)


def _decode(what: str, data: bytes, encoding: str | None, notify: Notify) -> str:
    """Decode as Unicode, or else as `encoding`. A table and its source seldom come from the same program."""
    text, is_unicode = decode_as_saved(data, encoding, 'Name its real "encoding", or use UTF-8.')
    if not is_unicode and encoding is None:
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
    """Convert expected decimals to text in place, so that 12.50 stays 12.50.

    A data frame writes 8443 as 8443.0, so a whole number keeps its zeros only if a source has them too.
    """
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
