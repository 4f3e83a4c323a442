"""A paid study on phones, from the form to the payments, against a stand-in platform."""

import csv
import io
import time
import zipfile
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.browser.steps import PHONE, expect_heading, press, qualifying_answer, type_json
from tests.support.looks import faults_in_every_look
from tests.support.platform import Platform
from tests.support.samples import WORKED_ANSWER, private_document
from tests.support.service import wait_for
from trials.core.studies.protocol import PER_ATTEMPT, ROUNDS
from trials.core.studies.recruitment import LONG_AWAY_SECONDS

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

# Every platform id begins with this.
MARK = "5fa7c0de"
ROUND = ROUNDS["labelled"].histories
WAYS_BACK = {"finish": "DONE", "decline": "DECLINED", "fail to qualify": "SCREENED"}


def id_of(name):
    """In the form of Prolific's."""
    return (MARK + name.encode().hex()).ljust(24, "0")[:24]


@pytest.fixture(scope="module")
def admin(service):
    client = service.client("root", "admin")
    client.post("corpora/", json=private_document(2)).raise_for_status()
    return client


@pytest.fixture
def platform():
    with Platform() as running:
        yield running


class Person:
    """Someone who comes from the platform, in a browser of their own."""

    def __init__(self, open_page, platform, name, **options):
        self.id = id_of(name)
        self.page = open_page(f"{platform.url}?person={self.id}", **options)
        self.page.get_by_role("link", name="Take part").click()

    def consent(self):
        press(self.page, "Start")
        press(self.page, "I agree")

    def send(self, text):
        press(self.page, "Your answer")
        type_json(self.page, text)
        press(self.page, "Submit final answer")

    def try_to_qualify(self, answers):
        for number, text in enumerate(answers, 1):
            press(self.page, "Continue")
            expect_heading(self.page, f"Qualification trial {number} of 3")
            self.send(text)
            if text == "no idea":
                press(self.page, "Submit it as it is")
            expect(self.page.locator("[data-outcome=primary]")).to_be_in_viewport()
            expect(self.page.get_by_role("button", name="Show the right answer")).to_be_visible()
        self.page.get_by_role("link", name="Continue").click()

    def qualify(self):
        self.consent()
        self.try_to_qualify(map(qualifying_answer, ROUND[:PER_ATTEMPT]))
        press(self.page, "Continue")

    def answer(self, trials, of):
        for number in range(1, trials + 1):
            expect_heading(self.page, f"Trial {number} of {of}")
            self.send("no idea")
            press(self.page, "Submit it as it is")

    def go_back(self, code):
        expect(self.page.locator("#completion-code")).to_have_text(code)
        self.page.get_by_role("link", name="Return to Prolific").click()
        expect_heading(self.page, "Submission received")
        self.page.close()


def design_and_lock(page, platform, look_at):
    page.get_by_role("link", name="Design a study").click()
    page.get_by_label("Short name").fill("paid")
    page.get_by_label("Corpus").select_option("private")
    page.get_by_label("Readers", exact=True).fill("6")
    page.get_by_label("Trials per reader").fill("2")
    page.get_by_label("Readers come from").select_option("Prolific")
    page.get_by_label("Minutes until idle").fill("1")
    for ending, code in WAYS_BACK.items():
        page.get_by_label(f"Send those who {ending} to").fill(f"{platform.url}/complete?cc={code}")
    page.get_by_label("Consent text").fill("Your answers will be published under a pseudonym.")
    expect(page.locator("#address-to-come")).to_contain_text("?PROLIFIC_PID={{%PROLIFIC_PID%}}&SESSION_ID=")
    look_at(page, "crowd-form")
    for button in ("Save the protocol", "Lock the study", "Lock it for good"):
        press(page, button)
    platform.study_address = page.locator("#join-address").inner_text()


def every_file(admin, slug):
    """The text of each result, and of each file in the bundle."""
    route = f"studies/{slug}/"
    wait_for(lambda: admin.get(f"{route}bundle.zip").status_code == 200)
    with zipfile.ZipFile(io.BytesIO(admin.get(f"{route}bundle.zip").content)) as bundle:
        texts = [bundle.read(name).decode() for name in bundle.namelist()]
    parts = ("", "results.csv", "results.jsonl", "report/", "readers/", "amendments/", "integrity.csv")
    return texts + [admin.get(route + part).text for part in parts]


def test_twelve_people_fill_six_seats_through_one_link(service, admin, platform, sign_in, open_page):
    faults = []

    def look_at(page, name):
        faults.extend(faults_in_every_look(page, name))

    def arrives(name):
        return Person(open_page, platform, name, **PHONE)

    coordinator = sign_in("admin", start="/", **PHONE)
    design_and_lock(coordinator, platform, look_at)

    pauses = arrives("pauses")
    look_at(pauses.page, "crowd-join")
    pauses.qualify()
    pauses.answer(1, of=2)
    expect_heading(pauses.page, "Trial 2 of 2")
    press(pauses.page, "Pause")
    expect(pauses.page.get_by_text("Come back within 1 minute")).to_be_visible()
    look_at(pauses.page, "crowd-paused")
    vanishes = arrives("vanishes")
    vanishes.consent()
    expect(vanishes.page.get_by_role("heading", name="Qualification round")).to_be_visible()
    vanishes.page.close()

    declines = arrives("declines")
    press(declines.page, "Start")
    look_at(declines.page, "crowd-consent")
    declines.page.get_by_role("link", name="I do not agree").click()
    look_at(declines.page, "crowd-decline")
    press(declines.page, "Leave the study")
    look_at(declines.page, "crowd-way-back")
    declines.go_back("DECLINED")

    fails = arrives("fails")
    fails.consent()
    for _ in range(2):
        fails.try_to_qualify(["no idea"] * PER_ATTEMPT)
    fails.go_back("SCREENED")

    def takes_part(name, share):
        person = arrives(name)
        person.qualify()
        person.answer(share, of=share)
        person.go_back("DONE")

    for number in range(4):
        takes_part(f"steady{number}", 2)
    expect(coordinator.locator("#readers").get_by_text("idle")).to_have_count(2, timeout=90_000)
    look_at(coordinator, "crowd-progress")
    takes_part("heir", 1)
    takes_part("heiress", 2)
    for name in ("late", "later"):
        page = arrives(name).page
        expect(page.locator("#join-refusal")).to_contain_text("Please return your submission")
    look_at(page, "crowd-full")
    pauses.page.reload()
    expect(pauses.page.get_by_text("given to another reader")).to_be_visible()

    finishers = {f"steady{number}": 2 for number in range(4)} | {"heir": 1, "heiress": 2}
    codes = {"declines": "DECLINED", "fails": "SCREENED"} | dict.fromkeys(finishers, "DONE")
    assert platform.returned == {id_of(name): [code] for name, code in codes.items()}

    coordinator.get_by_role("link", name="Payments").click()
    coordinator.get_by_label("Bonus for each trial").fill("0.40")
    with coordinator.expect_download() as download:
        press(coordinator, "Download payments.csv")
    press(coordinator, "Work out the bonuses")
    owed = {"pauses": 1} | finishers
    lines = [f"{id_of(name)},{trials * 0.4:.2f}" for name, trials in owed.items()]
    assert coordinator.locator("#bonus-lines").inner_text().split() == lines
    look_at(coordinator, "crowd-payments")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    statuses = {"pauses": "replaced", "vanishes": "replaced", "declines": "declined", "fails": "unqualified"}
    statuses |= dict.fromkeys(finishers, "finished")
    assert [(row["platform_id"], row["status"], row["trials_answered"], row["bonus"]) for row in rows] == [
        (id_of(name), status, str(owed.get(name, 0)), f"{owed.get(name, 0) * 0.4:.2f}")
        for name, status in statuses.items()
    ]

    admin.post("studies/paid/close/")
    results = csv.DictReader(admin.get("studies/paid/results.csv").content.decode("utf-8-sig").splitlines())
    assert list(Counter((row["history"], row["arm"]) for row in results).values()) == [3] * 4
    assert not any(MARK in text for text in (*every_file(admin, "paid"), service.log.read_text()))
    assert not faults, "\n".join(faults)


def test_pasting_after_copying_and_leaving_is_flagged_and_using_the_form_is_not(
    service, admin, platform, sign_in, open_page
):
    protocol = {"slug": "checked", "corpus": "private", "arms": ["decision_ledger"], "trials_per_reader": 1}
    admin.post(
        "studies/",
        json=protocol | {"integrity": True, "completion_code": "DONE", "recruitment": {"id_parameter": "PROLIFIC_PID"}},
    )
    wait_for(lambda: admin.post("studies/checked/lock/").status_code == 200)
    platform.study_address = admin.get("studies/checked/").json()["address_to_paste"]

    def at_a_trial(name):
        person = Person(open_page, platform, name)
        press(person.page, "Start")
        expect(person.page.get_by_text("how many characters you copy")).to_be_visible()
        press(person.page, "I agree")
        press(person.page, "Continue")
        expect(person.page.get_by_role("tab", name="Form")).to_be_visible()
        return person.page

    def submit(page):
        page.keyboard.press("Control+Enter")
        doubt = page.get_by_role("button", name="Submit it as it is")
        done = page.get_by_text("You have answered every trial")
        expect(doubt.or_(done)).to_be_visible()
        if doubt.is_visible():
            doubt.click()
        expect(done).to_be_visible()

    paster = at_a_trial("paster")
    paster.locator("#records").select_text()
    paster.keyboard.press("Control+c")
    trial = paster.url
    paster.goto(f"{platform.url}?chat")
    paster.set_content(f"<textarea>{WORKED_ANSWER}</textarea>")
    paster.locator("textarea").select_text()
    paster.keyboard.press("Control+c")
    time.sleep(LONG_AWAY_SECONDS)
    paster.goto(trial)
    paster.get_by_role("tab", name="JSON").click()
    paster.locator("#answer").select_text()
    paster.keyboard.press("Control+v")
    expect(paster.locator("#answer")).to_have_value(WORKED_ANSWER)
    submit(paster)

    honest = at_a_trial("honest")
    honest.locator("#records .id").first.select_text()
    honest.keyboard.press("Control+c")
    honest.get_by_label("Type an id: evidence").first.press("Control+v")
    honest.get_by_role("radiogroup").first.get_by_text("REVISE").click(force=True)
    honest.get_by_role("radiogroup").last.get_by_text("RETAIN").click(force=True)
    honest.locator("[data-cites]").last.click()
    honest.get_by_role("tab", name="JSON").click()
    honest.locator("#answer").select_text()
    for keys in ("Control+x", "Control+v"):
        honest.keyboard.press(keys)
    submit(honest)

    coordinator = sign_in("admin", start="/studies/checked/")
    first, second = coordinator.locator("#readers tbody tr").all()
    expect(first.locator("[data-flag]")).to_have_text(["copied the packet", "pasted an answer", "left after copying"])
    expect(second.locator("[data-flag]")).to_have_count(0)
    faults = faults_in_every_look(coordinator, "crowd-flags")
    coordinator.get_by_role("link", name="R01").click()
    faults += faults_in_every_look(coordinator, "crowd-reader")
    coordinator.get_by_label("Why").fill("Pasted after leaving.")
    press(coordinator, "Exclude this reader")
    coordinator.get_by_role("link", name="Amendments and log").click()
    expect(coordinator.locator("#log")).to_contain_text("amendment: exclusion")

    admin.post("studies/checked/close/")
    logs = (coordinator.content(), service.log.read_text())
    assert not any(MARK in text for text in (*every_file(admin, "checked"), *logs))
    assert not faults, "\n".join(faults)


def test_an_open_page_keeps_saying_so_until_the_first_answer(admin, platform, open_page):
    protocol = {"slug": "held", "corpus": "private", "arms": ["decision_ledger"], "consent": "Agree?"}
    admin.post("studies/", json=protocol | {"completion_code": "DONE", "recruitment": {"id_parameter": "PROLIFIC_PID"}})
    wait_for(lambda: admin.post("studies/held/lock/").status_code == 200)
    platform.study_address = admin.get("studies/held/").json()["address_to_paste"]
    page = Person(open_page, platform, "waits").page
    page.clock.install()
    press(page, "Start")
    expect(page.get_by_text("is erased 90 days after the study closes")).to_be_visible()
    page.wait_for_load_state()
    with page.expect_response("**/still-open/") as reply:
        page.clock.fast_forward(60_000)
    assert reply.value.status == 204
