"""A whole thread on a phone and at a desk: the question, the save state and the answer stay in reach."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import PHONE, press
from tests.support.looks import faults_of
from trials.core import load_corpus

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

IS_IN_THE_MIDDLE = """async (id) => {
    for (let frame = 0; frame < 10; frame++) await new Promise(requestAnimationFrame);
    const { top, bottom } = document.querySelector(`[data-record="${id}"]`).getBoundingClientRect();
    return top < innerHeight / 2 && innerHeight / 2 < bottom;
}"""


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
    expect(page.locator("#records [aria-current]")).to_be_in_viewport()
    assert page.locator("#records [aria-current] .text").text_content().lower() == wanted[-1]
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


@pytest.fixture(scope="module")
def long_history(service):
    """Long enough that the browser lays out only what is near the screen."""
    service.run(
        "generate", "--style=thread", "--name=long", "--families=1", "--messages=900", "--seed=1", "--out=l.json"
    )
    service.run("importcorpus", "l.json")
    return load_corpus(service.folder / "l.json").histories[0]


@pytest.fixture
def long_page(service, sign_in, long_history, request):
    name = request.node.name[:30]
    page = sign_in("admin", name=name, **PHONE)
    trial = {"corpus": "long", "history": long_history.id, "arm": "full_history"}
    session = service.client_of(name).post("sessions/", json=trial).json()["id"]
    page.goto(f"{service.url}/read/{session}/")
    return page


def test_a_match_far_down_a_long_packet_ends_in_the_middle_of_the_screen(long_page, long_history):
    for message in long_history.public.messages[120::150]:
        long_page.get_by_label("Search the packet").fill(message.id)
        expect(long_page.locator("#records [aria-current]")).to_have_attribute("data-record", message.id)
        assert long_page.evaluate(IS_IN_THE_MIDDLE, message.id)


def test_only_matches_closes_up_a_long_packet(long_page, long_history):
    long_page.get_by_label("Search the packet").fill(long_history.public.messages[-1].id)
    long_page.get_by_label("Only matches").check()
    assert long_page.locator("#records").bounding_box()["height"] < PHONE["viewport"]["height"]
