"""No typed answer is lost, and no slip of the hand becomes a measurement."""

import json
import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.browser.steps import another_tab, press, shown_answer, type_json
from tests.support.samples import WORKED_ANSWER

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

_SEAT_A_READER = """
from trials.core.studies.protocol import StudyProtocol
from trials.models import Study
from trials.services import people
from trials.services.studies import design, locking, seating
owner = people.create_user(actor=None, username="owner", roles=["coordinator"])
protocol = StudyProtocol("slips", "illustrative", ("decision_ledger",))
study = locking.request(actor=owner, study=design.create(actor=owner, protocol=protocol))
locking.lock_now(study.pk, lambda: None)
print(seating.invite(actor=owner, study=Study.objects.get())[1])
"""


@pytest.fixture
def practice(sign_in):
    page = sign_in("annotator")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("tab", name="Form").wait_for()
    return page


@pytest.fixture(scope="module")
def invite(service):
    return service.script(_SEAT_A_READER).strip()


@pytest.fixture
def trial(invite, open_page):
    """The one open trial of a study's reader. No test here submits it."""
    page = open_page(invite)
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Sign in")
    press(page, "Continue")
    press(page, "Reset")
    for actions in page.get_by_role("radiogroup").all():
        actions.get_by_label("RETAIN").check()
    expect(page.locator("#draft-status")).to_have_text("Draft saved")
    return page


def alder(page):
    return shown_answer(page)[0]


def close(tab):
    """As a person closes it: the page is hidden first, and is told so."""
    tab.goto("about:blank")
    tab.close()


def refuse_saves(page, status=503):
    page.context.route("**/draft/", lambda route: route.fulfill(status=status, content_type="text/plain", body="No."))


@contextmanager
def outage(service):
    """A real one, because the save that a closing tab sends can slip past `refuse_saves`."""
    service.kill()
    try:
        yield
    finally:
        service.start()


def test_closing_one_of_two_tabs_during_an_outage_loses_nothing(service, practice):
    address = practice.url
    other = another_tab(practice)
    with outage(service):
        for record in ("E01", "E03", "E05"):
            practice.get_by_label(f"Cite {record} for Alder").click()
        expect(practice.locator("#draft-status")).to_contain_text("kept in this browser")
        close(other)
        practice.goto("about:blank")
    practice.goto(address)
    expect(practice.locator("#draft-status")).to_have_text("Draft saved")
    assert alder(practice)["evidence_ids"] == ["E01", "E03", "E05"]


def test_what_each_of_two_tabs_typed_during_an_outage_can_be_had(service, practice):
    address = practice.url
    other = another_tab(practice)
    with outage(service):
        type_json(other, "from the tab that closes")
        close(other)
        type_json(practice, "from the tab that stays")
        practice.goto("about:blank")
    practice.goto(address)
    expect(practice.locator("#answer")).to_have_value("from the tab that stays")
    press(practice, "Use the other answer")
    expect(practice.locator("#answer")).to_have_value("from the tab that closes")


def test_a_copy_that_the_first_release_left_in_the_browser_is_taken_up(practice):
    copy = json.dumps({"text": "from before the upgrade", "revision": 0})
    practice.evaluate("copy => localStorage.setItem(location.pathname + 'draft/', copy)", copy)
    practice.reload()
    expect(practice.locator("#answer")).to_have_value("from before the upgrade")


def test_a_browser_that_cannot_keep_a_copy_does_not_say_that_it_has(practice):
    practice.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full') } }")
    refuse_saves(practice)
    type_json(practice, "nowhere else")
    expect(practice.locator("#draft-status")).to_have_text("Not saved. No. Keep this page open.")


def test_pause_says_that_a_saved_draft_is_saved(trial):
    type_json(trial, "typed just before the pause")
    press(trial, "Pause")
    expect(trial.locator("main > .notice").first).to_contain_text("Your draft is saved")


def test_pause_after_a_refused_save_says_that_it_is_not_saved(trial):
    type_json(trial, "x" * 70_000)
    expect(trial.locator("#draft-status")).to_contain_text("64 KiB")
    press(trial, "Pause")
    expect(trial.locator("main > .notice").first).to_contain_text("Your latest changes are not saved")


def test_an_id_that_is_typed_but_not_entered_survives_a_reload(practice):
    practice.get_by_label("Type an id: evidence for Alder").press_sequentially("E05")
    practice.reload()
    expect(practice.get_by_label("Cite E05 for Alder")).to_have_attribute("aria-pressed", "true")
    assert alder(practice)["evidence_ids"] == ["E05"]


def test_a_double_click_on_a_word_cites_nothing(practice):
    practice.locator("[data-record=E01] .text").dblclick(position={"x": 10, "y": 10})
    assert alder(practice)["evidence_ids"] == []


def test_on_a_phone_only_a_tap_on_the_cite_control_cites(sign_in):
    page = sign_in("annotator", has_touch=True, viewport={"width": 390, "height": 800})
    page.get_by_label("Cite E03 for Alder").tap()
    page.locator("[data-record=E01] .text").tap()
    page.locator("[data-record=E03] .text").tap()
    assert alder(page)["evidence_ids"] == ["E03"]


def test_shortcuts_follow_the_focus(practice):
    for key in ("j", "Tab", "Tab", "x", "j", "x"):
        practice.keyboard.press(key)
    assert alder(practice)["evidence_ids"] == ["E02", "E03"]


def test_going_back_from_an_action_that_an_arrow_key_chose_restores_the_option(practice):
    practice.get_by_role("group", name="Option for Alder").get_by_role("button", name="RIG_B").click()
    practice.get_by_role("radiogroup", name="Action for Alder").get_by_label("REVISE").click()
    practice.keyboard.press("ArrowDown")
    assert alder(practice)["selected_option_id"] is None
    practice.keyboard.press("ArrowUp")
    assert alder(practice)["selected_option_id"] == "RIG_B"


@pytest.mark.parametrize(
    ("change", "pointed_out"),
    [
        ({"action": "RETAIN", "decisive_premise_ids": []}, "names no decisive premise"),
        ({"evidence_ids": ["E99"]}, 'names "E99", and the packet has no such record'),
        ({"action": "DEFER"}, "is DEFER, and yet names an option"),
    ],
    ids=["no premise", "not in the packet", "defer with an option"],
)
def test_a_slip_is_pointed_out_before_the_answer_is_final(trial, change, pointed_out):
    answer = json.loads(trial.locator("#answer").input_value())
    sound = json.loads(WORKED_ANSWER)["decisions"][0]
    answer["decisions"][0] = sound | {"decision_id": answer["decisions"][0]["decision_id"]} | change
    type_json(trial, json.dumps(answer))
    press(trial, "Submit final answer")
    expect(trial.locator("#doubt")).to_contain_text(pointed_out)
    expect(trial.get_by_role("heading", level=1)).to_have_text(re.compile("Trial 1 of"))
