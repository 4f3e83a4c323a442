"""What happens to a person, and to what they typed, when a sign-in has expired."""

import pytest
from django.test import Client

from tests.support.forms import form_values
from trials.services import people

NOTE = "A long note,\r\nwith <two> lines."
PAGE = "/studies/pilot/amendments/"
FROM_THE_PAGE = {"Referer": f"http://testserver{PAGE}"}
PASSWORD = "a long and odd phrase"


@pytest.fixture
def browser(pilot, coordinator):
    people.set_password(user=coordinator.user, password=PASSWORD)
    browser = Client(enforce_csrf_checks=True)
    sign_in(browser, browser.get("/sign-in/"))
    return browser


def sign_in(browser, page, password=PASSWORD):
    return browser.post("/sign-in/", form_values(page) | {"username": "coco", "password": password})


def typed(browser):
    return form_values(browser.get(PAGE)) | {"kind": "note", "text": NOTE}


def notes(pilot):
    return [entry["text"] for entry in pilot.get("amendments/").json()["results"]]


@pytest.mark.parametrize("expired", [["sessionid"], ["sessionid", "csrftoken"]], ids="+".join)
def test_a_form_survives_signing_in_again_and_a_wrong_password(pilot, browser, expired):
    form = typed(browser)
    for name in expired:
        del browser.cookies[name]
    held = browser.post(PAGE, form, headers=FROM_THE_PAGE)
    offered = sign_in(browser, sign_in(browser, held, "wrong"))
    assert notes(pilot) == []
    browser.post(offered.context["action"], form_values(offered))
    assert notes(pilot) == [NOTE]


def test_a_form_survives_a_sign_in_in_another_tab(pilot, browser):
    form = typed(browser)
    sign_in(browser, browser.get("/sign-in/"))
    browser.post(PAGE, form_values(browser.post(PAGE, form, headers=FROM_THE_PAGE)))
    assert notes(pilot) == [NOTE]


def test_a_form_from_another_site_is_not_held(browser):
    reply = browser.post(PAGE, {"text": "planted"}, headers={"Referer": "http://elsewhere.example/"})
    assert reply.status_code == 403
    assert "planted" not in reply.text


def test_a_password_is_not_held(browser):
    form = form_values(browser.get("/account/")) | {"new_password1": "a new secret"}
    sign_in(browser, browser.get("/sign-in/"))
    assert "a new secret" not in browser.post("/account/password/", form, headers=FROM_THE_PAGE).text


@pytest.mark.parametrize(("wanted", "expired"), [("/", ["sessionid"]), ("/take-part/pilot/", ["sessionid", "came_by"])])
def test_an_invited_reader_is_told_to_open_their_link_again(pilot, wanted, expired):
    browser = Client()
    browser.post(pilot.post("invites/").json()["link"])
    for name in expired:
        del browser.cookies[name]
    assert "Open your invite link again" in browser.get(wanted, follow=True).text


def test_a_held_form_acts_once_though_each_of_its_buttons_is_pressed_twice(pilot, browser):
    form = typed(browser)
    del browser.cookies["sessionid"]
    held = form_values(browser.post(PAGE, form, headers=FROM_THE_PAGE))
    sign_in(browser, browser.get("/sign-in/"))
    for _ in range(2):
        offered = browser.post(
            "/sign-in/", {name: held[name] for name in ("csrfmiddlewaretoken", "held")}, headers=FROM_THE_PAGE
        )
    for _ in range(2):
        browser.post(PAGE, form_values(offered))
    assert notes(pilot) == [NOTE]
