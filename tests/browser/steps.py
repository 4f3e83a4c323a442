import json

from playwright.sync_api import expect

from trials.core import build_packet, illustrative_corpus
from trials.core.tasks.revision.solver import oracle_answer

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_json(page, text):
    page.get_by_role("tab", name="JSON").click()
    page.get_by_label("Answer as JSON").fill(text)


def qualifying_answer(name):
    history = illustrative_corpus().history(name)
    return oracle_answer(
        history.public, history.sealed.logic, build_packet("decision_ledger", history.public)
    ).as_text()


def expect_heading(page, text):
    expect(page.get_by_role("heading", level=1)).to_contain_text(text)


def another_tab(page, address=None):
    tab = page.context.new_page()
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.goto(address or page.url)
    tab.get_by_role("tab", name="Form").wait_for(state="attached")
    return tab


def shown_answer(page):
    return json.loads(page.locator("#answer").input_value())["decisions"]
