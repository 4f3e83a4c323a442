"""Reads the rows of an .xlsx workbook, each cell as the text that the spreadsheet shows."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from trials.core.errors import InputError, Notify, TooLargeError, quoted
from trials.core.tasks.recall.case_tables import NO_HEADER, Row, has_header

MAX_UNPACKED_BYTES = 64 * 1024**2
MAX_CELLS = 2_000_000

# Such as 0.00 or 00000. Any other format shows text that depends on the country of the machine.
_PLAIN_DIGITS = re.compile(r"(0+)(?:\.(0+))?")
_AS_TEXT = "Format the column as Text, and type the value again."


def workbook_rows(data: bytes, notify: Notify) -> Iterator[Row]:
    """The rows that are not blank, of the first sheet that has a header."""
    values = _load(data, data_only=True)
    formulas = _load(data, data_only=False)
    sheets = [sheet for sheet in values.worksheets if has_header(_rows(sheet, formulas[sheet.title]))]
    if not sheets:
        raise InputError(NO_HEADER)
    if others := ", ".join(quoted(sheet.title) for sheet in sheets[1:]):
        notify(f"Only the sheet {quoted(sheets[0].title)} is read. These also hold cases: {others}.")
    return _rows(sheets[0], formulas[sheets[0].title])


def _load(data: bytes, *, data_only: bool) -> Any:
    import openpyxl  # It stays out of start-up.

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked <= MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # They are about styles and other parts that are not read.
                return openpyxl.load_workbook(io.BytesIO(data), data_only=data_only)
    except Exception:  # A damaged workbook can raise nearly anything.
        raise InputError("This is not a whole .xlsx workbook. Save it again as .xlsx, or as CSV.") from None
    raise TooLargeError("The workbook unpacks to more than 64 MiB, which is the limit. Save the sheet as CSV.")


def _rows(sheet: Any, formulas: Any) -> Iterator[Row]:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise TooLargeError(
            f"The sheet {quoted(sheet.title)} reaches {sheet.dimensions}, and the limit is {MAX_CELLS:,} cells. "
            "Delete its empty rows and columns."
        )
    # A merged cell's value is stored only in its first row, and belongs to each of them.
    merged_with = {(row, area.min_col): area.min_row for area in sheet.merged_cells.ranges for row, _ in area.left}
    for number, cells in enumerate(sheet.iter_rows(), 1):
        places = [(merged_with.get((number, column), number), column) for column in range(1, len(cells) + 1)]
        shown = [_shown(sheet.cell(*place), formulas.cell(*place)) for place in places]
        if any(shown):
            yield Row(f"Row {number}", shown)


def _shown(cell: Any, formula: Any) -> str | InputError:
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
    return _number(cell)


def _number(cell: Any) -> str | InputError:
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
