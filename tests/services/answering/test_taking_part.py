import json
from collections import Counter
from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction
from django.db.models import F
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.support.people import Person, run_jobs
from tests.support.samples import WORKED_ANSWER, WORKED_TRIAL
from tests.support.studies import Pilot, right_answer
from trials.models import AuditRow, Draft, Participant, Problem, SignInLink, Submission, TrialSession
from trials.services import people


def wrong(session_id):
    return "no idea"


def test_one_open_trial_and_a_final_answer(pilot):
    reader = pilot.seat("ann")
    session = pilot.next(reader).json()
    assert pilot.next(reader).json() == session
    answer = json.loads(right_answer(session["id"]))
    assert reader.submit(session["id"], "x" * 70_000).status_code == 413
    first = reader.submit(session["id"], answer)
    assert first.status_code == 201
    assert first.json()["score"] is None
    for same in (answer, json.dumps(answer, indent=4, sort_keys=True)):
        again = reader.submit(session["id"], same)
        assert again.status_code == 200
        assert again.json() == first.json()
    assert reader.submit(session["id"], "another").status_code == 409
    assert len(pilot.answer(reader)) == 5
    assert pilot.next(reader).status_code == 204


def test_scores_and_keys_wait_for_the_close(pilot):
    reader = pilot.seat("ann")
    (answered,) = pilot.answer(reader, 1)
    left_open = pilot.next(reader).json()["id"]
    assert reader.post(f"sessions/{answered}/reveal/").status_code == 409
    assert reader.get(f"sessions/{answered}/submissions/").json()["results"][0]["score"] is None
    assert pilot.get("results.jsonl").status_code == pilot.get("agreement/").status_code == 409
    pilot.close()
    assert reader.get(f"sessions/{answered}/submissions/").json()["results"][0]["score"]["primary"] == 1
    assert reader.post(f"sessions/{answered}/reveal/").json()["history"].startswith("fam")
    assert reader.get(f"sessions/{left_open}/").json()["state"] == "unanswered"
    assert "has closed" in reader.submit(left_open, "late").json()["detail"]
    assert pilot.next(reader).status_code == 409
    assert pilot.flow() == {"scored": 1, "unanswered": 23}


def test_immediate_feedback(coordinator, private):
    pilot = Pilot(coordinator, feedback="immediate")
    reader = pilot.seat("ann")
    session = pilot.next(reader).json()["id"]
    assert reader.submit(session, right_answer(session)).json()["score"]["primary"] == 1
    assert reader.post(f"sessions/{session}/reveal/").status_code == 200
    pilot.answer(reader)
    pilot.close()
    assert not any(row["exposed"] for row in pilot.results())


def test_seats_run_out_and_nobody_takes_two(pilot):
    pilot.seat("r0")
    assert pilot.post("readers/", {"username": "r0"}).status_code == 409
    assert pilot.post("readers/", {"username": "nobody"}).status_code == 400
    for number in range(1, 4):
        pilot.seat(f"r{number}")
    late = Person("late", "annotator")
    assert "No seat is free" in pilot.post("readers/", {"username": "late"}).json()["detail"]
    assert pilot.next(late).status_code == 404


def test_three_of_twelve_drop_out_and_replacements_restore_coverage(coordinator, private):
    pilot = Pilot(coordinator, readers=12, overlap=3)
    readers = [pilot.seat(f"r{number}") for number in range(12)]
    for reader in readers[3:]:
        pilot.answer(reader)
    assert "nothing to hand on" in pilot.post("invites/", {"replaces": "r5"}).json()["detail"]
    for number, dropout in enumerate(readers[:3]):
        (*_, last) = pilot.answer(dropout, 3)
        left_open = pilot.next(dropout).json()["id"]
        replacement = pilot.seat(f"new{number}", replaces=dropout.user.username)
        for late in (dropout.submit(left_open, right_answer(left_open)), pilot.next(dropout)):
            assert late.status_code == 409
            assert "given to another reader" in late.json()["detail"]
        assert dropout.submit(last, right_answer(last)).status_code == 200
        assert len(pilot.answer(replacement)) == 3
    assert pilot.post("readers/", {"username": "r0", "replaces": "new1"}).status_code == 409
    pilot.close()
    rows = pilot.results()
    assert list(Counter((row["history"], row["arm"]) for row in rows).values()) == [3] * 24
    assert set(Counter((row["reader"], row["pair"]) for row in rows).values()) == {1}


def test_withdrawal_erases_leaves_a_count_and_frees_the_cells(pilot):
    reader = pilot.seat("ann")
    pilot.answer(reader, 2)
    left_open = pilot.next(reader).json()["id"]
    reader.browser.post(
        f"/read/{left_open}/draft/", {"text": "typed", "version": {"page": 1}}, content_type="application/json"
    )
    assert reader.post(f"sessions/{left_open}/problems/", {"text": "A typo \x00"}).status_code == 204
    assert "A typo" in pilot.page().text
    assert [reader.post(pilot.route + "withdraw/").status_code for _ in range(2)] == [204, 204]
    assert [model.objects.count() for model in (Submission, Draft, Problem, AuditRow)] == [0, 0, 0, 0]
    assert "withdrawn" in reader.submit(left_open, "late").json()["detail"]
    assert "Answers erased: 2" in pilot.page("amendments/").text
    replacement = pilot.seat("bo")
    assert replacement.get(pilot.route + "me/").json()["total"] == 6
    pilot.answer(replacement, 1)
    pilot.close()
    assert pilot.flow() == {"scored": 1, "withdrawn": 1, "unanswered": 22}
    assert pilot.get("report/").json()["erased_answers"] == 2


def test_withdrawal_after_the_close_is_an_amendment_and_renews_the_figures(pilot):
    reader = pilot.seat("ann")
    pilot.answer(reader)
    pilot.close()
    reader.browser.post("/take-part/pilot/withdraw/", {"confirmed": "yes"})
    assert pilot.get("agreement/").status_code == 202
    run_jobs()
    assert pilot.results() == []
    assert pilot.flow() == {"withdrawn": 6, "unanswered": 18}
    assert [entry["kind"] for entry in pilot.get("amendments/").json()["results"]] == ["withdrawal"]


def test_consent_then_qualification_then_the_code(coordinator, private):
    pilot = Pilot(coordinator, consent="May we?", consent_version="2", qualification=True, completion_code="THANKS")
    reader = pilot.seat("ann")
    assert "consent" in pilot.next(reader).json()["detail"]
    assert reader.post(pilot.route + "consent/", {"version": "1"}).status_code == 409
    assert reader.post(pilot.route + "consent/", {"version": "2"}).json()["qualification_attempt"] == 1
    first = pilot.next(reader).json()
    assert first["purpose"] == "qualification"
    assert reader.submit(first["id"], right_answer(first["id"])).json()["score"]["primary"] == 1
    pilot.answer(reader, 2, wrong)
    assert reader.get(pilot.route + "me/").json()["qualification_attempt"] == 2
    pilot.answer(reader, 2)
    pilot.answer(reader, 1, wrong)
    place = reader.get(pilot.route + "me/").json()
    assert place["qualification_attempt"] is None
    assert place["answered"] == 0
    assert place["completion_code"] is None
    assert "THANKS" not in reader.browser.get("/take-part/pilot/").text
    assert len(pilot.answer(reader)) == 6
    assert reader.get(pilot.route + "me/").json()["completion_code"] == "THANKS"
    pilot.close()
    assert len(pilot.results()) == 6


def test_failing_both_attempts_frees_the_seat(coordinator, private):
    pilot = Pilot(coordinator, readers=1, qualification=True, completion_code="THANKS")
    reader = pilot.seat("ann")
    assert len(pilot.answer(reader, text=wrong)) == 6
    page = reader.browser.get("/take-part/pilot/").text
    assert "was not passed" in page
    assert "THANKS" not in page
    assert pilot.next(pilot.seat("bo")).status_code == 200


def test_an_invite_lasts_until_it_expires_or_is_reissued(pilot):
    link = pilot.post("invites/").json()["link"]
    first = Client()
    second = Client()
    assert first.post(link, follow=True).request["PATH_INFO"] == "/take-part/pilot/"
    second.post(link)
    trial = second.post("/take-part/pilot/next/").url
    ((_, new_link),) = pilot.form("readers/R01/", {"do": "reissue"}).context["invites"]
    assert second.get(trial).status_code == 302
    assert second.post(link).status_code == 404
    first.post(new_link)
    assert first.post("/take-part/pilot/next/").url == trial
    assert SignInLink.objects.get().expires_at - timezone.now() > timedelta(days=29)
    SignInLink.objects.update(expires_at=timezone.now())
    assert Client().post(new_link).status_code == 404


def test_an_invite_never_opens_an_account_that_is_more_than_a_readers(pilot, administrator, private):
    pilot.seat(administrator)
    assert pilot.form("readers/R01/", {"do": "reissue"}).status_code == 409
    invite = pilot.post("invites/").json()
    rival = Person("rival", "coordinator")
    private.coordinators.add(rival.user)
    assert Pilot(rival, slug="other").post("readers/", {"username": invite["username"]}).status_code == 409
    promoted = Participant.objects.get(pseudonym="R02").user
    people.change_access(actor=administrator.user, user=promoted, roles=["author"], active=True)
    assert Client().post(invite["link"]).status_code == 404
    assert pilot.form("readers/R02/", {"do": "reissue"}).status_code == 409


@pytest.fixture
def stopped_clock(monkeypatch):
    """So that the time which the requests themselves take is not counted."""
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)


def test_time_on_task_counts_once_and_leaves_out_absence(pilot, stopped_clock):
    reader = pilot.seat("ann")
    session = pilot.next(reader).json()["id"]

    def after(seconds, present):
        TrialSession.objects.update(clock_from=F("clock_from") - timedelta(seconds=seconds))
        reader.browser.get(f"/read/{session}/")
        reader.browser.post(f"/read/{session}/presence/", {"present": present})
        return TrialSession.objects.get().seconds

    assert [after(10, "true"), after(0, "true"), after(15, "true"), after(5, "false")] == [10, 10, 25, 30]
    assert after(3600, "true") == 30  # It was paused.
    assert after(3600, "true") == 37.5  # The tab died, and half a report's interval is allowed for it.
    reader.submit(session, "")
    assert after(100, "true") == 37.5


def test_a_script_that_reports_nothing_is_timed_from_first_serving(pilot, stopped_clock):
    reader = pilot.seat("ann")
    session = pilot.next(reader).json()["id"]
    TrialSession.objects.update(clock_from=F("clock_from") - timedelta(seconds=200))
    pilot.next(reader)
    reader.submit(session, "")
    assert TrialSession.objects.get().seconds == 200


@pytest.mark.parametrize(("text", "doubt"), [('{"decisions": [', "line 1, column 16"), (None, "names no option")])
def test_the_page_points_out_a_slip_before_the_final_submission(pilot, text, doubt):
    reader = pilot.seat("ann")
    url = reader.browser.post("/take-part/pilot/next/").url
    text = text or reader.browser.get(url).context["answer"].text.replace('"action": null', '"action": "RETAIN"')
    page = reader.browser.post(f"{url}score/", {"answer": text})
    assert doubt in page.text
    assert page.context["answer"].text == text
    assert Submission.objects.count() == 0
    assert "Trial 2 of 6" in reader.browser.post(f"{url}score/", {"answer": text, "confirmed": "yes"}, follow=True).text


@pytest.mark.parametrize("breach", ["two open trials", "two results for a slot", "two final submissions"])
def test_the_database_refuses(pilot, breach):
    reader = pilot.seat("ann")
    (answered,) = pilot.answer(reader, 1)
    open_id = pilot.next(reader).json()["id"]
    twin = (
        Submission.objects.get()
        if "final" in breach
        else TrialSession.objects.get(pk=open_id if "open" in breach else answered)
    )
    if "open" in breach:
        twin.slot = twin.seat.slots.order_by("position").last()
    twin.pk = None
    with pytest.raises(IntegrityError), transaction.atomic():
        twin.save(force_insert=True)


@pytest.mark.parametrize(("answered", "total", "code"), [(4, 4, "THANKS"), (3, 6, None)])
def test_a_withdrawal_gives_no_more_work_to_a_replacement_who_is_done(coordinator, private, answered, total, code):
    pilot = Pilot(coordinator, readers=1, completion_code="THANKS")
    first = pilot.seat("ann")
    pilot.answer(first, 2)
    second = pilot.seat("bo", replaces="ann")
    pilot.answer(second, answered)
    first.post(pilot.route + "withdraw/")
    place = second.get(pilot.route + "me/").json()
    assert place["total"] == total
    assert place["completion_code"] == code
    assert f"{answered}/{total}</span>" in pilot.page().text
    assert len(pilot.answer(pilot.seat("cy") if code else second)) == 6 - answered
    assert pilot.next(second).status_code == 204
    pilot.close()
    assert pilot.flow() == {"scored": 6}
    assert "THANKS" in second.browser.get("/take-part/pilot/").text


def test_invites_beyond_the_free_seats_or_from_a_reloaded_page_seat_nobody(pilot):
    assert "number of free seats is 4" in pilot.form("invite/", {"count": 5, "readers_so_far": 0}).text
    sent_twice = [pilot.form("invite/", {"count": 2, "readers_so_far": 0}).status_code for _ in range(2)]
    assert sent_twice == [200, 409]
    assert Participant.objects.count() == 2


def test_a_stale_tab_is_told_that_the_answer_is_final(pilot):
    reader = pilot.seat("ann")
    (session,) = pilot.answer(reader, 1, text=lambda _: "one\r\ntwo")

    def save(text):
        return reader.browser.post(
            f"/read/{session}/draft/", {"text": text, "version": {"page": 1}}, "application/json"
        )

    assert "its final answer" in save("second thoughts").text
    assert save("one\ntwo").status_code == 200


def test_the_qualification_keys_cannot_be_had_from_practice(coordinator, private):
    pilot = Pilot(coordinator, qualification=True)
    reader = pilot.seat("ann")
    assert reader.post("sessions/", WORKED_TRIAL).status_code == 409
    pilot.answer(reader, 3)
    assert reader.post("sessions/", WORKED_TRIAL).status_code == 201


def test_a_trial_takes_ten_queries_and_two_transactions(pilot):
    reader = pilot.seat("ann")
    pilot.answer(reader, 1)
    with CaptureQueriesContext(connection) as queries:
        assert len(pilot.answer(reader, 1, lambda _: WORKED_ANSWER)) == 1
    assert Counter("SAVEPOINT" in query["sql"] for query in queries) == {False: 10, True: 4}
