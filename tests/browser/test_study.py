import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import expect_heading, press, qualifying_answer, type_json
from tests.support.looks import faults_in_every_look, faults_of
from trials.core import ARMS
from trials.core.studies.protocol import PER_ATTEMPT, ROUNDS


def design_and_lock(page):
    page.get_by_role("link", name="Research").click()
    page.get_by_role("link", name="Design a study").click()
    page.get_by_label("Short name").fill("spring")
    page.get_by_label("Trials per reader").fill("40")
    expect(page.locator("#plan")).to_contain_text("allows 16 trials a person, not 40")
    page.get_by_label("Trials per reader").fill("2")
    page.get_by_label("Readers", exact=True).fill("3")
    page.get_by_label("Consent text").fill("Your answers will be published under a pseudonym.")
    page.get_by_text("More settings").click()
    page.get_by_label("Completion code").fill("WELL-DONE")
    page.get_by_label("Seed").fill("3")
    expect(page.locator("[data-plan]")).to_have_text(["3", "2"])
    faults = faults_in_every_look(page, "study-form")
    press(page, "Save the protocol")

    page.get_by_role("link", name="Preview as a reader").click()
    press(page, "Start a preview trial")
    expect_heading(page, "Preview trial")
    press(page, "Pause")  # Which leaves only once the draft is saved.
    expect(page.get_by_role("button", name="Lock the study")).to_be_visible()
    faults += faults_in_every_look(page, "study-design")
    press(page, "Lock the study")
    faults += faults_in_every_look(page, "study-lock")
    press(page, "Lock it for good")
    expect(page.locator("#lock-hash")).to_have_text(re.compile("[0-9a-f]{64}"))
    return faults


def join(page):
    press(page, "Sign in")
    press(page, "I agree")
    for number, name in enumerate(ROUNDS["labelled"].histories[:PER_ATTEMPT], 1):
        press(page, "Continue")
        expect_heading(page, f"Qualification trial {number} of 3")
        type_json(page, qualifying_answer(name))
        press(page, "Submit final answer")
        expect(page.locator("[data-outcome=primary]")).to_have_text("1")
    page.get_by_role("link", name="Continue").click()
    press(page, "Continue")
    expect_heading(page, "Trial 1 of 2")


def answer_by_keyboard(page, action_key):
    expect(page.get_by_role("tab", name="Form")).to_be_visible()
    for key in ("1", action_key, "o", "j", "x", "p", "Space", "2", "a", "o", "p", "Space", "x"):
        page.keyboard.press(key)
    first, second = json.loads(page.locator("#answer").input_value())["decisions"]
    assert first["evidence_ids"] == ["E01"]
    assert len(first["decisive_premise_ids"]) == 1
    assert second["evidence_ids"] == ["E01"]
    page.keyboard.press("Control+Enter")


def draft_survives_everything(service, open_page, page, link):
    type_json(page, "half typed 影")
    expect(page.locator("#draft-status")).to_have_text("Draft saved")
    page.reload()
    expect(page.locator("#answer")).to_have_value("half typed 影")
    press(page, "Pause")
    expect(page.locator("main > .notice").first).to_contain_text("Paused")
    service.stop()
    service.start()
    page = open_page(link)  # Another browser, which has kept nothing.
    press(page, "Sign in")
    press(page, "Continue")
    expect(page.locator("#answer")).to_have_value("half typed 影")
    press(page, "Submit final answer")
    expect(page.locator("#doubt")).to_contain_text("line 1, column 1")
    return page


@pytest.mark.slow
def test_a_study_runs_from_the_form_to_the_audit(service, sign_in, open_page):
    coordinator = sign_in("coordinator")
    faults = design_and_lock(coordinator)
    coordinator.get_by_label("How many").fill("3")
    press(coordinator, "Make invite links")
    expect(coordinator.locator(".invite")).to_have_count(3)
    links = coordinator.locator(".invite").all_inner_texts()
    faults += faults_in_every_look(coordinator, "study-invites")
    coordinator.get_by_role("link", name="Back to the study").click()

    for link, action_key in zip(links, "asa", strict=True):
        page = open_page(link)
        join(page)
        if link == links[0]:
            page = draft_survives_everything(service, open_page, page, link)
            page.get_by_text("Report a problem").click()
            page.get_by_label("What is wrong").fill("The second note is hard to follow.")
            press(page, "Send the report")
            expect(page.get_by_text("Your report has been sent")).to_be_visible()
            faults += faults_in_every_look(page, "study-trial")
            press(page, "Submit it as it is")
        else:
            answer_by_keyboard(page, action_key)
        expect_heading(page, "Trial 2 of 2")
        assert not [
            word for word in (*ARMS, "-cc-", "-we-", "-se-", "-vt-") if word in page.locator("main").inner_text()
        ]
        answer_by_keyboard(page, action_key)
        expect(page.locator("#completion-code")).to_have_text("WELL-DONE")
    faults += faults_in_every_look(page, "study-done")

    expect(coordinator.locator("[data-total=answered]")).to_have_text("6 of 6")
    expect(coordinator.locator("#progress")).to_contain_text("hard to follow")
    faults += faults_in_every_look(coordinator, "study-progress")
    coordinator.get_by_role("link", name="Close the study").click()
    press(coordinator, "Close it for good")
    expect(coordinator.locator("#flow")).to_contain_text(re.compile(r"Planned\s*6"))
    coordinator.get_by_role("link", name="Audit", exact=True).click()
    coordinator.get_by_label("Trials").select_option("all")
    coordinator.get_by_label("Cause").first.select_option("format")
    press(coordinator, "Filter")
    expect(coordinator.locator("#decisions tbody tr")).to_have_count(2)
    coordinator.locator("#decisions tbody a").first.click()
    expect(coordinator.locator("#packet .missing").first).to_be_visible()
    assert not faults, "\n".join(faults)


@pytest.mark.slow
@pytest.mark.any_database
def test_the_demo_opens_on_an_audit_of_simulated_readers(idle_service, tmp_path, open_page):
    def look_at(name):
        faults.extend(faults_in_every_look(page, name))

    idle_service.start(command="demo")
    page = open_page(re.search(r"http://\S+/link/\S+", idle_service.log.read_text())[0])
    faults = []
    press(page, "Sign in")
    expect_heading(page, "SIMULATED readers")
    look_at("audit")
    page.goto(f"{idle_service.url}/studies/demo/audit/?cause=retrieval")
    page.locator("#decisions tbody a").first.click()
    look_at("decision")
    page.get_by_role("link", name="Adjudication").click()
    look_at("queue")
    page.locator("#queue tbody a").first.click()
    look_at("cell")
    page.get_by_role("link", name="Key wrong: correct it").click()
    look_at("correction")
    page.get_by_role("link", name="Amendments and log").click()
    look_at("amendments")
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.locator("#agreement")).to_be_visible()
    look_at("report")
    with page.expect_download() as download:
        page.get_by_role("link", name="Report as HTML").click()
    download.value.save_as(tmp_path / "report.html")
    faults += faults_of(open_page((tmp_path / "report.html").as_uri(), color_scheme="dark"), "report-file-dark")
    page.get_by_role("main").get_by_role("link", name="Compare").click()
    look_at("compare")
    assert not faults, "\n".join(faults)
