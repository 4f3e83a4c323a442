"""The two sentences that open a report."""

import pytest

from tests.support.sheets import sheet
from trials.core.reports.estimator import Estimator, results_of
from trials.core.reports.findings import findings, title_of_report

RIGHT = [[1, 1]] * 10
WRONG = [[0, 0]] * 10
MOSTLY = [[1, 1]] * 9 + [[0, 0]]


def found(**arms):
    return results_of(sheet({("m", arm, 512): families for arm, families in arms.items()}))


def test_an_arm_comes_first_only_if_it_beats_every_other():
    assert "mine came first, with 100.0% (95% interval" in findings(found(bm25=WRONG, mine=RIGHT))[0]


def test_a_lead_that_may_be_chance_is_not_called_a_win():
    sentence = findings(found(bm25=MOSTLY, mine=RIGHT))[0]
    assert sentence.endswith("against 90.0% for bm25, but the data do not show that it is the best.")


def test_arms_with_one_score_are_level():
    assert findings(found(bm25=WRONG, mine=WRONG))[0] == "On fully right answers, bm25 and mine were level, at 0.0%."


def test_an_experiment_counts_the_runs_that_an_arm_leads():
    outcomes = {
        ("m", "mine", 512): RIGHT,
        ("m", "bm25", 512): WRONG,
        ("m", "mine", 900): RIGHT,
        ("m", "bm25", 900): MOSTLY,
    }
    sentence = findings(results_of(sheet(outcomes)))[0]
    assert "mine scored highest in 2 of the 2 runs, and the data show it to be the best in 1;" in sentence


def test_the_title_says_what_was_compared():
    assert title_of_report(found(bm25=WRONG, mine=RIGHT)) == "bm25 against mine on the corpus simulated, read by m"


@pytest.mark.parametrize(("people", "ranks"), [(False, (1, 1)), (True, (1, 2))])
def test_among_people_a_lead_must_also_hold_over_readers(people, ranks):
    table = sheet({("m", "mine", 512): [[1] * 10] * 10, ("m", "bm25", 512): [[0] * 9 + [1]] * 10})
    for row in table.rows:
        row.reader = "second" if row.sample.endswith("-9") else "first"
    (rows,) = table.by_model_and_cap().values()
    assert Estimator(table, rows, people=people).ranks()["mine"]["primary"] == ranks


def test_a_finding_on_the_second_metric_says_that_the_first_showed_nothing():
    table = sheet({("m", "mine", 512): RIGHT, ("m", "bm25", 512): WRONG})
    for row in table.rows:
        row.scores["primary"] = 0
    opening = "There was no difference on fully right answers, and on pairs with right actions, mine came first"
    assert findings(results_of(table))[0].startswith(opening)
