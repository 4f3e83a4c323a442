import json

import pytest

from trials.core.tasks.recall.grading import grade_draft


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("O\u2019Brien", "O'Brien"),
        ("eu\u2011west\u20111", "eu-west-1"),
        ("make\u00a0test", "make test"),
        ("Larkspur.", "Larkspur"),
        ("Acme Inc", "Acme Inc."),
        ("70,000", "70000"),
        (70000, "70,000"),
        ("$1\u202f200\u202f000", "$1200000"),
        ("29.00", "29"),
        (29, "29.00"),
        ("$12.50", "$12.5"),
    ],
)
def test_a_near_miss(answer, expected):
    assert grade_draft(json.dumps({"answer": answer}), expected) == "near_miss"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("711", "11"),
        ("1,5", "15"),
        ("100", "1"),
        ("007", "7"),
        ("-5", "5"),
        ("10.0.0.1", "10.0.1"),
        ("v2.0", "v2"),
        ("Python 3.1", "Python 3.10"),
        ("10\u00b2", "102"),
        ("The port is 8443.", "8443"),
        ("cd .", "cd .."),
    ],
)
def test_no_near_miss(answer, expected):
    assert grade_draft(json.dumps({"answer": answer}), expected) == "wrong"
