"""A reload, Back or a stale tab does no harm. `test_every_form` has the second click."""

import re
from itertools import count

import pytest
import requests
from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.samples import WORKED_TRIAL, document
from tests.support.service import wait_for
from tests.support.slow_link import SlowLink

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

_numbers = count(1)


@pytest.fixture(scope="module")
def api(service):
    return service.client("root", "admin")


@pytest.fixture
def page(service, api, open_page):
    """The admin, over a link on which each form takes 300 ms."""
    with SlowLink(service.port) as link:
        page = open_page(service.run("link", "root").stdout.strip().replace(service.url, link.url))
        page.on("dialog", lambda dialog: dialog.accept())
        press(page, "Sign in")
        page.get_by_role("link", name="Account").first.wait_for()
        page.site = link.url
        yield page


@pytest.fixture
def draft(api):
    slug = f"study{next(_numbers)}"
    api.post("studies/", json={"slug": slug, "corpus": "illustrative", "arms": ["decision_ledger"]}).raise_for_status()
    return slug


@pytest.fixture
def locked(api, draft):
    wait_for(lambda: api.post(f"studies/{draft}/lock/").status_code == 200)
    return draft


@pytest.fixture
def corpus(api, page):
    """A corpus of its own, with its first history open in the editor."""
    name = f"corpus{next(_numbers)}"
    api.post("corpora/", json=document() | {"name": name}).raise_for_status()
    page.goto(f"{page.site}/bench/?corpus={name}&history=alder-cc-1")
    page.get_by_role("link", name="Edit this history").click()
    return name


def first_history(api, corpus):
    return api.get(f"corpora/{corpus}/export/").json()["histories"][0]


def is_live(link):
    return requests.get(link, timeout=30).ok


def add_a_gate(tab):
    tab.locator("[name=gates-0-name]").fill("wins")
    tab.locator("[name=gates-0-arm]").select_option("decision_ledger")
    tab.locator("[name=gates-0-margin]").fill("0.5")
    press(tab, "Save the protocol")
    expect(tab.get_by_text("Gate wins").first).to_be_visible()


def other_tab(page, path):
    tab = page.context.new_page()
    tab.goto(page.site + path)
    return tab


def test_a_reload_after_reissuing_a_link_shows_the_same_live_link(api, page, locked):
    api.post(f"studies/{locked}/invites/", json={}).raise_for_status()
    page.goto(f"{page.site}/studies/{locked}/readers/R01/")
    press(page, "Reissue the link")
    copied = page.locator(".invite").inner_text()
    page.reload()
    expect(page.locator(".invite")).to_have_text(copied)
    assert is_live(copied)


def test_a_reload_after_making_a_sign_in_link_shows_the_same_live_link(service, page):
    service.link("forgetful")
    page.goto(f"{page.site}/admin/trials/user/")
    page.get_by_role("link", name="forgetful").click()
    press(page, "Make a sign-in link")
    copied = page.locator("#sign-in-link").inner_text()
    page.reload()
    expect(page.locator("#sign-in-link")).to_have_text(copied)
    assert is_live(copied)


def test_a_reload_after_making_a_token_makes_no_second(page):
    page.goto(f"{page.site}/account/")
    page.get_by_label("What it is for").fill("the one")
    press(page, "Make a token")
    copied = page.locator("#new-token").inner_text()
    page.reload()
    expect(page.locator("#new-token")).to_have_text(copied)
    page.goto(f"{page.site}/account/")
    expect(page.get_by_role("cell", name="the one")).to_have_count(1)


def test_a_stale_edit_tab_cannot_remove_a_gate(api, page, draft):
    page.goto(f"{page.site}/studies/{draft}/edit/")
    add_a_gate(other_tab(page, f"/studies/{draft}/edit/"))
    page.get_by_text("More settings").click()
    page.get_by_label("Research question").fill("From the stale tab")
    press(page, "Save the protocol")
    expect(page.locator("[data-refusal]")).to_contain_text("has been changed since you opened it")
    expect(page.get_by_label("Research question")).to_have_value("From the stale tab")
    assert len(api.get(f"studies/{draft}/").json()["protocol"]["gates"]) == 1


def test_a_lock_is_confirmed_and_is_of_the_protocol_that_was_shown(api, page, draft):
    page.goto(f"{page.site}/studies/{draft}/")
    press(page, "Lock the study")
    expect(page.get_by_text("none, so no result will get a verdict")).to_be_visible()
    add_a_gate(other_tab(page, f"/studies/{draft}/edit/"))
    press(page, "Lock it for good")
    expect(page.locator("[data-refusal]")).to_contain_text("has been changed since you opened it")
    assert api.get(f"studies/{draft}/").json()["status"] == "DESIGN"
    press(page, "Lock it for good")
    expect(page.locator("#lock-hash")).to_be_visible()


def test_back_in_the_history_editor_deletes_no_second_message(api, page, corpus):
    before = first_history(api, corpus)["public"]["messages"]
    chatter = next(row for row, message in enumerate(before) if not message.get("id"))
    page.locator(f"[name=messages-{chatter}-DELETE]").check()
    press(page, "Save the history")
    expect(page.locator(".messagelist")).to_contain_text("Saved")
    page.go_back()
    page.get_by_label("Question").fill("Another question?")
    press(page, "Save the history")
    expect(page.locator(".messagelist")).to_contain_text("Saved")
    assert first_history(api, corpus)["public"]["messages"] == before[:chatter] + before[chatter + 1 :]


def test_old_values_typed_after_an_edit_made_a_new_version_are_not_called_saved(api, page, corpus):
    api.post("sessions/", json=WORKED_TRIAL | {"corpus": corpus}).raise_for_status()
    old_family = page.get_by_label("Family").input_value()
    page.get_by_label("Family").fill("renamed")
    press(page, "Save the history")
    expect(page.locator(".messagelist")).to_contain_text("the edit is in version 2")
    page.go_back()
    page.get_by_label("Family").fill(old_family)
    press(page, "Save the history")
    expect(page.locator("[data-refusal]")).to_contain_text("nothing was saved")
    expect(page.locator(".messagelist")).to_have_count(0)


def test_after_back_the_planner_describes_the_form(page):
    page.goto(f"{page.site}/studies/-/new/")
    page.get_by_label("Short name").fill("went-back")
    page.get_by_label("Overlap").fill("2")
    press(page, "Save the protocol")
    page.get_by_role("link", name="Edit the protocol").wait_for()
    page.go_back()
    overlap = page.get_by_label("Overlap").input_value()
    expect(page.locator("#plan")).to_contain_text(f"each read by {overlap}")


def test_a_refused_ruling_is_in_view(api, service, page, locked):
    reader = service.client(f"reader-of-{locked}")
    api.post(f"studies/{locked}/readers/", json={"username": f"reader-of-{locked}"}).raise_for_status()
    reader.post(f"sessions/{reader.post(f'studies/{locked}/next/').json()['id']}/submissions/", json={"answer": ""})
    api.post(f"studies/{locked}/close/").raise_for_status()
    page.set_viewport_size({"width": 390, "height": 600})
    page.goto(f"{page.site}/studies/{locked}/audit/?trials=all")
    page.locator("#decisions tbody a").first.click()
    page.get_by_role("link", name="All answers to this cell").click()
    page.get_by_label("Ambiguous").check()
    press(page, "Record the ruling")
    expect(page.locator("[data-refusal]")).to_be_in_viewport()


def test_the_progress_page_does_not_refresh_away_selected_text(page, locked):
    page.goto(f"{page.site}/studies/{locked}/")
    page.get_by_text("Trials answered").select_text()
    for _ in range(2):  # The first reply has been dealt with by the time that the second is asked for.
        page.wait_for_event("request", lambda request: re.search("while=LOCKED", request.url))
    assert page.evaluate("getSelection().toString()").strip() == "Trials answered"
