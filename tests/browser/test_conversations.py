"""A file in LoCoMo's shape, from its upload to its figures, with a real worker and a scripted reader."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.conversations import errata, gold_reader, locomo, search_by_overlap
from tests.support.looks import faults_in_every_look
from tests.support.memory_server import MemoryServer
from tests.support.service import wait_for

REGISTER = """
from trials.services.runs import catalogue
catalogue.save_endpoint(actor=None, name="chat", kind="chat", model="scripted", base_url="{model}/v1")
catalogue.save_endpoint(actor=None, name="mine", kind="http", base_url="{memory}")
"""


@pytest.fixture
def memory(service, scripted):
    with MemoryServer() as server:
        service.script(REGISTER.format(model=scripted.url, memory=server.url))
        yield search_by_overlap(server)


@pytest.mark.slow
def test_it_is_uploaded_run_and_read(service, sign_in, scripted, memory, tmp_path):
    scripted.draft = gold_reader(locomo())
    page = sign_in("admin")
    page.goto(f"{service.url}/runs/new/?task=conversations")
    expect(page.get_by_text("No suite of conversations is stored.")).to_be_visible()
    page.goto(f"{service.url}/admin/trials/recallsuite/add/")
    for field, document in (("file", locomo()), ("errata", errata())):
        (tmp_path / f"{field}.json").write_text(json.dumps(document))
        page.locator(f"[name={field}]").set_input_files(tmp_path / f"{field}.json")
    press(page, "Upload")
    faults = faults_in_every_look(page, "conversations-suite")
    page.goto(f"{service.url}/runs/new/")
    page.get_by_role("link", name="Conversations").click()
    page.get_by_label("mine", exact=True).check()
    faults += faults_in_every_look(page, "conversations-form")
    press(page, "Freeze and start")
    by_category = page.get_by_role("region", name="Token F1 by category", exact=True)
    expect(page.locator("#run-status")).to_have_text("finished", timeout=120_000)
    wait_for(lambda: by_category.count() or not page.reload())  # The tables come a moment after the last trial.
    expect(by_category).to_contain_text("categories 1 to 4 (16)")
    faults += faults_in_every_look(page, "conversations-run")
    with page.expect_download() as download:
        page.get_by_role("link", name="mine: hypotheses.jsonl").click()
    assert len(download.value.path().read_text().splitlines()) == 19
    page.locator("#trial-1").click()
    expect(page.get_by_text("Evidence recall")).to_be_visible()
    faults += faults_in_every_look(page, "conversations-trial")
    assert len(memory.sent_to("add")) == 3
    assert not faults, "\n".join(faults)
