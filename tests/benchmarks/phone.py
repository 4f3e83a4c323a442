"""A study on whole threads, answered by tapping, in a browser of a phone's size that is slowed to a phone's speed."""

import json
import time
from collections import defaultdict
from contextlib import contextmanager
from statistics import median

from playwright.sync_api import sync_playwright

from tests.benchmarks.stage import bench, store
from tests.browser.steps import PHONE, press
from tests.support.programs import chromium
from tests.support.service import wait_for
from trials.core import load_corpus

TRIALS = 4
SLOWED = 4
STUDY = {"slug": "long", "corpus": "long", "arms": ["full_history"], "readers": 1, "overlap": 1}
STUDY |= {
    "trials_per_reader": TRIALS,
    "qualification": False,
    "completion_code": "DONE",
    "recruitment": {"id_parameter": "id"},
}
FIELDS = ("decisive_premise_ids", "unresolved_premise_ids")
_CAN_BE_TAPPED = """(selector) => {
    const { x, y, width, height } = document.querySelector(selector).getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2)?.matches(selector);
}"""
_LATEST = "from trials.models import TrialSession as S; print(S.objects.latest('opened_at').history.name)"


class Phone:
    def __init__(self, page):
        self.page = page
        self.seconds = defaultdict(list)

    @contextmanager
    def timing(self, what):
        started = time.perf_counter()
        yield
        self.page.evaluate("() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
        self.seconds[what].append(time.perf_counter() - started)

    def tap(self, selector):
        """At its place on the screen. Playwright's own checks would take longer than the page does."""
        box = self.page.evaluate("(selector) => document.querySelector(selector).getBoundingClientRect()", selector)
        self.page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def until(self, selector):
        self.page.wait_for_function("(selector) => document.querySelector(selector)", arg=selector)

    def cite(self, record, decision):
        row = f'[data-record="{record}"]'
        button = f'{row} [data-cites="{decision}"]'
        self.page.evaluate("() => document.getElementById('find').select()")
        with self.timing("finding a message"):
            self.page.keyboard.insert_text(record)
            self.until(f"{row}[aria-current]")
            self.page.wait_for_function(_CAN_BE_TAPPED, arg=button)
        with self.timing("citing it"):
            self.tap(button)
            self.until(f"{button}[aria-pressed=true]")

    def fill_in(self, decision, key):
        self.page.locator(f'[data-decision="{decision}"] [value={key.action}]').tap()
        wanted = {field: getattr(key, field) for field in FIELDS} | {"selected_option_id": [key.selected_option_id]}
        for field, ids in wanted.items():
            for name in filter(None, ids):
                self.page.locator(f'[data-decision="{decision}"] [data-field={field}] [data-id="{name}"]').tap()

    def answer(self, keys):
        for decision, key in keys.items():
            for record in dict.fromkeys(group[0] for group in key.needs):
                self.cite(record, decision)
        with self.timing("opening the answer"):
            self.tap("#drawer-handle")
            self.until("#answer-side.open")
        for decision, key in keys.items():
            self.fill_in(decision, key)


def phone_study():
    with bench(embedded=True) as service, sync_playwright() as playwright:
        store(service, "long", TRIALS, 10_000, "--style=thread")
        corpus = load_corpus(service.folder / "long.json")
        service.start()
        admin = service.client("root", "admin")
        admin.post("studies/", json=STUDY).raise_for_status()
        admin.post("studies/long/lock/").raise_for_status()
        link = wait_for(lambda: admin.get("studies/long/").json()["join_url"], 600)

        page = chromium(playwright).new_page(**PHONE)
        page.set_default_timeout(60_000)
        page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": SLOWED})
        page.goto(f"{link}?id=someone")
        press(page, "Start")
        phone = Phone(page)
        onward = page.get_by_role("button", name="Continue")
        for number in range(1, TRIALS + 1):
            with phone.timing("opening a trial"):
                onward.tap()
                page.wait_for_function(f"() => document.querySelector('h1')?.textContent.includes('Trial {number}')")
                phone.until("#answer-summary span")
            history = corpus.history(service.script(_LATEST).strip())
            phone.answer(history.sealed.key)
            onward = page.locator("#send")
        onward.tap()
        page.wait_for_url("**/take-part/long/")
        admin.post("studies/long/close/").raise_for_status()
        right = admin.get("studies/long/results.jsonl").text.splitlines()
    for what, seconds in phone.seconds.items():
        yield (
            f"{what}, median seconds of {len(seconds)}",
            median(seconds),
            *(("<=", 2) if what == "opening a trial" else (None, None)),
        )
    yield "fully right answers", sum(json.loads(line)["primary"] for line in right), ">=", TRIALS
