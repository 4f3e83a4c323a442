"""Platform ids and people are erased for good, and the results still stand."""

from datetime import timedelta
from unittest.mock import patch

import pytest
from django.db import IntegrityError, transaction
from django.db.models import F
from django.test import Client

from tests.support.backups import tables_holding
from tests.support.bundles import bundle_faults
from tests.support.people import Person, run_jobs
from tests.support.recruits import AN_ID, TWO_SEATS, Visitor, payments
from tests.support.studies import Pilot, right_answer
from trials.core.studies.recruitment import pattern_for
from trials.models import Amendment, Event, JoinLink, Study, Submission
from trials.services.corpora import managing
from trials.services.studies import recruit_queries
from trials.tasks import resend_jobs

ERASE = "/admin/trials/user/erase/"


@pytest.fixture
def paid(coordinator, private):
    return Pilot(coordinator, **TWO_SEATS, consent="May we?")


@pytest.fixture
def visitor(paid):
    """They have two answers, and have typed their id wherever they could."""
    visitor = Visitor(paid, AN_ID).consented()
    visitor.answer(2)
    trial = f"/read/{visitor.next()}/"
    visitor.browser.post(f"{trial}problem/", {"problem": f"My id is {AN_ID.upper()}."})
    visitor.browser.post(f"{trial}draft/", {"text": AN_ID, "version": {"page": 1}}, "application/json")
    Client().post("/sign-in/", {"username": AN_ID, "password": "unknown"})
    return visitor


def closed_days_ago(pilot, days):
    pilot.close()
    Study.objects.update(closed_at=F("closed_at") - timedelta(days=days))
    resend_jobs()


def test_an_open_study_keeps_its_ids(paid, visitor):
    assert paid.post("erase-ids/").status_code == 409


def test_after_an_erasure_no_row_holds_the_id_and_the_results_are_the_same(paid, visitor, tmp_path):
    paid.close()
    before = paid.results(), paid.get("report/").json()
    assert len(tables_holding(AN_ID)) == 4
    assert paid.post("erase-ids/").json()["ids_erased_at"]
    assert tables_holding(AN_ID) == []
    assert (paid.results(), paid.get("report/").json()) == before
    assert bundle_faults(paid, tmp_path) == []
    assert payments(paid)["R01"]["platform_id"] == "(erased)"


def test_the_payments_page_asks_before_it_erases(paid, visitor):
    paid.close()
    assert "Erase the platform ids" in paid.page("payments/").text
    paid.form("erase-ids/")
    assert AN_ID in paid.page("payments/").text
    assert AN_ID not in paid.form("erase-ids/", {"confirmed": "yes"}).text


def test_an_id_that_is_typed_into_an_answer_reaches_no_result(paid):
    Visitor(paid, AN_ID).consented().answer(1, lambda _: f"My id: {AN_ID}")
    assert Submission.objects.get().answer == "My id: (erased)"


def test_an_id_that_an_earlier_release_let_into_the_results_is_erased_from_them(paid, tmp_path):
    def cites_the_id(session):
        return right_answer(session).replace('"E01"', f'"{AN_ID}"')

    visitor = Visitor(paid, AN_ID).consented()
    with patch.object(recruit_queries, "pattern_for", lambda ids: pattern_for([])):
        visitor.answer(1, cites_the_id)
        visitor.answer(1, lambda _: f'{{"decisions": "{AN_ID}"}}')
    Amendment.objects.create(study=Study.objects.get(), kind="note", text=f"About {AN_ID.upper()}.")
    paid.close()
    paid.post("erase-ids/")
    assert tables_holding(AN_ID) == []
    run_jobs()
    assert tables_holding(AN_ID) == []
    assert bundle_faults(paid, tmp_path) == []
    assert len(paid.results()) == 2


def test_permanent_rows_are_permanent_again_after_an_erasure(paid, visitor):
    paid.close()
    paid.post("erase-ids/")
    with pytest.raises(IntegrityError), transaction.atomic():
        Event.objects.update(detail="")


def test_an_amendment_cannot_bring_an_erased_id_back(paid, visitor):
    paid.close()
    paid.post("erase-ids/")
    assert paid.post("amendments/", {"kind": "note", "text": f"It was {AN_ID.upper()}."}).status_code == 400


@pytest.mark.parametrize("erased", ["the study's ids", "the person"])
def test_exposures_follow_an_erased_id_into_a_later_study(paid, visitor, coordinator, administrator, erased):
    paid.close()
    if erased == "the person":
        administrator.browser.post(ERASE, {"who": AN_ID, "confirmed": "yes"})
    else:
        paid.post("erase-ids/")
    later = Pilot(coordinator, slug="later", **TWO_SEATS)
    Visitor(later, AN_ID).joined().answer()
    later.close()
    assert sum(row["exposed"] for row in later.results()) == 3


def test_a_reader_can_still_withdraw_once_their_id_is_erased(paid, visitor):
    paid.close()
    paid.post("erase-ids/")
    Visitor(paid, AN_ID).joined().leave()
    assert paid.results() == []


@pytest.mark.parametrize(("days", "shown"), [(89, AN_ID), (90, "(erased)")])
def test_a_study_erases_its_ids_ninety_days_after_its_close(paid, visitor, days, shown):
    closed_days_ago(paid, days)
    assert payments(paid)["R01"]["platform_id"] == shown


def test_the_consent_page_says_when_the_id_is_erased(paid):
    assert "is erased 90 days after the study closes" in Visitor(paid, AN_ID).joined().page()


def test_the_id_of_someone_who_declines_is_erased_at_the_close(paid, visitor):
    Visitor(paid, "declines").joined().leave()
    assert payments(paid)["R02"]["platform_id"] == "declines"
    paid.close()
    assert [row["platform_id"] for row in payments(paid).values()] == [AN_ID, "(erased)"]


def test_a_study_from_an_earlier_release_erases_nothing_by_itself(paid, visitor):
    JoinLink.objects.update(erases_ids=False)
    declines = Visitor(paid, "declines").joined()
    assert "is erased" not in declines.page()
    declines.leave()
    closed_days_ago(paid, 1000)
    assert [row["platform_id"] for row in payments(paid).values()] == [AN_ID, "declines"]


def test_an_admin_erases_a_person_by_their_id_in_every_study(paid, visitor, coordinator, administrator, tmp_path):
    other = Pilot(coordinator, slug="other", **TWO_SEATS)
    Visitor(other, AN_ID).joined().answer(1)
    Visitor(paid, "stays").consented().answer(1)
    paid.close()
    assert "R01 in other" in administrator.browser.post(ERASE, {"who": AN_ID.upper()}).text
    assert len(paid.results()) == 3
    administrator.browser.post(ERASE, {"who": AN_ID.upper(), "confirmed": "yes"})
    run_jobs()
    assert tables_holding(AN_ID) == tables_holding("My id is") == []
    assert [row["reader"] for row in paid.results()] == ["R02"]
    assert bundle_faults(paid, tmp_path) == []
    assert visitor.browser.get(visitor.place).status_code == 302
    assert len(Visitor(other, "heir").joined().answer()) == 6


def test_an_admin_erases_a_person_by_their_name(pilot, private, author, administrator):
    person = Person("Mara.Lind", "annotator", "coordinator")
    person.submit(person.start(), "HER PRACTICE")
    managing.grant(actor=author.user, corpus=private, coordinators=[person.user, pilot.coordinator.user])
    pilot.answer(pilot.seat(person), 1, lambda _: "HER ANSWER")
    Client().post("/sign-in/", {"username": "mara.lind", "password": "wrong"})
    administrator.browser.post(ERASE, {"who": "mara.lind", "confirmed": "yes"})
    assert [tables_holding(text) for text in ("Mara.Lind", "HER PRACTICE", "HER ANSWER")] == [[], [], []]
    assert person.get("sessions/").status_code == 401


def test_an_invited_reader_is_found_by_the_coordinators_note(pilot, administrator):
    pilot.form("invite/", {"count": 1, "label": "Kofi Mensah"})
    administrator.browser.post(ERASE, {"who": "kofi mensah", "confirmed": "yes"})
    assert tables_holding("Kofi Mensah") == []


@pytest.mark.parametrize(("who", "cause"), [("root", "cannot erase yourself"), ("nobody", "Nobody here has")])
def test_an_erasure_that_makes_no_sense_is_refused(administrator, who, cause):
    assert cause in administrator.browser.post(ERASE, {"who": who, "confirmed": "yes"}).text


def test_only_an_admin_erases_a_person(author, annotator):
    assert author.browser.post(ERASE, {"who": "ann", "confirmed": "yes"}).status_code == 404


def test_the_id_of_a_visit_is_refused_in_an_amendment_and_erased_with_the_rest(paid):
    visitor = Visitor(paid, AN_ID, visit="77aa09c2e4b7").consented()
    visitor.browser.post(f"/read/{visitor.next()}/problem/", {"problem": "My session is 77aa09c2e4b7."})
    assert paid.post("amendments/", {"kind": "note", "text": "A bot, 77AA09C2E4B7."}).status_code == 400
    paid.close()
    assert tables_holding("77aa09c2e4b7")
    paid.post("erase-ids/")
    assert tables_holding("77aa09c2e4b7") == []


def test_someone_who_declined_is_not_told_that_they_have_a_place(paid):
    visitor = Visitor(paid, AN_ID).joined()
    visitor.leave()
    assert "Your part in this study has ended" in visitor.browser.get(visitor.address).text
