"""Two tabs of one trial go through seeded edits, reloads, closes, network cuts and submits."""

import json
import random
import re
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.browser.steps import another_tab, press
from tests.support.service import wait_for
from tests.support.slow_link import PoorLink

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

TRIALS = 2
_STEPS = ["edit"] * 6 + ["reload"] * 2 + ["close", "network", "network", "wait", "wait", "choose", "submit"]
# Reads the question and answers it in one go, since a reply may change it at any moment.
_CHOOSE = """(button) => {
    const text = (id) => document.getElementById(id).textContent;
    const both = [text("this-answer"), text("other-answer")];
    if (document.getElementById("draft-conflict").hidden) return null;
    document.getElementById(button).click();
    return both;
}"""
_SUBMIT = """() => {
    const isAsking = !document.getElementById("draft-conflict").hidden;
    const offered = !isAsking ? "" : document.getElementById("other-answer").textContent;
    document.getElementById("send").click();
    return [document.getElementById("answer").value, offered];
}"""


def edits_in(text):
    return set(re.findall(r"EDIT\d+", text))


class Reader:
    """Each edit cites an id of its own, so that the stored answer shows which edits were lost."""

    def __init__(self, home, link, dice):
        self.home, self.link, self.dice = home, link, dice
        self.numbers = count()
        self.trial = home.request.post(self.api("studies/tabs/next/"), headers=self.csrf()).json()["id"]
        self.address = f"{link.url}/read/{self.trial}/"
        self.tabs = [another_tab(home, self.address)]
        for key in "d2d":
            self.tabs[0].keyboard.press(key)
        self.tabs.append(another_tab(home, self.address))
        self.made = set()
        self.given_up = set()
        self.shown_last = None

    def api(self, route):
        return f"{self.link.url}/api/v1/{route}"

    def csrf(self):
        return {"X-CSRFToken": next(c["value"] for c in self.home.context.cookies() if c["name"] == "csrftoken")}

    def stored(self):
        rows = self.home.request.get(self.api(f"sessions/{self.trial}/submissions/")).json()["results"]
        return rows[0]["answer"] if rows else None

    def edit(self, tab):
        name = f"EDIT{next(self.numbers)}"
        field = tab.get_by_label("Type an id: evidence").first
        field.fill(f"{field.input_value()} {name}")
        if self.dice.random() < 0.8:
            tab.keyboard.press("Enter")
        self.made.add(name)

    def reload(self, tab):
        tab.reload()

    def close(self, tab):
        tab.close()
        self.tabs[self.tabs.index(tab)] = another_tab(self.home, self.address)

    def network(self, tab):
        self.link.loses = self.dice.choice([None, None, "requests", "replies"])

    def wait(self, tab):
        tab.wait_for_timeout(self.dice.choice([100, 400, 800]))

    def choose(self, tab):
        keeps = self.dice.random() < 0.5
        if both := tab.evaluate(_CHOOSE, "keep-this" if keeps else "take-other"):
            kept, dropped = both if keeps else reversed(both)
            self.given_up |= edits_in(dropped) - edits_in(kept)

    def submit(self, tab):
        self.shown_last, offered = tab.evaluate(_SUBMIT)
        for _ in range(2):  # The second time, past the notice that these ids are not in the packet.
            wait_for(lambda: tab.url != self.address or not tab.locator("#editor[aria-busy=true]").count())
            if tab.url == self.address and (confirm := tab.get_by_role("button", name="Submit it as it is")).count():
                confirm.click()
        if self.stored() is not None:
            self.given_up |= edits_in(offered) - edits_in(self.shown_last)  # It was on the page as they submitted.


@pytest.fixture(scope="module")
def admin(service):
    client = service.client("root", "admin")
    study = {"slug": "tabs", "corpus": "illustrative", "arms": ["decision_ledger"], "feedback": "immediate"}
    client.post("studies/", json=study | {"readers": 40, "overlap": 20}).raise_for_status()
    wait_for(lambda: client.post("studies/tabs/lock/").status_code == 200)
    return client


@pytest.mark.parametrize("seed", range(3))
def test_the_stored_answer_is_the_one_shown_and_no_edit_is_lost_unasked(service, admin, open_page, seed):
    dice = random.Random(seed)
    with PoorLink(service.port) as link:
        home = open_page(admin.post("studies/tabs/invites/", json={}).json()["link"].replace(service.url, link.url))
        press(home, "Sign in")
        expect(home.get_by_role("button", name="Continue")).to_be_visible()
        for _ in range(TRIALS):
            link.loses = None
            reader = Reader(home, link, dice)
            steps = [dice.choice([step for step in _STEPS if step != "submit"]) for _ in range(10)]
            steps += dice.choices(_STEPS, k=15)
            for step in steps:
                getattr(reader, step)(dice.choice(reader.tabs))
                if step == "submit" and reader.stored() is not None:
                    break
            link.loses = None
            tab = dice.choice(reader.tabs)
            for _ in range(10):
                if reader.stored() is None:
                    reader.choose(tab)
                    reader.submit(tab)
            assert json.loads(reader.stored()) == json.loads(reader.shown_last), steps
            assert reader.made - reader.given_up <= edits_in(reader.stored()), steps
            for tab in reader.tabs:
                tab.close()
