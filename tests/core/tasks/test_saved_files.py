"""Files as people really save them are read rightly, refused with their place, or named in a notice."""

import json

import pytest

from tests.support.samples import DATA, sample_corpus
from trials.core.errors import InputError
from trials.core.tasks.recall.grading import grade_draft
from trials.core.tasks.recall.suite_files import load_suite, parse_suite, parse_table
from trials.core.tasks.registry import read_run_protocol
from trials.core.tasks.revision.files.answers import parse_packets, score_lines

FILES = DATA / "files"
CORPUS = sample_corpus()


@pytest.fixture
def notices():
    return []


@pytest.fixture
def load(notices):
    return lambda name, encoding=None: load_suite(FILES / name, None, encoding, notices.append)


def test_a_named_encoding_reads_the_table_and_leaves_a_unicode_source_alone(load, notices):
    suite = load("polish-cp1250.csv", "cp1250")
    assert suite.cases[0].expected == "Wrocław"
    assert "Wrocław" in suite.sources[0].text
    assert notices == []


def test_without_an_encoding_the_first_odd_line_is_quoted_as_it_was_read(load, notices):
    load("french-cp1252.csv")
    (notice,) = notices
    assert 'read as Windows-1252. Line 2 was read as "Qui a dit «\xa0été\xa0» ?;René"' in notice


def test_windows_1252_with_accents_in_a_row_is_read(load):
    assert load("french-cp1252.csv").cases[0].expected == "René"


def test_a_source_that_is_not_unicode_gets_a_notice_too(notices):
    parse_table("mine", b"question,expected\nWho?,Zoe", "Zoë".encode("cp1252"), None, notices.append)
    assert notices[0].startswith("The source text is not Unicode")


def test_a_byte_that_the_encoding_lacks_is_refused_with_its_line():
    with pytest.raises(InputError, match=r'Line 2 is not valid WINDOWS-1252.*"encoding"'):
        parse_table("mine", "question,expected\nKto?,ť".encode("cp1250"), b"Text.")


@pytest.mark.parametrize("name", ["cp12500", "base64", "\x00"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match="is not a known one"):
        read_run_protocol({"encoding": name, "worker": {}}).completed()


def test_a_forgotten_comma_is_refused_with_its_line(load):
    with pytest.raises(InputError, match="Line 3 has 2 of the header's 3 cells"):
        load("short-row.csv")


def test_two_spellings_of_a_user_are_both_named(load, notices):
    load("user-case.csv")
    assert notices[0].startswith('"ines" and "Ines" count as two users')


def test_a_user_whom_another_spelling_left_with_no_source_is_named_with_it():
    with pytest.raises(InputError, match=r'"ines" has no source\. These have one: "Ines"'):
        parse_table("mine", b"user,question,expected\nInes,Who?,Zoe\nines,Who else?,Al", b"Zoe and Al.")


def test_a_column_that_is_not_read_is_named(notices):
    parse_table("mine", b"username,question,expected\nines,Who?,Zoe", b"Zoe.", None, notices.append)
    assert '"username"' in notices[0]


@pytest.mark.parametrize("respelt", ["8443.0", "8.443E+03", "01/03/2026", "1-Mar-26"])
def test_a_figure_that_a_spreadsheet_respelt_is_named(notices, respelt):
    cases = f"question,expected\nWhich?,{respelt}\nWhere?,8443".encode()
    parse_table("mine", cases, b"It moves to host:1:8443 on 2026-03-01.", None, notices.append)
    assert notices == [f'The case "case-1" expects exactly "{respelt}", which no source spells so.']


def test_a_source_that_is_a_word_document_is_refused():
    with pytest.raises(InputError, match="not plain text"):
        parse_table("mine", b"question,expected\nWho?,Zoe", b"PK\x03\x04")


@pytest.mark.parametrize("draft", ['{"answer": "12.50"}', '{"answer": 12.50}'])
def test_the_exact_copy_of_an_expected_decimal_is_right(load, draft):
    assert grade_draft(draft, load("decimal-expected.suite.json").cases[0].expected) == "right"


@pytest.mark.parametrize(
    ("written", "source", "expected"),
    [("8443.0", "Port 8443.", "8443"), ("2.0", "Version 2.0.", "2.0"), ("0.0000001", "", "0.0000001")],
)
def test_a_whole_number_keeps_its_zeros_only_if_the_source_has_them(written, source, expected):
    text = (FILES / "decimal-expected.suite.json").read_text().replace("12.50}", f"{written}}}")
    assert parse_suite(text.replace("euros.", source).encode()).cases[0].expected == expected


def test_a_null_answer_is_a_format_failure():
    right, null = score_lines(CORPUS, (FILES / "null-answer.jsonl").read_bytes(), 512)
    assert right["primary"] == 1
    assert null["primary"] == 0
    assert null["format_error"]


@pytest.mark.parametrize("answer", [7, False])
def test_an_answer_of_any_other_type_is_a_format_failure(answer):
    line = json.dumps({"history": "alder-cc-1", "packet": [], "answer": answer})
    assert next(score_lines(CORPUS, line.encode(), 512))["format_error"]


READERS = {
    "answers": lambda data, notify: list(score_lines(CORPUS, data, 512, notify)),
    "packets": lambda data, notify: parse_packets(data, {"alder-cc-1": CORPUS.histories[0].public}, notify),
}
LINE = {"history": "alder-cc-1", "packet": ["E01"], "answer": ""}


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((FILES / "answers-array.json").read_bytes(), "JSON Lines is needed"),
        (json.dumps([LINE]).encode(), "JSON Lines is needed"),
        (json.dumps(LINE, indent=1).encode(), "JSON Lines is needed"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
    ],
    ids=["array", "array on one line", "indented object", "empty", "blank"],
)
def test_a_file_that_is_not_json_lines_gets_one_message(notices, kind, data, message):
    with pytest.raises(InputError, match=message) as refused:
        READERS[kind](data, notices.append)
    assert refused.value.faults == []


@pytest.mark.parametrize("kind", READERS)
def test_a_key_that_is_not_read_is_named(notices, kind):
    READERS[kind](json.dumps(LINE | {"text": "what the memory said"}).encode(), notices.append)
    assert notices[-1].startswith('The key "text", first on line 1, is not read')


def test_a_model_block_is_pointed_to_its_released_name():
    with pytest.raises(InputError, match=r"\[worker\]"):
        read_run_protocol({"model": {"base_url": "http://127.0.0.1:1/v1", "model": "any"}})
