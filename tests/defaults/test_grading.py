import json

import pytest
from django.core.management import call_command

from tests.support.conversations import instance, locomo, longmemeval, own_suite
from tests.support.scripted import EXPECTED

pytestmark = pytest.mark.slow


@pytest.fixture
def graded(run, saved, scripted):
    """Whether the answer, as JSON, is right."""

    def graded(answer, expected, source, **keys):
        case = {"id": "c", "user": "u", "question": "Which version?", "expected": expected}
        suite = {"format": "revbench-recall", "version": 1, "name": "s", "cases": [case]}
        scripted.draft = lambda asked: f'{{"answer": {answer}}}'
        path = saved("suite.json", suite | {"sources": [{"user": "u", "text": source}]})
        return bool(run(suite=path, modes=["memory"], **keys).count("successes"))

    return graded


@pytest.mark.parametrize(
    ("answer", "expected", "right"), [("3.10", "3.1", False), ("3.10", "3.10", True), ("8443.0", "8443", True)]
)
def test_a_bare_number_is_compared_by_its_digits(graded, answer, expected, right):
    assert graded(answer, expected, f"The version is {expected}.") == right


@pytest.mark.parametrize(
    ("answer", "expected", "source", "right"),
    [
        ("3.10", "3.1", "We run 3.1, and will move to 3.10.", False),
        ('"3.1"', "3.10", "We run 3.10, and once ran 3.1.", False),
        ("3.10", "3.1", "It weighs 3.1 tonnes, and 13.10 when full.", True),
        ('"Larkspur."', "Larkspur", "Larkspur is its name. We like Larkspur.", True),
    ],
)
def test_the_lenient_grader_keeps_apart_two_numbers_that_the_source_holds(graded, answer, expected, source, right):
    assert graded(answer, expected, source, grader="lenient") == right


@pytest.mark.parametrize(("answer", "expected"), [("3.10", "3.1"), ('"15"', "1.5"), ('"5"', "-5")])
def test_another_number_is_no_exact_success_on_a_conversation(run, saved, scripted, answer, expected):
    suite = own_suite()
    suite["cases"][0]["expected"] = expected
    scripted.draft = lambda asked: f'{{"answer": {answer}}}'
    assert run(suite=saved("suite.json", suite), arms=["bm25"]).count("successes") == 0


@pytest.mark.parametrize(
    ("key", "answer", "f1"),
    [
        ("7 days. 8 days (including the last day) is also acceptable.", "7 days", 1),
        ("7 days. 8 days (including the last day) is also acceptable.", "8 days", 1),
        ("7 days. 8 days (including the last day) is also acceptable.", "9 days", 0.5),
        ("One week. Answers ranging from 7 to 10 days are also acceptable.", "9 days", 1),
        ("11 days (or 12 days, if both ends count)", "12 days", 1),
    ],
)
def test_each_answer_that_a_longmemeval_key_accepts_is_right(run, saved, scripted, key, answer, f1):
    scripted.draft = lambda asked: json.dumps({"answer": answer})
    suite = [instance("trip", "temporal-reasoning", "How long was it?", key, "I left a week ago.")]
    folder = run(suite=saved("talks.json", suite), arms=["bm25"])
    assert folder.estimate("bm25", "f1") == f1
    assert "keys split into several acceptable answers: 1" in folder.text("REPORT.md")


def test_longmemevals_unanswerable_questions_are_left_out_of_evidence_recall(saved, capfd):
    call_command("retrieval", saved("talks.json", longmemeval()), "--arm", "bm25", "--json")
    assert set(json.loads(capfd.readouterr().out)["arms"][0]["cases"]) == {"kettles", "film", "bike"}


def test_no_direction_is_claimed_for_a_reviewer_whose_interval_spans_zero(run, scripted):
    doubted = next(iter(EXPECTED))
    scripted.verdict = lambda state: ("review" if state["question"] == doubted else "proceed", 0.9)
    report = run(modes=["memory", "combined"], reviewer={"kind": "llm"}).text("REPORT.md")
    assert "regressed 1" in report
    assert "does not show whether the reviewer helps or harms" in report
    assert "worse" not in report


def test_locomos_adversarial_category_says_how_its_authors_differ(run, saved):
    report = run(suite=saved("talks.json", locomo()), arms=["bm25"]).text("REPORT.md")
    assert "choice of two" in report.partition("Token F1 by category")[2].partition("\n## ")[0]


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        *[(*pair.split(" for "), False) for pair in ("C# for C++", "B- for B+", "<5 for >5", "50% for $50")],
        *[(*pair.split(" for "), False) for pair in ("23 weeks for 2-3 weeks", "12 for 1/2", "Plan for Plan A")],
        ("O\u2019Brien", "O'Brien", True),
        ("a well-known ferry.", "A well-known ferry", True),
    ],
)
def test_exact_success_keeps_the_marks_that_tell_two_answers_apart(run, saved, scripted, answer, expected, right):
    suite = own_suite()
    suite["cases"][0]["expected"] = expected
    scripted.draft = lambda asked: json.dumps({"answer": answer})
    assert run(suite=saved("trips.json", suite), arms=["bm25"]).count("successes") == right
