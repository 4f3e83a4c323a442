"""A memory's own words, from the admin's form to the audit."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.looks import faults_in_every_look
from tests.support.memory_server import MemoryServer
from tests.support.retelling import Reader, faithfully
from tests.support.samples import CORPUS_PATH, sample_corpus
from tests.support.service import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


def with_a_slip_and_markup(message):
    item = faithfully(message)
    if message["id"] == "E05":
        item["text"] = "<img src=x onerror=alert(1)> Something changed, as [E02] foresaw."
    return item


@pytest.fixture
def memory():
    with MemoryServer(retell=with_a_slip_and_markup) as server:
        yield server


@pytest.fixture(scope="module")
def admin(service):
    service.run("importcorpus", CORPUS_PATH)
    return service.client("root", "admin")


def test_a_person_cites_from_items(service, admin, sign_in, memory):
    service.run("addarm", f"mine={memory.url}")
    admin.post("studies/", json={"slug": "own", "corpus": "alder-sample", "arms": ["mine"], "seed": 1})
    wait_for(lambda: admin.post("studies/own/lock/").status_code == 200)
    page = sign_in("annotator", name="ann")
    admin.post("studies/own/readers/", json={"username": "ann"}).raise_for_status()
    page.goto(f"{service.url}/read/{service.client_of('ann').post('studies/own/next/').json()['id']}/")
    expect(page.locator("#records")).to_contain_text("<img src=x")
    page.get_by_label("Cite E02 for Alder").first.click()
    page.get_by_role("group", name="Option for Alder").get_by_role("button", name="RIG_B").click()
    expect(page.get_by_label("Cite E02 for Alder").last).to_have_attribute("aria-pressed", "true")
    assert json.loads(page.locator("#answer").input_value())["decisions"][0]["evidence_ids"] == ["E02"]
    assert not faults_in_every_look(page, "read-items")


def test_an_admin_registers_a_memory_and_audits_a_run_on_it(service, admin, sign_in, memory, scripted):
    scripted.draft = Reader(sample_corpus())
    page = sign_in("admin")
    faults = []
    for name, kind, address in (("theirs", "http", memory.url), ("reader", "chat", f"{scripted.url}/v1")):
        page.goto(f"{service.url}/admin/trials/endpoint/add/")
        for field, value in {"name": name, "base_url": address, "model": "one"}.items():
            page.locator(f"[name={field}]").fill(value)
        page.locator("[name=kind]").select_option(kind)
        faults += faults_in_every_look(page, "admin-memory")
        press(page, "Save the endpoint")
    protocol = {"task": "revision", "corpus": "alder-sample", "arms": ["bm25", "theirs", "theirs_sources"]}
    run = admin.post("runs/", json=protocol | {"worker": {"endpoint": "reader"}}).json()
    wait_for(lambda: admin.get(f"runs/{run['id']}/bundle.zip").status_code == 200)
    study = f"{service.url}/studies/{run['study']}"
    for name, address in (("run", f"{service.url}/runs/{run['id']}/"), ("report", f"{study}/report/")):
        page.goto(address)
        expect(page.get_by_role("main")).to_contain_text("Memory or reader")
        faults += faults_in_every_look(page, f"{name}-items")
    page.goto(f"{study}/audit/?cause=rewriting")
    faults += faults_in_every_look(page, "audit-items")
    page.locator("tbody a[href*='/audit/']").first.click()
    expect(page.locator(".traced", has_text="Something changed")).to_contain_text("E05")
    assert not faults + faults_in_every_look(page, "decision-items")
