"""The tutorial on a blind study, with its own commands, and pressing only what it names."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import expect_heading, press
from tests.support.manual import DOCS
from tests.support.service import wait_for
from tests.support.tutorials import Follower

TEXT = (DOCS / "tutorials/blind-study.md").read_text()


def choose(page, *names):
    for name in names:
        assert f"**{name}**" in TEXT
        link = page.get_by_role("link", name=name, exact=True)
        page.get_by_role("button", name=name, exact=True).or_(link).click()


def design(page):
    for label, entry in re.findall(r"^\| \*\*(.+?)\*\* \| `(.+?)` \|", TEXT, re.MULTILINE):
        field = page.get_by_label(label, exact=True)
        field.select_option(entry) if label == "Corpus" else field.fill(entry)
    page.get_by_label("Qualification round").uncheck()
    gate = page.locator("#gates tbody tr")
    gate.get_by_label("Name").fill("ledger-wins")
    gate.get_by_label("Arm").select_option("Decision ledger")
    gate.get_by_label("Versus").select_option("Similarity retrieval")
    gate.get_by_label("Margin").fill("0.05")


@pytest.mark.slow
@pytest.mark.any_database
def test_the_blind_study(idle_service, open_page):
    reader = Follower("tutorials/blind-study.md", idle_service)
    reader.follow(4)
    admin = open_page(re.search(r"http://\S+/link/\S+", reader.printed)[0])
    admin.get_by_label("Username").fill("first")
    for field in admin.locator("[type=password]").all():
        field.fill("a long and odd phrase")
    choose(admin, "Create the admin", "Design a study")
    design(admin)
    choose(admin, "Save the protocol", "Lock the study", "Lock it for good", "Make invite links")

    private = open_page(admin.locator(".invite").inner_text())
    choose(private, "Sign in", "Continue")
    for number in range(1, 5):
        expect_heading(private, f"Trial {number} of 4")
        for retain in private.locator("[data-decision] [value=RETAIN]").all():
            retain.check()
        choose(private, "Submit final answer")
        press(private, "Submit it as it is")
    expect(private.get_by_text("You have answered every trial")).to_be_visible()

    choose(admin, "Back to the study", "Close the study", "Close it for good")
    expect(admin.locator("#verdicts .badge")).to_have_text("Inconclusive")
    api = idle_service.client_of("first")
    wait_for(lambda: api.get("studies/first/bundle.zip").status_code == 200)
    choose(admin, "Audit", "Report")
    with admin.expect_download() as download:
        choose(admin, "Bundle")
    download.value.save_as(reader.folder / download.value.suggested_filename)
    reader.follow()
