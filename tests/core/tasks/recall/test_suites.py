import json

import pytest

from trials.core.errors import InputError
from trials.core.tasks.recall.suite_files import builtin_suite, parse_suite, parse_table
from trials.core.tasks.recall.task import RecallTask

CLEAN = 'id,user,question,expected\nport,ines,"Which port, now?",08443\nname,ines,Who?,Zoë\nother,tomas,Who?,\n'


def table(data):
    return parse_table("mine", data, b"Some text.")


def test_the_built_in_suite_has_six_facts_that_its_source_holds():
    suite = builtin_suite()
    known = [case for case in suite.cases if case.expected]
    sources = {user: source.searched for user, source in RecallTask().sources(suite, None).items()}
    assert len(suite.cases) == 8
    assert [case.expected in sources[case.user][0].line for case in known] == [True] * 6


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("ë", "e\u0308").encode(),
        CLEAN.replace(",", ";").replace("port; now", "port, now").encode(),
        f"My cases,,,\n\n{CLEAN.replace('id,user', 'ID , User')},,,\n".encode(),
    ],
    ids=["excel", "utf-16", "cp1252", "decomposed", "semicolons", "title"],
)
def test_a_table_as_a_spreadsheet_saves_it(saved):
    assert table(saved) == table(CLEAN.encode())
    assert [case.expected for case in table(saved).cases] == ["08443", "Zoë", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "No header row"),
        ("question,expected\nWhich, now?,1", "Line 2 has more cells"),
        ("id,question,expected\na,Q?,1\na,R?,2", "used twice"),
        ('question,expected\n"Which?,1\nWho?,2\n', "quote left open"),
        ("PK\x03\x04", "not a whole .xlsx workbook"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        table(text.encode())


def test_a_case_cannot_expect_what_no_source_could_give():
    case = {"id": "a", "user": "ines", "question": "Q?", "expected": 1}
    suite = {"format": "revbench-recall", "version": 1, "name": "mine", "sources": [], "cases": [case]}
    with pytest.raises(InputError, match="has no source"):
        parse_suite(json.dumps(suite).encode())
