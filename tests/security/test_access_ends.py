"""Access that has been ended stays ended."""

import pytest
from django.test import Client
from django.utils import timezone

from tests.support.forms import form_values
from tests.support.people import Person, run_jobs
from tests.support.runs import REVISION, Running, register
from tests.support.samples import WORKED_ANSWER
from tests.support.studies import PROTOCOL, Pilot
from trials.models import Corpus, Endpoint, Participant, TrialSession, User
from trials.services import people
from trials.services.corpora import managing
from trials.services.runs import trial_loop

ENDINGS = {
    "grant withdrawn": (lambda: Corpus.objects.get(name="private").coordinators.clear(), "no longer granted"),
    "corpus retired": (lambda: Corpus.objects.filter(name="private").update(retired_at=timezone.now()), "is retired"),
}
RUN_ENDINGS = ENDINGS | {
    "endpoint withdrawn": (lambda: Endpoint.objects.update(in_use=False), "no longer in use"),
}


@pytest.fixture
def run(coordinator, private, scripted):
    register(scripted)
    return Running(coordinator, **REVISION)


def set_active(administrator, person, active):
    people.change_access(actor=administrator.user, user=person.user, roles=person.user.roles, active=active)


@pytest.mark.parametrize("ending", RUN_ENDINGS)
def test_a_cancelled_run_is_not_resumed_once_its_permission_has_ended(run, ending):
    end, reason = RUN_ENDINGS[ending]
    run.post("cancel")
    end()
    refused = run.post("resume")
    assert refused.status_code == 409
    assert reason in refused.json()["detail"]


@pytest.mark.parametrize("ending", RUN_ENDINGS)
def test_a_running_run_pauses_when_its_permission_ends(run, ending, monkeypatch):
    end, reason = RUN_ENDINGS[ending]
    save = trial_loop._save_results

    def end_during_the_first_trial(*arguments):
        end()
        save(*arguments)

    monkeypatch.setattr(trial_loop, "_save_results", end_during_the_first_trial)
    results = run.go()
    assert len(results["trials"]) == 1
    assert reason in results["message"]


def test_a_deactivated_coordinators_run_makes_no_more_calls(run, coordinator, administrator, scripted):
    set_active(administrator, coordinator, False)
    run_jobs()
    assert scripted.requests == []


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_study_seats_nobody_new_once_its_permission_has_ended(coordinator, private, ending):
    end, reason = ENDINGS[ending]
    pilot = Pilot(coordinator)
    end()
    assert reason in pilot.post("invites/").json()["detail"]


def test_a_seated_reader_finishes_after_the_grant_has_ended(coordinator, private):
    pilot = Pilot(coordinator)
    reader = pilot.seat("ann")
    private.coordinators.clear()
    assert len(pilot.answer(reader)) == 6


def test_an_open_preview_gives_no_score_once_the_grant_has_ended(coordinator, private):
    coordinator.post("studies/", PROTOCOL)
    coordinator.browser.post("/studies/pilot/preview/trial/")
    private.coordinators.clear()
    assert coordinator.submit(TrialSession.objects.get().pk, WORKED_ANSWER).status_code == 409


def test_a_former_author_cannot_reveal_a_private_key(author, administrator, sample):
    session = author.start(corpus="alder-sample")
    author.submit(session, WORKED_ANSWER)
    people.change_access(actor=administrator.user, user=author.user, roles=["annotator"], active=True)
    assert author.post(f"sessions/{session}/reveal/").status_code == 409


@pytest.fixture(params=["by this release", "by the first release"])
def reactivated(request, annotator, administrator):
    annotator.link = people.issue_link(actor=None, user=annotator.user)
    if request.param == "by this release":
        set_active(administrator, annotator, False)
    else:
        User.objects.filter(username="ann").update(is_active=False)
    set_active(administrator, annotator, True)
    return annotator


def test_reactivating_revives_no_sign_in(reactivated):
    assert reactivated.browser.get("/account/").status_code == 302


def test_reactivating_revives_no_token(reactivated):
    assert reactivated.get("corpora/").status_code == 401


def test_reactivating_revives_no_link(reactivated):
    assert Client().get(reactivated.link).status_code == 404


def test_a_reactivated_person_signs_in_by_a_new_link(reactivated):
    browser = Client()
    browser.post(people.issue_link(actor=None, user=User.objects.get(username="ann")))
    assert browser.get("/account/").status_code == 200


def test_whoever_came_by_an_invite_does_not_gain_the_readers_new_roles(coordinator, private, administrator):
    browser = Client()
    browser.post(Pilot(coordinator).post("invites/").json()["link"])
    people.change_access(actor=administrator.user, user=Participant.objects.get().user, roles=["author"], active=True)
    assert browser.get("/export/").status_code == 302


@pytest.fixture
def grants_page(author, coordinator, administrator, sample):
    """The address that saves the grants of a corpus whose one coordinator is inactive."""
    managing.grant(actor=author.user, corpus=sample, coordinators=[coordinator.user])
    set_active(administrator, coordinator, False)
    return f"/admin/trials/corpus/{sample.pk}/grant/"


def test_saving_the_grants_keeps_an_inactive_coordinators(author, sample, grants_page):
    author.browser.post(grants_page, {"coordinators": Person("other", "coordinator").user.pk})
    assert sorted(map(str, sample.coordinators.all())) == ["coco", "other"]


def test_an_inactive_coordinators_grant_can_be_withdrawn(author, coordinator, sample, grants_page):
    author.browser.post(grants_page, {"withdrawn": coordinator.user.pk})
    assert not sample.coordinators.exists()


@pytest.mark.parametrize("other_slip", [{}, {"name": ""}], ids=["alone", "with another slip"])
def test_a_key_in_place_of_a_variables_name_is_refused_and_not_echoed(administrator, other_slip):
    page = "/admin/trials/endpoint/add/"
    key = "gsk_AbC123xyz456"
    fields = {"name": "groq", "model": "m", "base_url": "http://127.0.0.1:1", "api_key_env": key}
    reply = administrator.browser.post(page, form_values(administrator.browser.get(page)) | fields | other_slip)
    assert "never the key itself" in reply.text
    assert key not in reply.text
    assert not Endpoint.objects.exists()


def test_a_seated_readers_menu_leads_to_their_study_and_not_to_the_arms(coordinator, private):
    reader = Pilot(coordinator).seat("ann")
    menu = reader.browser.get("/trials/").context["navigation"]
    assert [link.url for group in menu for link in group.links] == [
        "/take-part/pilot/",
        "/trials/",
        "/guide/",
        "/guide/threads/",
    ]
