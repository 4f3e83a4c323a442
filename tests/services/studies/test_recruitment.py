"""One link seats everyone who comes from a crowd platform."""

import logging

import pytest
from django.test import Client

from benchsite.logs import Redacting
from tests.support.people import body_of
from tests.support.recruits import AN_ID, RECRUITMENT, TWO_SEATS, Visitor, payments
from tests.support.studies import PROTOCOL, Pilot
from trials.models import Event, Participant, TrialSession, User
from trials.services import people
from trials.services.corpora import managing


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"feedback": "immediate"}, "cannot be immediate"),
        ({"recruitment": {}}, "id_parameter"),
        ({"recruitment": {"id_parameter": "{{%PROLIFIC_PID%}}"}}, "must be a name"),
        ({"recruitment": {"id_parameter": "id", "visit_parameter": "id"}}, "must differ"),
        ({"recruitment": {"id_parameter": "id", "completed_url": "javascript:alert(1)"}}, "starts with https://"),
        ({"recruitment": {"id_parameter": "id", "no_consent_url": "https://[oops"}}, "starts with https://"),
        ({"recruitment": {"id_parameter": "id", "idle_minutes": 0}}, "idle_minutes"),
    ],
)
def test_a_protocol_that_cannot_recruit_is_refused_with_the_cause(coordinator, private, change, cause):
    reply = coordinator.post("studies/", PROTOCOL | TWO_SEATS | change)
    assert reply.status_code == 400
    assert cause in reply.text


def test_a_draft_has_no_link(coordinator, private):
    assert coordinator.post("studies/", PROTOCOL | TWO_SEATS).json()["join_url"] is None


def test_prolifics_address_has_its_placeholders(paid):
    summary = paid.get("").json()
    query = "?PROLIFIC_PID={{%PROLIFIC_PID%}}&SESSION_ID={{%SESSION_ID%}}"
    assert summary["address_to_paste"] == summary["join_url"] + query


def test_opening_the_link_changes_nothing(paid):
    before = User.objects.count(), Event.objects.count()
    assert Client().get(Visitor(paid, "first").address).status_code == 200
    assert (User.objects.count(), Event.objects.count()) == before


@pytest.mark.parametrize(
    ("platform_id", "visit", "cause"),
    [
        ("", "v", "does not say who you are"),
        ("{{%PROLIFIC_PID%}}", "v", "still has a blank"),
        ("abc", "{{%SESSION_ID%}}", "still has a blank"),
        ("=cmd", "v", "not in a form"),
        ("a,1000", "v", "not in a form"),
        ("a" * 129, "v", "not in a form"),
    ],
)
def test_an_address_with_no_usable_id_gets_a_plain_page_and_no_seat(paid, platform_id, visit, cause):
    visitor = Visitor(paid, platform_id, visit)
    for reply in (visitor.browser.get(visitor.address), visitor.browser.post(visitor.address)):
        assert reply.status_code == 400
        assert cause in reply.text
    assert not Participant.objects.exists()


def test_the_same_id_and_visit_come_back_to_their_trial_in_another_browser(paid):
    opened = Visitor(paid, "first").joined().next()
    assert Visitor(paid, "first").joined().next() == opened


def test_the_same_browser_comes_back_under_a_new_visit_even_after_signing_out(paid):
    visitor = Visitor(paid, "first").joined()
    opened = visitor.next()
    visitor.browser.post("/sign-out/")
    visitor.address = Visitor(paid, "first", "another").address
    assert visitor.joined().next() == opened


@pytest.mark.parametrize(("own_visit", "their_visit"), [("one", "other"), ("one", ""), ("", "")])
def test_an_id_alone_opens_nobodys_seat(paid, own_visit, their_visit):
    Visitor(paid, "first", own_visit).joined()
    stranger = Visitor(paid, "first", their_visit)
    assert "already has a place" in stranger.join().text
    assert stranger.browser.get(stranger.place).url.startswith("/sign-in/")
    assert Participant.objects.count() == 1


def test_someone_who_will_be_refused_is_not_first_welcomed_back(paid):
    Visitor(paid, "first", "one").joined()
    stranger = Visitor(paid, "first", "other")
    assert "use the browser in which you started" in stranger.browser.get(stranger.address).text


def test_a_full_study_asks_for_the_submission_back(paid, full):
    late = Visitor(paid, "late")
    for reply in (late.browser.get(late.address), late.browser.post(late.address)):
        assert reply.status_code == 409
        assert "return your submission" in reply.text


def test_a_paused_link_lets_only_its_own_people_in(paid):
    Visitor(paid, "first").joined()
    assert paid.post("join-link/", {"action": "pause"}).json()["join_paused"] is True
    assert "not taking new people" in Visitor(paid, "second").join().text
    Visitor(paid, "first").joined()
    paid.post("join-link/", {"action": "resume"})
    Visitor(paid, "second").joined()


def test_a_replaced_link_is_dead_and_the_new_one_knows_its_people(paid):
    first = Visitor(paid, "first").joined()
    paid.post("join-link/", {"action": "replace"})
    assert first.join().status_code == 404
    assert Visitor(paid, "first").joined().next() == first.next()


def test_a_closed_study_seats_nobody(paid):
    paid.close()
    assert "has closed" in Visitor(paid, "late").join().text


def test_the_link_stops_with_the_grant_and_names_no_corpus(paid, private, author):
    managing.grant(actor=author.user, corpus=private, coordinators=[])
    reply = Visitor(paid, "late").join()
    assert "not taking new people" in reply.text
    assert "private" not in reply.text
    assert "no longer granted" in paid.page().text


def test_the_link_stops_when_its_coordinator_is_deactivated(paid, administrator):
    late = Visitor(paid, "late")
    people.change_access(actor=administrator.user, user=paid.coordinator.user, roles=["coordinator"], active=False)
    assert late.join().status_code == 409


def test_the_next_arrival_inherits_the_trials_of_whoever_has_been_idle_longest(paid, full):
    first, second = full
    second.answer(2)
    left_open = second.next()
    first.stay_away(61)
    second.stay_away(62)
    assert len(Visitor(paid, "third").joined().answer()) == 4
    assert second.browser.post(f"/read/{left_open}/score/", {"answer": "late"}).status_code == 409
    assert "given to another reader" in second.page()
    assert len(first.answer()) == 6


def test_a_reader_who_is_not_yet_idle_keeps_their_seat(paid, full):
    full[0].stay_away(59)
    assert Visitor(paid, "third").join().status_code == 409


def test_an_idle_reader_who_comes_back_first_goes_on(paid, full):
    full[0].stay_away(600)
    full[0].answer(1)
    assert Visitor(paid, "third").join().status_code == 409


def test_a_free_seat_is_taken_before_an_idle_one(paid):
    first = Visitor(paid, "first").joined()
    first.stay_away(600)
    Visitor(paid, "second").joined()
    assert first.next()


def test_someone_who_has_finished_is_never_replaced(paid, full):
    full[0].answer()
    full[0].stay_away(600)
    assert Visitor(paid, "third").join().status_code == 409


def test_an_invited_reader_is_never_replaced_for_being_idle(paid):
    paid.seat("ann")
    Visitor(paid, "first").joined()
    assert Visitor(paid, "second").join().status_code == 409


def test_a_replaced_id_gets_no_second_seat(paid, full):
    full[0].stay_away(61)
    Visitor(paid, "third").joined().leave()
    assert full[0].joined().next() is None


def test_pausing_gives_notice_of_the_idle_limit(paid):
    visitor = Visitor(paid, "first").joined()
    reply = visitor.browser.post(f"/read/{visitor.next()}/presence/", {"pause": "saved"}, follow=True)
    assert "Come back within 60 minutes" in reply.text


def test_the_way_back_is_shown_only_at_the_end(paid):
    visitor = Visitor(paid, "first").joined()
    visitor.answer(5)
    assert "platform.example" not in visitor.page()
    visitor.answer()
    own = visitor.browser.get("/api/v1/studies/pilot/me/").json()
    assert own["return_url"] == RECRUITMENT["completed_url"]
    assert own["completion_code"] == "DONE"


def test_withdrawing_half_way_gives_no_code(paid):
    visitor = Visitor(paid, "first").joined()
    visitor.answer(1)
    visitor.leave()
    assert "platform.example" not in visitor.page()
    assert "return your submission" in visitor.page()


def test_a_recruit_gets_no_score_or_key_even_after_the_close(paid):
    visitor = Visitor(paid, "first").joined()
    (session,) = visitor.answer(1)
    paid.close()
    assert "data-outcome" not in visitor.browser.get(f"/read/{session}/").text
    assert visitor.browser.post(f"/read/{session}/reveal/").status_code == 409
    assert visitor.browser.get(f"/api/v1/sessions/{session}/submissions/").json()["results"][0]["score"] is None


def test_an_invited_reader_of_the_same_study_gets_the_key_after_the_close(paid):
    reader = paid.seat("ann")
    (session,) = paid.answer(reader, 1)
    paid.close()
    assert reader.post(f"sessions/{session}/reveal/").status_code == 200


def test_a_recruits_account_cannot_be_seated_elsewhere(paid, coordinator):
    Visitor(paid, "first").joined()
    username = paid.get("readers/").json()["results"][0]["username"]
    assert Pilot(coordinator, slug="other").post("readers/", {"username": username}).status_code == 400


def test_joining_a_second_study_opens_nothing_of_the_first(paid, coordinator):
    first = Visitor(paid, "same").joined()
    (session,) = first.answer(1)
    later = Visitor(Pilot(coordinator, slug="later", **TWO_SEATS), "same").joined()
    assert later.browser.get(first.place).status_code == 404
    assert later.browser.get(f"/read/{session}/").status_code == 404


def test_exposures_follow_an_id_into_a_study_that_it_had_already_joined(paid, coordinator):
    other = Pilot(coordinator, slug="other", **TWO_SEATS)
    same, stranger = (Visitor(other, name).joined() for name in ("same", "stranger"))
    seen = Visitor(paid, "same").joined().next()
    same.answer()
    stranger.answer()
    other.close()
    exposed = [(row["reader"], row["pair"]) for row in other.results() if row["exposed"]]
    assert exposed == [("R01", TrialSession.objects.get(pk=seen).history.pair)]


def test_a_readers_own_trial_does_not_come_back_as_an_exposure(paid, coordinator):
    here = Visitor(paid, "same").joined()
    opened = here.next()
    there = Visitor(Pilot(coordinator, slug="other", seed=8, **TWO_SEATS), "same").joined()
    (elsewhere,) = there.answer(1)
    assert len({session.history.pair for session in TrialSession.objects.filter(pk__in=[opened, elsewhere])}) == 2
    here.answer(1)
    assert not TrialSession.objects.get(pk=opened).submissions.get().exposed


def test_a_withdrawal_keeps_what_is_needed_to_pay(paid):
    visitor = Visitor(paid, "first").joined()
    visitor.answer(3)
    TrialSession.objects.exclude(scored_at=None).update(seconds=150)
    visitor.leave()
    paid.close()
    assert paid.results() == []
    assert payments(paid, "?bonus_per_trial=0.25")["R01"] == {
        "platform_id": "first",
        "reader": "R01",
        "status": "withdrawn",
        "trials_answered": "3",
        "active_minutes": "7.5",
        "bonus": "0.75",
    }


def test_bonus_lines_are_rounded_to_the_cent_and_leave_out_those_who_are_owed_nothing(paid):
    Visitor(paid, AN_ID).joined().answer(3)
    Visitor(paid, AN_ID[::-1]).joined()
    assert body_of(paid.get("bonuses.csv?bonus_per_trial=0.125")) == f"{AN_ID},0.38\n"


@pytest.mark.parametrize("amount", ["", "-1", "0,25", "NaN", "1e9"])
def test_a_bonus_that_is_no_amount_is_refused(paid, amount):
    assert paid.get(f"bonuses.csv?bonus_per_trial={amount}").status_code == 400


@pytest.mark.parametrize("written", ["CCCC2222DDDD", "cccc2222dddd"])
def test_an_amendment_cannot_publish_a_platforms_id(paid, written):
    Visitor(paid, "CCCC2222DDDD").joined()
    reply = paid.post("amendments/", {"kind": "exclusion", "reader": "R01", "text": f"{written} pasted."})
    assert reply.status_code == 400


def test_the_servers_log_blanks_a_join_link_with_its_query():
    line = Redacting().format(logging.makeLogRecord({"msg": "Failed: /join/abc/?PROLIFIC_PID=5f1&SESSION_ID=9 again"}))
    assert line == "Failed: /join/… again"


@pytest.mark.parametrize(("address", "warns"), [("http://127.0.0.1:8000", True), ("https://bench.example.org", False)])
def test_an_address_that_nobody_else_can_reach_is_a_warning(paid, coordinator, settings, address, warns):
    settings.REVBENCH_URL = address
    assert ("only on the computer that runs it" in coordinator.browser.get("/studies/pilot/").text) == warns
