"""An experiment from the browser, carried out by a real Celery worker that is killed on the way."""

from collections import Counter
from io import StringIO

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.experiments import (
    ARMS,
    PRICE,
    SKILLS,
    TRIALS,
    estimates_by_pandas,
    estimates_in,
    simulate_models,
)
from tests.support.looks import faults_in_every_look, faults_of
from tests.support.memory_server import MemoryServer
from tests.support.service import wait_for
from tests.support.threads import as_bytes, short_threads

REGISTER = """
from trials.services.runs import catalogue
for name in {names}:
    catalogue.save_endpoint(actor=None, name=name, kind="chat", model=name, base_url="{url}/v1", options={options})
"""


@pytest.fixture
def memory(service, scripted):
    """The bench then has the corpus, the three simulated models, and this memory."""
    simulate_models(scripted)
    (service.folder / "threads.json").write_bytes(as_bytes(short_threads()))
    assert service.run("importcorpus", "threads.json").returncode == 0
    service.script(REGISTER.format(names=list(SKILLS), url=scripted.url, options={"price": PRICE}))
    with MemoryServer() as server:
        service.script(
            "from trials.services.runs import catalogue\n"
            f"catalogue.save_endpoint(actor=None, name='mine', kind='http', base_url='{server.url}')"
        )
        yield server


def fill_in_the_form(page):
    page.get_by_label("Corpus").select_option("private")
    for box in page.locator("[name=arms], [name=worker]").all():
        box.set_checked(box.get_attribute("value") in [*ARMS, *SKILLS])
    page.get_by_text("More settings").click()
    for label, text in {
        "Word caps": "200 512 2048",
        "Repeats": "1",
        "Concurrency": "4",
        "Most to spend": "0.01",
    }.items():
        page.get_by_label(label).fill(text)


@pytest.mark.slow
def test_it_is_started_paused_at_its_limit_killed_resumed_and_read(service, sign_in, scripted, memory):
    page = sign_in("admin", name="experimenter")
    page.goto(f"{service.url}/runs/new/?task=revision")
    fill_in_the_form(page)
    faults = faults_in_every_look(page, "experiment-form")
    press(page, "Freeze and start")
    expect(page.get_by_role("alert")).to_contain_text("Raise the most to spend", timeout=90_000)
    faults += faults_in_every_look(page, "experiment-paused")
    scripted.fault = lambda called, number: "hang" if number >= 200 else None
    page.get_by_label("Most to spend").fill("5")
    press(page, "Resume")
    wait_for(lambda: len(scripted.requests) >= 200, 120)
    faults += faults_of(page, "experiment-live")
    address = page.url
    page.goto("about:blank")
    service.kill()
    scripted.fault = lambda called, number: None
    service.start()
    page.goto(address)
    expect(page.get_by_role("heading", name="Fully right answers, with ranks")).to_be_visible(timeout=240_000)
    faults += faults_in_every_look(page, "experiment")
    trials, summary = (
        pd.read_csv(StringIO(page.request.get(address + name).text())) for name in ("trials.csv", "summary.csv")
    )
    assert len(trials.drop_duplicates(["model", "arm", "word_cap", "history"])) == len(trials) == TRIALS
    assert estimates_in(summary) == pytest.approx(estimates_by_pandas(trials))
    assert set(Counter(m["key"] for body in memory.sent_to("add") for m in body["messages"]).values()) == {1}
    bundle = page.request.get(service.url + page.locator("#bundle-5").get_attribute("href"))
    (service.folder / "bundle.zip").write_bytes(bundle.body())
    assert service.run("verify", "bundle.zip").returncode == 0
    page.locator("#run-2").click()
    faults += faults_of(page, "experiment-run")
    page.goto(f"{service.url}/runs/")
    faults += faults_of(page, "experiment-listed")
    page.get_by_role("link", name="Compare").first.click()
    for box in page.locator("[name=study]").all()[:2]:
        box.check()
    press(page, "Compare")
    expect(page.get_by_role("region", name="fully right answers: paired")).to_contain_text("2048 minus 512")
    faults += faults_in_every_look(page, "experiment-compared")
    assert not faults, "\n".join(faults)
