import json

import pytest

from trials.core.runs.trace import Trace
from trials.core.tasks.recall.conversations.scoring import METRICS, Key, grade

pytestmark = pytest.mark.slow  # The stemmer takes seconds to load.


def graded(answer, expected, scoring="whole", disposition="answered", evidence=(), origins=None):
    trace = Trace(disposition=disposition, origins=origins)
    return grade(Key("c", expected, scoring, evidence, None), trace, json.dumps({"answer": answer}))


@pytest.mark.parametrize(
    ("answer", "expected", "f1"),
    [
        ("The Ferret.", "a ferret", 1),
        ("rowed and fenced", "rowing, fencing", 1),
        ("1,000", "1000", 1),
        ("red red kite", "red kite hill farm", 2 * 2 / 7),
        ("in March 2031", "4 March 2031", 2 / 3),
        ("dying", "die", 1),  # Only NLTK's form of Porter's stemmer joins these two.
        (3.0, "3", 1),
        ("A", "a", 1),
        ("the", "A", 0),
        ("", "teal", 0),
        (None, "teal", 0),
        (["teal"], "teal", 0),
        (None, None, 1),
        ("null", None, 0),
    ],
)
def test_token_f1(answer, expected, f1):
    assert graded(answer, expected).score["f1"] == pytest.approx(f1)


@pytest.mark.parametrize(
    ("answer", "f1"),
    [("fencing, rowing", 1), ("rowing", 1 / 2), ("rowing, chess, fencing", 1), ("rowing fencing", 2 / 3)],
)
def test_each_expected_part_takes_its_best_f1(answer, f1):
    assert graded(answer, "rowing, fencing", "parts").score["f1"] == pytest.approx(f1)


@pytest.mark.parametrize(
    ("answer", "scoring", "is_exact"),
    [
        ("Rowing and fencing.", "whole", True),
        ("rowed, fenced", "whole", False),
        ("fencing, rowing", "whole", False),
        ("fencing, rowing", "parts", True),
        ("rowing, chess, fencing", "parts", False),
    ],
)
def test_exact_success(answer, scoring, is_exact):
    assert graded(answer, "rowing, fencing", scoring).success is is_exact


def test_a_rubric_has_no_f1():
    assert graded("A farce", "They want a comedy.", "none").score["f1"] is None


def test_a_withheld_answer_scores_nothing():
    assert graded("teal", "teal", disposition="review").score["f1"] == 0


@pytest.mark.parametrize(
    ("answer", "expected", "disposition", "metrics"),
    [
        (None, None, "answered", {"abstention": 1}),
        ("teal", None, "answered", {"abstention": 0}),
        ("teal", None, "clarify", {"abstention": 1}),
        (None, None, "error", {"abstention": 0}),
        (False, None, "answered", {"abstention": 0}),
        (None, "teal", "answered", {"needless_abstention": 1}),
        ("red", "teal", "answered", {"needless_abstention": 0}),
    ],
)
def test_the_two_abstentions_are_kept_apart(answer, expected, disposition, metrics):
    assert graded(answer, expected, disposition=disposition).metrics == metrics


@pytest.mark.parametrize(
    ("evidence", "origins", "recall"),
    [((1, 5, 9), [0, 1, 9], 2 / 3), ((1,), [], 0), ((), [1], None), ((1,), None, None)],
)
def test_evidence_recall(evidence, origins, recall):
    assert graded("teal", "teal", evidence=evidence, origins=origins).score["evidence_recall"] == recall


@pytest.mark.parametrize(("origins", "cause"), [([0], "retrieval"), ([0, 1], "reader"), (None, "wrong")])
def test_a_wrong_answer_is_put_down_to_the_memory_only_if_evidence_was_missing(origins, cause):
    trace = Trace(disposition="answered", origins=origins)
    graded = grade(Key("c", "a ferret", "whole", (0, 1), None), trace, json.dumps({"answer": "a stoat"}))
    assert METRICS.causes.of(graded, trace.absence) == [cause]
