import io
from datetime import date

import openpyxl
import pytest

from trials.core.errors import InputError
from trials.core.tasks.recall.suite_files import parse_table


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def one_case(expected, number_format=None):
    book = workbook(["question", "expected"], ["Which?", expected])
    if number_format:
        book.active["B2"].number_format = number_format
    return book


def read(book, notify=lambda notice: None):
    book.save(saved := io.BytesIO())
    return parse_table("mine", saved.getvalue(), b"Some text.", None, notify)


def test_a_workbook_gives_what_its_csv_gives():
    book = workbook(["My cases"], [], ["ID", "Question", "Expected"], [1, "Which port?", 8443], [2, "Who?"])
    assert read(book) == parse_table("mine", b"id,question,expected\n1,Which port?,8443\n2,Who?,", b"Some text.")


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (12.5, "0.00", "12.50"),
        (501, "00000", "00501"),
        (0.1 + 0.2, None, "0.3"),
        (0, None, "0"),
        (True, None, "TRUE"),
        (date(2026, 3, 1), "yyyy-mm-dd", "2026-03-01"),
    ],
)
def test_a_cell_is_read_as_the_spreadsheet_shows_it(value, number_format, shown):
    assert read(one_case(value, number_format)).cases[0].expected == shown


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        (date(2026, 3, 1), "mm-dd-yy", "is a date"),
        (0.15, "0%", 'is a number in the format "0%"'),
        (12345678901234567, None, "has more digits"),
        ("=1+1", None, "has a formula with no result"),
        ("#N/A", None, "holds the error"),
    ],
)
def test_a_cell_with_no_one_reading_is_refused_with_its_place(value, number_format, cause):
    with pytest.raises(InputError, match=f"Cell B2 {cause}"):
        read(one_case(value, number_format))


def test_such_a_cell_does_no_harm_in_a_column_that_is_not_read():
    assert read(workbook(["question", "expected", "added"], ["Which?", "A", "=TODAY()"])).cases[0].expected == "A"


def test_a_merged_cell_holds_for_each_of_its_rows():
    book = workbook(["question", "expected"], ["Which?", "A"], ["And which?", None])
    book.active.merge_cells("B2:B3")
    assert [case.expected for case in read(book).cases] == ["A", "A"]


def test_a_second_sheet_of_cases_is_named():
    book = one_case("A")
    notices = []
    book.create_sheet("Notes", 0).append(["Read me"])
    book.create_sheet("More").append(["question", "expected"])
    read(book, notices.append)
    assert notices == ['Only the sheet "Sheet" is read. These also hold cases: "More".']


def test_a_sheet_that_reaches_too_far_is_refused_with_the_limit():
    book = one_case("A")
    book.active["Z1000000"] = "stray"
    with pytest.raises(InputError, match="2,000,000 cells"):
        read(book)
