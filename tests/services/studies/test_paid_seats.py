"""Seats, endings and payments in a paid study, whose platform refills each returned place at once."""

import heapq
import random
from datetime import timedelta
from itertools import count

import pytest
from django.test import Client
from django.utils import timezone

from tests.support.bundles import bundle_faults
from tests.support.people import body_of
from tests.support.recruits import AN_ID, RECRUITMENT, TWO_SEATS, Visitor, payments
from tests.support.studies import PROTOCOL, Pilot
from trials.models import Participant


@pytest.mark.parametrize(("minutes", "status"), [(4.9, 409), (5, 302)])
def test_a_seat_with_no_answer_goes_to_the_next_arrival_five_minutes_after_its_page_closed(paid, full, minutes, status):
    full[0].next()
    full[0].close_page(minutes)
    assert Visitor(paid, "third").join().status_code == status


def test_a_page_that_is_still_open_keeps_its_seat_but_only_until_its_reader_is_idle(paid, full):
    full[0].close_page(30)
    full[0].browser.post(f"{full[0].place}still-open/")
    assert Visitor(paid, "third").join().status_code == 409
    full[0].stay_away(30)
    assert Visitor(paid, "third").join().status_code == 302


def test_a_reader_who_has_answered_keeps_their_seat_with_the_page_closed(paid, full):
    full[0].answer(1)
    full[0].close_page(59)
    assert Visitor(paid, "third").join().status_code == 409


def test_an_abandoned_seat_goes_before_that_of_an_idle_reader_who_has_begun(paid, full):
    full[0].answer(1)
    full[0].close_page(90)
    full[1].close_page(6)
    assert len(Visitor(paid, "third").joined().answer()) == 6


def test_the_studys_page_counts_each_person_who_was_turned_away_once(paid, full):
    for name in ("third", "third", "fourth"):
        Visitor(paid, name).join()
    assert 'data-total="turned-away">2<' in paid.page().text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_every_seat_is_filled_when_a_third_return_their_place_at_once(coordinator, private, monkeypatch, seed):
    """Simulated people on a simulated clock. The platform has a place for each seat, and refills one in a minute."""
    seats = 12
    paid = Pilot(coordinator, **TWO_SEATS, readers=seats, overlap=6)
    dice = random.Random(seed)
    start, now = timezone.now(), 0.0
    monkeypatch.setattr(timezone, "now", lambda: start + timedelta(minutes=now))
    numbers = count()
    events = [(dice.uniform(0, 2), next(numbers), "arrives", None) for _ in range(seats)]
    heapq.heapify(events)
    returns = [True, False, False] * 100
    abandoned_at = {}

    def later(minutes, what, who=None):
        heapq.heappush(events, (now + minutes, next(numbers), what, who))

    while events:
        now, number, what, person = heapq.heappop(events)
        if what == "arrives":
            person = Visitor(paid, f"person{number}")
            if person.join().status_code == 409:
                held = Participant.objects.filter(status="seated").values_list("recruit__platform_id", flat=True)
                assert all(now - abandoned_at.get(name, now) < 5 for name in held)
                later(dice.uniform(0.2, 1), "arrives")
            elif returns.pop(0):
                abandoned_at[person.platform_id] = now
                later(dice.uniform(0.2, 1), "arrives")
            else:
                for half_minutes in range(1, 17):  # Eight minutes on the Guide, which is longer than a seat is held.
                    later(half_minutes / 2, "reads", person)
                later(8, "answers", person)
        elif what == "reads":
            person.browser.post(f"{person.place}still-open/")
        else:
            assert len(person.answer()) == 6
    assert len(abandoned_at) == seats // 2
    assert [row["status"] for row in payments(paid).values()].count("finished") == seats


def exclude(pilot, reader="R01"):
    assert pilot.post("amendments/", {"kind": "exclusion", "reader": reader, "text": "Pasted."}).status_code == 201


def test_a_reader_who_is_excluded_is_thanked_and_sent_back_with_the_pay_so_far(paid, full):
    full[0].answer(2)
    left_open = full[0].next()
    exclude(paid)
    assert full[0].browser.post(f"/read/{left_open}/score/", {"answer": "late"}).status_code == 409
    assert full[0].next() is None
    assert "Thank you" in full[0].page()
    assert RECRUITMENT["completed_url"] in full[0].page()
    assert payments(paid, "?bonus_per_trial=1")["R01"]["bonus"] == "2.00"


@pytest.mark.parametrize("answered", [0, 2, 6])
@pytest.mark.parametrize("withdraws", ["never", "before", "after"])
def test_an_excluded_readers_cells_go_to_the_next_arrival(paid, full, tmp_path, answered, withdraws):
    full[0].answer(answered)
    full[1].answer()
    exclude(paid)
    assert paid.page().context["totals"][:] == (12, 6, 12, 6, 1)
    if withdraws == "before":
        full[0].leave()
    assert len(Visitor(paid, "third").joined().answer()) == 6
    if withdraws == "after":
        full[0].leave()
    assert paid.page().context["totals"][:] == (12, 12, 12, 12, 0)
    paid.close()
    theirs = {"excluded" if withdraws == "never" else "withdrawn": answered} if answered else {}
    assert paid.flow() == {"scored": 12} | theirs
    assert bundle_faults(paid, tmp_path) == []


def test_the_trials_of_a_reader_who_is_excluded_after_being_replaced_go_to_their_successor(paid, full):
    full[0].answer(2)
    full[0].stay_away(61)
    third = Visitor(paid, "third").joined()
    third.answer(1)
    exclude(paid)
    assert len(third.answer()) == 5


@pytest.mark.parametrize("signs_out", [False, True])
def test_a_finished_reader_cannot_join_again_under_another_id(paid, signs_out):
    first = Visitor(paid, "first").joined()
    first.answer()
    if signs_out:
        first.browser.post("/sign-out/")
    assert "nobody may take part twice" in Visitor(paid, "other", browser=first.browser).join().text
    assert Participant.objects.count() == 1


@pytest.mark.parametrize("way_in", ["platform", "invite"])
def test_one_browser_goes_on_in_two_studies(paid, coordinator, way_in):
    here = Visitor(paid, "same").joined()
    opened = here.next()
    there = Visitor(Pilot(coordinator, slug="other", **TWO_SEATS), "same", browser=here.browser)
    if way_in == "platform":
        there.joined()
    else:
        here.browser.post(coordinator.post("studies/other/invites/").json()["link"])
    assert here.browser.get(f"/read/{opened}/").status_code == 200
    assert (len(here.answer()), len(there.answer())) == (6, 6)


def test_a_reissued_invite_ends_its_sign_in_in_a_browser_that_is_in_two_studies(paid, coordinator):
    browser = Client()
    browser.post(paid.post("invites/").json()["link"])
    Visitor(Pilot(coordinator, slug="other", **TWO_SEATS), "same", browser=browser).joined()
    paid.form("readers/R01/", {"do": "reissue"})
    assert browser.get("/take-part/pilot/").status_code == 404


@pytest.mark.parametrize("then", ["withdrawal", "close"])
def test_a_finished_reader_keeps_the_thanks_and_the_code(paid, full, then):
    full[0].answer()
    full[0].leave() if then == "withdrawal" else paid.close()
    assert "You have answered every trial. Thank you." in full[0].page()
    assert ">DONE<" in full[0].page()


@pytest.mark.parametrize(("code", "status"), [("", 409), ("DONE", 202)])
def test_a_study_with_no_way_back_is_not_locked(coordinator, private, code, status):
    coordinator.post("studies/", PROTOCOL | {"recruitment": {"id_parameter": "id"}, "completion_code": code})
    assert coordinator.post("studies/pilot/lock/").status_code == status


def test_a_reader_who_replaces_a_dropout_by_invite_is_on_payments(paid, full):
    heir = Visitor(paid, "unused")
    heir.browser.post(paid.post("invites/", {"replaces": "R01"}).json()["link"])
    heir.answer(2)
    row = payments(paid, "?bonus_per_trial=1")["R03"]
    assert (row["platform_id"], row["bonus"]) == ("(invited)", "2.00")


@pytest.mark.parametrize(("in_address", "platform_id"), [("-abc", "-abc"), ("%2Babc", "+abc"), ("@abc", "@abc")])
def test_an_id_may_start_with_a_sign_and_stays_text_in_a_spreadsheet(paid, in_address, platform_id):
    Visitor(paid, in_address).joined()
    assert payments(paid)["R01"]["platform_id"] == f"'{platform_id}"


def test_an_id_of_another_shape_is_listed_apart_from_the_bonus_lines(paid):
    for platform_id in (AN_ID, "made-up"):
        Visitor(paid, platform_id).joined().answer(1)
    assert body_of(paid.get("bonuses.csv?bonus_per_trial=1")) == f"{AN_ID},1.00\n"
    assert (
        "made-up"
        in paid.page("payments/?bonus_per_trial=1").text.partition('id="bonuses-apart"')[2].partition("</section>")[0]
    )
