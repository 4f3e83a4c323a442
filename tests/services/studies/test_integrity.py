"""The signs that a reader had help from a program, and excluding such a reader."""

import csv
import io
import json

import pytest
from django.core.management import call_command

from tests.support.people import body_of, run_jobs
from tests.support.recruits import RECRUITMENT, Visitor
from tests.support.studies import Pilot, right_answer
from trials.core.studies.protocol import study_protocol
from trials.core.studies.recruitment import Counts, Watched, flags_of
from trials.models import IntegrityCounts, Submission

GATE = {"name": "high", "metric": "primary", "arm": "decision_ledger", "above": 0.5}


def watched(seconds=60, outside_page=False, **counts):
    return Watched(Counts(**counts), outside_page, seconds)


@pytest.mark.parametrize(
    ("trials", "flags"),
    [
        ([watched(copied_chars=199, pasted_chars=99, seconds_away=600)], {}),
        ([watched(copied_chars=200, seconds_away=4)], {"copied": 1}),
        ([watched(copied_chars=200, seconds_away=5)], {"copied": 1, "away": 1}),
        ([watched(pasted_chars=100)] * 2, {"pasted": 2}),
        ([watched(scripted_events=1)], {"scripted": 1}),
        ([watched(outside_page=True)], {"api": 1}),
        ([watched(3)] * 2, {}),
        ([watched(3)] * 3 + [watched(15)] * 3, {}),
        ([watched(14)] * 3 + [watched(6000), watched(6000), watched(None)], {"fast": 3}),
    ],
)
def test_flags(trials, flags):
    assert flags_of(trials) == flags


def test_the_key_may_stand_in_the_recruitment_table():
    document = {"slug": "s", "corpus": "c", "arms": ["bm25"], "recruitment": {"id_parameter": "id", "integrity": True}}
    assert study_protocol(document).integrity


@pytest.fixture
def counting(coordinator, private):
    return Pilot(coordinator, arms=["decision_ledger"], recruitment=RECRUITMENT, integrity=True)


@pytest.fixture
def visitor(counting):
    return Visitor(counting, "first").consented()


def flags(pilot):
    return pilot.get("readers/").json()["results"][0]["flags"]


def test_counting_needs_consent_even_with_no_consent_text(counting):
    visitor = Visitor(counting, "first").joined()
    assert "characters you copy" in visitor.page()
    assert visitor.next() is None


def test_a_study_without_integrity_stores_no_count(coordinator, private):
    pilot = Pilot(coordinator, recruitment=RECRUITMENT)
    visitor = Visitor(pilot, "first").joined()
    visitor.browser.post(f"/read/{visitor.next()}/presence/", {"present": "true", "counts": '{"copied_chars": 900}'})
    visitor.answer(1, counts='{"copied_chars": 900}')
    assert not IntegrityCounts.objects.exists()


def test_an_answer_through_the_api_is_marked(counting, visitor):
    route = f"/api/v1/sessions/{visitor.next()}/submissions/"
    assert visitor.browser.post(route, {"answer": "{}"}, content_type="application/json").status_code == 201
    assert flags(counting) == {"api": 1}


@pytest.mark.parametrize("counts", ["", "[", '{"pasted_chars": -1}', '{"pasted_chars": 1e30}', "[" * 5000])
def test_counts_that_cannot_be_read_cost_no_answer(counting, visitor, counts):
    visitor.answer(1, counts=counts)
    assert Submission.objects.count() == 1
    assert flags(counting) == {"api": 1}


def test_a_later_report_cannot_lower_a_count(counting, visitor):
    session = visitor.next()
    visitor.browser.post(f"/read/{session}/presence/", {"present": "true", "counts": '{"copied_chars": 900}'})
    visitor.answer(1, counts='{"pasted_chars": 7}')
    (row,) = csv.DictReader(io.StringIO(body_of(counting.get("integrity.csv")).removeprefix("\ufeff")))
    assert row["session"] == session
    assert row["copied_chars"] == "900"
    assert row["pasted_chars"] == "7"


def test_a_withdrawal_erases_the_counts(visitor):
    visitor.answer(1, counts='{"copied_chars": 900}')
    visitor.leave()
    assert not IntegrityCounts.objects.exists()


def test_a_flag_excludes_nobody(counting, visitor):
    visitor.answer(counts='{"pasted_chars": 900}')
    counting.close()
    assert counting.flow() == {"scored": 6, "unanswered": 6}


@pytest.fixture
def one_excluded(coordinator, private):
    """Five readers are always right. The sixth never gives a well-formed answer, and is excluded."""
    pilot = Pilot(coordinator, arms=["decision_ledger"], overlap=3, gates=[GATE])
    for number in range(6):
        pilot.answer(pilot.seat(f"r{number}"), text=right_answer if number else lambda _: "pasted")
    assert pilot.form("readers/R01/exclude/", {"reason": "Pasted every answer."}).status_code == 200
    pilot.close()
    return pilot


def test_the_report_gives_each_verdict_with_and_without_an_excluded_reader(one_excluded):
    (gate,) = one_excluded.get("report/").json()["gates"]
    assert gate["estimate"] == 1
    assert gate["with_every_reader"]["estimate"] == pytest.approx(30 / 36)
    assert "With the excluded readers put back" in gate["sentence"]


def test_putting_readers_back_leaves_an_excluded_history_out(one_excluded):
    one_excluded.post("amendments/", {"kind": "exclusion", "history": "fam0-cc-1", "text": "Broken."})
    run_jobs()
    (gate,) = one_excluded.get("report/").json()["gates"]
    assert gate["with_every_reader"]["trials"] == 33
    assert gate["as_locked"]["trials"] == 36


def test_an_excluded_readers_trials_are_counted_apart_everywhere(one_excluded):
    assert one_excluded.flow() == {"scored": 30, "excluded": 6, "unanswered": 6}
    assert {row["reader"] for row in one_excluded.results() if row["excluded"]} == {"R01"}
    assert one_excluded.page("audit/").context["page"].paginator.count == 60
    assert {row.reader for row in one_excluded.page("audit/?trials=excluded").context["page"]} == {"R01"}


def test_the_exclusion_is_logged_and_its_bundle_verifies(one_excluded, tmp_path):
    assert "amendment: exclusion" in one_excluded.page("amendments/").text
    (tmp_path / "bundle.zip").write_bytes(b"".join(one_excluded.get("bundle.zip").streaming_content))
    call_command("verify", tmp_path / "bundle.zip")


def test_an_excluded_readers_disagreement_leaves_the_queue(coordinator, private):
    def uncited(session):
        answer = json.loads(right_answer(session))
        answer["decisions"][0]["evidence_ids"] = []
        return json.dumps(answer)

    pilot = Pilot(coordinator, arms=["decision_ledger"])
    pilot.answer(pilot.seat("ann"), text=uncited)
    pilot.close()
    assert pilot.page("queue/").context["page"].paginator.count == 6
    pilot.post("amendments/", {"kind": "exclusion", "reader": "R01", "text": "A script."})
    run_jobs()
    assert pilot.page("queue/").context["page"].paginator.count == 0


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"kind": "exclusion", "reader": "R01"}, 409),
        ({"kind": "exclusion", "reader": "R99"}, 400),
        ({"kind": "exclusion", "reader": "R02", "history": "fam0-cc-1"}, 400),
        ({"kind": "note", "reader": "R02"}, 400),
    ],
)
def test_an_exclusion_that_makes_no_sense_is_refused(pilot, body, status):
    pilot.seat("ann")
    pilot.seat("bob")
    pilot.post("amendments/", {"kind": "exclusion", "reader": "R01", "text": "Why."})
    assert pilot.post("amendments/", body | {"text": "Why."}).status_code == status
