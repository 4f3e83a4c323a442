"""What the pages say about a study is true."""

from html import unescape
from types import SimpleNamespace

import pytest

from tests.support.people import run_jobs
from tests.support.runs import REVISION, register
from tests.support.samples import private_document
from tests.support.studies import NARROWER_KEY, Pilot, cell_path, correct, grant_private, right_answer
from trials.core.formats.tables import Points
from trials.core.reports.tables import spread
from trials.models import Problem, Run


@pytest.fixture
def all_right(coordinator, private):
    """Twelve cells, each answered once and rightly."""
    pilot = Pilot(coordinator, arms=["decision_ledger"])
    for name in ("ann", "bo"):
        pilot.answer(pilot.seat(name))
    pilot.close()
    return pilot


def test_a_ruled_cell_in_which_nothing_failed_is_not_called_corrected(all_right):
    all_right.form(cell_path("fam0-cc-1"), {"verdict": "reader_error"})
    page = all_right.page("queue/").text
    assert "No answer failed" in page
    assert "Settled by a correction" not in page


def test_a_cell_that_a_correction_put_right_is_called_so(coordinator, private):
    pilot = Pilot(coordinator, arms=["decision_ledger"])
    for name in ("ann", "bo"):
        pilot.answer(pilot.seat(name), text=lambda session: right_answer(session).replace('"E02", ', ""))
    pilot.close()
    correct(pilot, "fam2-cc-1", NARROWER_KEY)
    run_jobs()
    assert "Settled by a correction" in pilot.page("queue/").text


def test_the_audits_trials_filter_counts_trials(all_right):
    assert "blind (12)" in all_right.page("audit/").text


def test_every_problem_report_can_be_read(pilot):
    session = pilot.next(pilot.seat("ann")).json()["id"]
    Problem.objects.bulk_create(Problem(session_id=session, text=f"report {number}.") for number in range(60))
    assert "See all 60 reports" in pilot.page().text
    assert "report 0." in pilot.page("problems/").text


def test_a_reader_who_has_answered_everything_shows_as_finished(pilot):
    reader = pilot.seat("ann")
    pilot.answer(reader)
    assert ">finished</td>" in pilot.page().text
    assert ": finished" in reader.browser.get("/trials/").text
    assert pilot.get("readers/").json()["results"][0]["finished"] is True


def test_a_failed_first_attempt_at_qualifying_is_stated(coordinator, private):
    pilot = Pilot(coordinator, qualification=True)
    reader = pilot.seat("ann")
    last = pilot.answer(reader, 3, lambda session: "no idea")[-1]
    assert "did not pass the first attempt" in reader.browser.get(f"/read/{last}/").text
    assert "did not pass the first attempt" in reader.browser.get("/take-part/pilot/").text
    assert "Failed the first attempt" in pilot.page("readers/R01/").text


def test_an_interval_is_shown_within_100_points():
    contrast = SimpleNamespace(estimate=0.5, interval=(-5.85, 6.85), reader_interval=(0.25, 1.2))
    assert list(map(str, spread(contrast, Points))) == ["+50.0", "\u2212100.0", "+100.0", "+25.0", "+100.0"]


def test_a_refused_correction_shows_the_solvers_values(all_right):
    page = correct(all_right, "fam0-cc-1", {"key0-option": "RIG_A"}).text
    assert "For option of D_ALDER, the key has RIG_A, and the solver gives RIG_B." in page


def test_a_refused_correction_names_the_matched_history(all_right):
    page = all_right.page(f"{cell_path('fam0-cc-1')}correct/")
    facts = page.context["editor"].facts.initial
    row = next(row for row, fact in enumerate(facts) if (fact["record"], fact["premise"]) == ("E05", "P_SHADOW"))
    as_its_match = {f"facts-{row}-value": "true", "key0-action": "RETAIN", "key0-option": "RIG_A"}
    as_its_match |= {"key0-decisive": "P_SHADOW", "key0-needs": "E01\nE03\nE02, E05"}
    assert "since that is the key of its matched history, fam0-cc-2," in unescape(
        correct(all_right, "fam0-cc-1", as_its_match).text
    )


def test_a_run_on_a_corpus_with_no_scorable_history_is_refused(coordinator, scripted):
    content = private_document(1)
    for history in content["histories"]:
        history["sealed"]["key"]["D_BIRCH"]["action"] = "REVISE"
    grant_private(coordinator, content)
    register(scripted)
    refused = coordinator.post("runs/", REVISION | {"worker": {"endpoint": "chat"}})
    assert "has no scorable history" in refused.json()["detail"]
    assert not Run.objects.exists()
