"""A request that is sent twice acts once."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from tests.support.forms import form_values
from tests.support.samples import WORKED_TRIAL
from trials.models import ApiToken, StoredReply, TrialSession
from trials.services import people
from trials.services.transactions import repeats


def token_form(browser):
    return {"csrfmiddlewaretoken": form_values(browser.get("/account/"))["csrfmiddlewaretoken"], "label": "mine"}


def make_token(browser, form):
    return browser.post("/account/tokens/", form)


def tokens_made():
    return ApiToken.objects.filter(label="mine").count()


@pytest.fixture
def sent(annotator):
    """The form that made a token, and the reply that showed it."""
    form = token_form(annotator.browser)
    return form, make_token(annotator.browser, form)


def test_the_same_form_gets_the_first_reply(annotator, sent):
    form, first = sent
    assert make_token(annotator.browser, form).content == first.content
    assert tokens_made() == 1


def test_the_same_entries_on_a_fresh_page_act_again(annotator, sent):
    make_token(annotator.browser, token_form(annotator.browser))
    assert tokens_made() == 2


def test_a_stored_reply_does_not_hold_its_secret_in_the_clear(sent):
    secret = sent[1].context["new_token"]
    assert secret.encode() not in bytes(StoredReply.objects.get().encrypted)


def test_another_browser_does_not_get_the_reply(sent):
    form, first = sent
    assert first.context["new_token"] not in make_token(Client(), form).text


def test_a_browser_that_has_signed_out_does_not_get_the_reply(annotator, sent):
    annotator.browser.post("/sign-out/")
    assert sent[1].context["new_token"] not in make_token(annotator.browser, sent[0]).text


def test_a_deactivated_person_does_not_get_the_reply(annotator, administrator, sent):
    people.change_access(actor=administrator.user, user=annotator.user, roles=["annotator"], active=False)
    assert sent[1].context["new_token"] not in make_token(annotator.browser, sent[0]).text


@pytest.mark.parametrize("first_reply_arrived", [True, False])
def test_a_one_time_link_sent_twice_signs_in(annotator, first_reply_arrived):
    link = people.issue_link(actor=None, user=annotator.user)
    browser = Client(enforce_csrf_checks=True)
    form = form_values(browser.get(link))
    cookie = browser.cookies["csrftoken"].value
    browser.post(link, form)
    if not first_reply_arrived:
        browser.cookies.clear()
        browser.cookies["csrftoken"] = cookie
    browser.post(link, form)
    assert browser.get("/account/").status_code == 200


def test_a_request_whose_process_died_can_be_sent_again(annotator, sent):
    ApiToken.objects.filter(label="mine").delete()
    StoredReply.objects.update(encrypted=b"", expires_at=timezone.now())
    make_token(annotator.browser, sent[0])
    assert tokens_made() == 1


def test_replies_are_forgotten_after_a_day(sent):
    assert StoredReply.objects.get().expires_at <= timezone.now() + timedelta(days=1)
    StoredReply.objects.update(expires_at=timezone.now())
    repeats.forget_expired()
    assert not StoredReply.objects.exists()


def start_with_key(person, key, **choice):
    headers = {"Idempotency-Key": key}
    return person.script.post("/api/v1/sessions/", WORKED_TRIAL | choice, "application/json", headers=headers)


def test_a_script_that_repeats_its_key_gets_the_first_reply(annotator):
    first, second = (start_with_key(annotator, "one") for _ in range(2))
    assert second.json() == first.json()
    assert TrialSession.objects.count() == 1


def test_a_key_holds_only_for_one_person_and_one_body(annotator, author):
    start_with_key(annotator, "one")
    start_with_key(author, "one")
    start_with_key(annotator, "one", arm="recent")
    assert TrialSession.objects.count() == 3


def test_a_refusal_is_not_kept(annotator):
    assert start_with_key(annotator, "one", history="none").status_code == 404
    assert not StoredReply.objects.exists()
