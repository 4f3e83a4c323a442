import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import press, type_json
from tests.support.samples import WORKED_ANSWER


def expect_outcomes(page, *outcomes):
    expect(page.locator("[data-outcome]")).to_have_text([str(outcome) for outcome in outcomes])


def test_the_first_walk_through(service, open_page, sign_in):
    page = open_page(re.search(r"http://\S+/link/\S+", service.log.read_text())[0])
    page.get_by_label("Username").fill("first")
    for field in page.locator("[type=password]").all():
        field.fill("a long and odd phrase")
    press(page, "Create the admin")
    page.get_by_role("link", name="Try the worked example").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("alder-cc-1 · Decision ledger")
    expect(page.get_by_role("button", name="Reveal evaluator key")).to_have_count(0)

    press(page, "Score this response")
    expect_outcomes(page, 0, 0, 0, 0)
    expect(page.locator("#result")).to_contain_text("No action is chosen for Alder or Birch")
    assert "Must cite" not in page.content()

    type_json(page, WORKED_ANSWER)
    press(page, "Score this response")
    expect_outcomes(page, 1, 1, 1, 1)
    press(page, "Reveal evaluator key")
    expect(page.locator("#key")).to_contain_text("E01; E03; E05; E02 or E05")
    expect(page.locator("#key")).to_contain_text("alder-cc-2")

    second = sign_in("annotator")
    expect(second.get_by_role("button", name="Reveal evaluator key")).to_have_count(0)
    assert "Must cite" not in second.content()
    assert second.goto(page.url).status == 404

    page.get_by_role("link", name="My trials").click()
    expect(page.locator("tbody tr")).to_contain_text([re.compile(r"revealed\s+0\s+1")])


@pytest.mark.slow
@pytest.mark.any_database
def test_the_form_builds_the_worked_answer_and_the_json_follows(sign_in):
    page = sign_in("annotator")
    page.get_by_role("radiogroup", name="Action for Alder").get_by_label("REVISE").check()
    page.get_by_role("group", name="Option for Alder").get_by_role("button", name="RIG_B").click()
    for premise in ("P_SHADOW", "P_DEADLINE"):
        page.get_by_role("group", name="Decisive premises for Alder").get_by_role("button", name=premise).click()
    for record in ("E01", "E02", "E04", "E03", "E04", "E05"):
        page.get_by_label(f"Cite {record} for Alder").click()
    page.get_by_role("radiogroup", name="Action for Birch").get_by_label("RETAIN").check()
    for field, typed in (("option", "RIG_A"), ("decisive premises", "P_SHADOW")):
        page.get_by_label(f"Type an id: {field} for Birch").fill(typed)
        page.keyboard.press("Enter")
    for record in ("E01", "E04"):
        page.get_by_label(f"Cite {record} for Birch").press("Space")
    assert json.loads(page.locator("#answer").input_value()) == json.loads(WORKED_ANSWER)
    expect(page.locator("#result")).to_be_empty()

    type_json(page, WORKED_ANSWER.replace('"REVISE"', '"DEFER"').replace('"E02", ', ""))
    page.get_by_role("tab", name="Form").click()
    expect(page.get_by_role("radiogroup", name="Action for Alder").get_by_label("DEFER")).to_be_checked()
    expect(page.get_by_label("Cite E02 for Alder")).to_have_attribute("aria-pressed", "false")


@pytest.mark.slow
@pytest.mark.any_database
def test_opening_the_worked_example_leaves_the_answer_untouched(sign_in):
    page = sign_in("annotator")
    page.locator("#history-choice").select_option("alder-vt-2")
    press(page, "Start this trial")
    expect(page.get_by_role("heading", level=1)).to_contain_text("alder-vt-2")
    type_json(page, "half an answer")
    press(page, "Open the worked example")
    expect(page.get_by_role("heading", level=1)).to_contain_text("alder-cc-1")
    expect(page.get_by_label("Answer as JSON")).to_have_value("half an answer")


@pytest.mark.slow
@pytest.mark.any_database
def test_a_draft_survives_a_reload_and_a_stale_tab(sign_in):
    page = sign_in("annotator")
    stale = page.context.new_page()
    stale.goto(page.url)
    type_json(page, "from the first tab")
    expect(page.locator("#draft-status")).to_have_text("Draft saved")
    type_json(stale, "from the stale tab")
    expect(stale.locator("#draft-conflict")).to_be_visible()
    press(stale, "Use the other answer")
    expect(stale.locator("#answer")).to_have_value("from the first tab")
    page.reload()
    expect(page.locator("#answer")).to_have_value("from the first tab")


@pytest.mark.slow
@pytest.mark.any_database
def test_a_failed_save_is_visible_and_nothing_is_lost(sign_in):
    page = sign_in("annotator")
    page.on("dialog", lambda dialog: dialog.accept())
    page.route(re.compile("/(draft|score)/$"), lambda route: route.abort())
    type_json(page, "typed while offline")
    expect(page.locator("#draft-status")).to_contain_text("Not saved")
    press(page, "Score this response")
    expect(page.locator("#request-failed")).to_contain_text("did not answer")
    page.reload()
    expect(page.locator("#answer")).to_have_value("typed while offline")
    page.unroute_all()
    expect(page.locator("#draft-status")).to_have_text("Draft saved")


@pytest.mark.slow
@pytest.mark.any_database
def test_a_click_on_score_is_not_lost_to_typed_ids_and_a_later_change_is_pointed_out(sign_in):
    page = sign_in("annotator")
    page.get_by_label("Type an id: evidence for Birch").fill(" ".join(f"E{number:02}" for number in range(1, 16)))
    press(page, "Score this response")
    expect(page.locator("#scored-answer")).to_contain_text("E15")
    expect(page.locator("#answer-changed")).to_be_hidden()
    page.get_by_label("Cite E01 for Alder").click()
    expect(page.locator("#answer-changed")).to_be_visible()
