import re

from tests.support.programs import typesetting_faults
from trials.core.formats.table_files import as_latex
from trials.core.formats.tables import Table


def latex(columns, rows):
    return b"".join(as_latex(Table("By reader", columns, rows, "A note."), "SIMULATED.", [])).decode()


def test_a_long_table_goes_on_in_further_floats_that_each_name_the_source(tmp_path):
    text = latex(["Reader", "Note"], [[f"r{number}", "a long reason " * (number % 4)] for number in range(120)])
    assert re.findall(r"^    r(\d+) &", text, re.MULTILINE) == [str(number) for number in range(120)]
    assert text.count("SIMULATED.") == text.count("\\caption") == text.count("continued") + 1 > 1
    assert typesetting_faults(text, tmp_path) == []


def test_only_a_column_with_nothing_in_it_is_left_out():
    text = latex(["Arm", "Note", "Count", "Rate"], [["a", None, 0, None], ["b", None, 0, 0.5]])
    assert "Arm & Count & Rate \\\\" in text
    assert "a & 0 &  \\\\" in text


def test_a_table_without_rows_keeps_its_header(tmp_path):
    text = latex(["Gate", "Verdict"], [])
    assert "Gate & Verdict" in text
    assert typesetting_faults(text, tmp_path) == []
