"""A whole thread on a phone and at a desk: the question, the save state and the answer stay in reach."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import PHONE, press
from tests.support.looks import faults_of

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


@pytest.fixture
def open_thread(service, sign_in):
    def open_one(**options):
        page = sign_in("annotator", **options)
        page.goto(f"{service.url}/guide/threads/")
        press(page, "Try it yourself, on the whole thread")
        expect(page.locator("#answer-summary")).to_contain_text("Walrus")
        return page

    return open_one


@pytest.mark.parametrize("options", [PHONE, {}], ids=["phone", "desk"])
def test_the_warning_the_question_and_the_score_are_in_reach_from_the_middle(open_thread, options):
    page = open_thread(**options)
    page.on("dialog", lambda dialog: dialog.accept())
    page.route(re.compile("/draft/$"), lambda route: route.abort())
    cite = page.locator("[data-record]").nth(150).get_by_role("button").first
    cite.click()
    expect(page.locator("#draft-status")).to_contain_text("Not saved")
    expect(page.locator("#draft-status")).to_be_in_viewport(ratio=1)
    page.locator("#question-again summary").click()
    expect(page.get_by_label("The question again")).to_be_in_viewport(ratio=1)
    page.locator("#question-again summary").click()
    if options:
        press(page, "Your answer")
    press(page, "Score this response")
    expect(page.locator("[data-outcome=primary]")).to_be_in_viewport()
    if options:
        press(page, "Hide the answer")
    expect(page.locator("#answer-summary")).to_contain_text("Last score: 0")
    expect(cite).to_be_in_viewport()


def test_a_cite_control_is_large_enough_to_tap(open_thread):
    box = open_thread(**PHONE).get_by_label("Cite M2140 for Walrus").bounding_box()
    assert min(box["width"], box["height"]) >= 44


def test_a_search_steps_through_the_messages_that_hold_every_word(open_thread):
    page = open_thread(**PHONE)
    texts = [text.lower() for text in page.locator("#records .text").all_text_contents()]
    wanted = [text for text in texts if "walrus" in text and "the" in text]
    page.get_by_label("Search the packet").fill("THE walrus")
    expect(page.locator("#find-count")).to_have_text(f"1 of {len(wanted)}")
    press(page, "Previous match")
    expect(page.locator(".found")).to_be_in_viewport()
    assert page.locator(".found .text").text_content().lower() == wanted[-1]
    page.get_by_label("Only matches").check()
    expect(page.locator("#records .message:visible")).to_have_count(len(wanted))
    assert not faults_of(page, "read-search")
    page.get_by_label("Search the packet").fill("")
    expect(page.locator("#records .message:visible")).to_have_count(len(texts))


def test_a_search_is_plain_text_and_fires_no_shortcut(open_thread):
    page = open_thread()
    before = json.loads(page.locator("#answer").input_value())
    page.keyboard.press("/")
    page.keyboard.type("sod (.*")
    expect(page.locator("#find-count")).to_have_text("No message matches")
    assert json.loads(page.locator("#answer").input_value()) == before
