"""An ordinary slip is answered on the page where it was made, in plain words, and leads to no dead end."""

import json
from html import unescape

import pytest
from django.test import Client

from tests.support.forms import form_values, resend
from tests.support.people import Person
from tests.support.runs import Running, register
from tests.support.samples import WORKED_ANSWER, document, sample_corpus
from tests.support.studies import PROTOCOL, Pilot
from trials.core.errors import Fault, InputError
from trials.errors import ConflictError
from trials.models import Endpoint, Exposure, Study, TrialSession
from trials.presentation.editor.history import SealedEditor
from trials.presentation.plain_words import in_plain_words
from trials.services import people

AS_A_BROWSER = {"Accept": "text/html"}


@pytest.fixture
def draft(coordinator, private):
    coordinator.post("studies/", PROTOCOL)


def test_more_invites_than_seats_are_refused_on_the_form(pilot):
    reply = pilot.form("invite/", {"count": 5, "label": "the lab"})
    assert "number of free seats is 4" in reply.context["invite_form"].non_field_errors()[0]
    assert 'value="the lab"' in reply.text


def test_a_mistyped_username_is_refused_on_the_form(pilot):
    reply = pilot.form("seat/", {"username": "nobdy"})
    assert "no user" in reply.context["username_form"].non_field_errors()[0]
    assert 'value="nobdy"' in reply.text


def test_an_invite_from_a_tab_that_missed_the_close_says_so(pilot):
    pilot.close()
    assert "because the study is closed" in pilot.form("invite/", {"count": 1}).text


def test_a_filter_on_a_tag_that_is_gone_is_refused_beside_the_filters(pilot):
    pilot.close()
    page = pilot.page("audit/?tag=gone").text
    assert 'id="filters"' in page
    assert "Tag: No row has “gone” any more" in page


def test_resume_after_an_endpoint_was_mended_is_refused_on_the_runs_page(coordinator, scripted):
    register(scripted)
    run = Running(coordinator)
    run.post("cancel")
    Endpoint.objects.filter(name="chat").update(base_url="http://127.0.0.1:1/v1")
    page = f"/runs/{run.id}/"
    reply = coordinator.browser.post(f"{page}resume/", headers={"Referer": f"http://testserver{page}"}, follow=True)
    assert reply.redirect_chain == [(page, 302)]
    assert "Worker, address: " in reply.text


@pytest.mark.parametrize("referer", ["http://elsewhere.example/", "http://testserver//elsewhere.example/"])
def test_a_refusal_never_leads_off_the_bench(coordinator, draft, referer):
    assert coordinator.browser.post("/studies/pilot/close/", headers={"Referer": referer}).status_code == 409


def test_a_runs_setting_that_is_out_of_range_is_refused_on_its_field(coordinator, scripted):
    register(scripted)
    reply = resend(coordinator.browser, "/runs/new/", {"temperature": 3})
    assert reply.context["form"].errors == {"temperature": ["Expected a decimal of at most 2.0."]}


def test_a_gates_fault_names_its_row(coordinator, draft):
    gate = {"gates-0-name": "wins", "gates-0-arm": "recent", "gates-0-margin": 0.5}
    page = unescape(resend(coordinator.browser, "/studies/pilot/edit/", gate).text)
    assert 'Gate 1: "recent" is not one of' in page
    assert "gates[0]" not in page


@pytest.mark.parametrize(
    ("fault", "plain"),
    [
        (Fault("$.worker.temperature", "too high."), "Worker, temperature: too high."),
        (
            ConflictError("It cannot be locked. ", Fault("arms[1]", "it is gone.")),
            "It cannot be locked. Arm 2: it is gone.",
        ),
        (InputError("Refused.", [Fault("gates[0]", "it is empty.")]), "Refused.\n  Gate 1: it is empty."),
        (Fault('$.threads["a.b"][0]', "it is empty."), '$.threads["a.b"][0]: it is empty.'),
        ("The worker failed (timeout): no reply.", "The worker failed (timeout): no reply."),
    ],
)
def test_a_path_is_put_into_words(fault, plain):
    assert in_plain_words(fault) == plain


def test_the_editor_names_a_keys_group_by_its_number():
    editor = SealedEditor(None, sample_corpus().histories[0])
    editor.places['sealed.key["D_ALDER"]'] = "Key of D_ALDER"
    with pytest.raises(InputError) as refused:
        editor.refuse_any([Fault('sealed.key["D_ALDER"].needs[0]', "it is empty.")])
    assert in_plain_words(refused.value.faults[0]) == "Key of D_ALDER, group 1: it is empty."


@pytest.mark.parametrize(
    ("address", "page"), [("/account/tokens/1/revoke/", "/account/"), ("/studies/pilot/invite/", "/studies/pilot/")]
)
def test_an_address_that_only_takes_forms_leads_a_browser_to_its_page(coordinator, draft, address, page):
    assert coordinator.browser.get(address, headers=AS_A_BROWSER, follow=True).redirect_chain[-1] == (page, 302)


def test_a_draft_whose_grant_was_withdrawn_can_be_moved_to_another_corpus(coordinator, private, draft):
    private.coordinators.clear()
    assert "private (no longer available)" in coordinator.browser.get("/studies/pilot/edit/").text
    resend(coordinator.browser, "/studies/pilot/edit/", {"corpus": "illustrative"})
    assert Study.objects.get().corpus.name == "illustrative"


def test_a_deleted_draft_leaves_only_what_its_previews_exposed(coordinator, draft):
    coordinator.browser.post("/studies/pilot/preview/trial/")
    preview = TrialSession.objects.get()
    coordinator.submit(preview.pk, WORKED_ANSWER)
    coordinator.browser.post("/studies/pilot/delete/")
    assert not Study.objects.exists()
    assert Exposure.objects.get(user=coordinator.user).public_hash == preview.history.public_id


def test_a_new_study_does_not_inherit_the_log_of_a_deleted_draft(coordinator, draft):
    assert coordinator.script.delete("/api/v1/studies/pilot/").status_code == 204
    assert "study deleted" not in Pilot(coordinator).page("amendments/").text


def test_a_locked_study_cannot_be_deleted(coordinator, pilot):
    assert coordinator.script.delete("/api/v1/studies/pilot/").status_code == 409


@pytest.mark.parametrize("content_type", ["application/json", "application/toml", "application/x-www-form-urlencoded"])
@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("studies/", PROTOCOL | {"corpus": "illustrative"}, 201),
        ("runs/", {"modes": ["baseline"], "worker": {"endpoint": "chat"}}, 202),
        ("corpora/", document(), 201),
    ],
    ids=["studies", "runs", "corpora"],
)
def test_a_signed_in_browser_posts_to_a_route_that_reads_the_raw_body(administrator, route, body, status, content_type):
    Endpoint.objects.create(name="chat", kind="chat", model="m", base_url="http://127.0.0.1:1")
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(administrator.user, backend="django.contrib.auth.backends.ModelBackend")
    token = {"X-CSRFToken": form_values(browser.get("/account/"))["csrfmiddlewaretoken"]}
    assert browser.post(f"/api/v1/{route}", json.dumps(body), content_type).status_code == 403
    assert browser.post(f"/api/v1/{route}", json.dumps(body), content_type, headers=token).status_code == status


SPELLINGS = pytest.mark.parametrize(
    ("stored", "typed"), [("Mara.Lind@Example.org", "mara.lind@example.org"), ("Élodie", "e\u0301LODIE")]
)


@SPELLINGS
def test_a_name_in_another_case_is_taken(administrator, stored, typed):
    Person(stored, "annotator")
    assert (
        "is taken" in administrator.browser.post("/admin/trials/user/add/", {"username": typed, "roles": "author"}).text
    )


@SPELLINGS
def test_a_name_in_another_case_signs_in(db, stored, typed):
    people.set_password(user=Person(stored, "annotator").user, password="a long phrase")
    assert Client().post("/sign-in/", {"username": typed, "password": "a long phrase"}).status_code == 302


@SPELLINGS
def test_a_name_in_another_case_is_seated(pilot, stored, typed):
    Person(stored, "annotator")
    assert pilot.post("readers/", {"username": typed}).json()["username"] == stored


def test_a_new_spelling_is_no_new_try_at_a_password(annotator):
    spellings = ["ann", "Ann", "aNn", "anN", "ANn", "AnN", "aNN", "ANN"]
    replies = [Client().post("/sign-in/", {"username": name, "password": "wrong"}) for name in spellings]
    assert replies[-1].status_code == 429


def test_the_admin_site_has_sign_out(author):
    assert 'action="/sign-out/"' in author.browser.get("/admin/").text


def test_the_list_of_corpora_links_to_generate(author):
    assert 'href="/admin/trials/corpus/generate/"' in author.browser.get("/admin/trials/corpus/").text
