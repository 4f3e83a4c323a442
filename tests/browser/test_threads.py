"""A thread, from the Guide to the editor."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.agents import asking, reader_of, search_as
from tests.support.looks import faults_in_every_look
from tests.support.natural import Models, irc_log, private_threads
from tests.support.service import wait_for
from tests.support.threads import Reader, oven_document
from trials.core import load_corpus
from trials.core.tasks.revision.files.corpus import parse_corpus

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


@pytest.fixture(scope="module")
def admin(service):
    client = service.client("root", "admin")
    client.post("corpora/", json=oven_document()).raise_for_status()
    wait_for(lambda: client.get("corpora/oven/checks/").status_code == 200)
    return client


def test_the_guide_leads_to_a_trial_that_its_answer_solves(service, sign_in):
    page = sign_in("annotator")
    page.goto(f"{service.url}/guide/")
    page.get_by_role("link", name="the Guide to threads").click()
    worked_answer = page.locator("#worked-answer").inner_text()
    faults = faults_in_every_look(page, "guide-threads")
    press(page, "Try it yourself, on the whole thread")
    page.get_by_role("tab", name="JSON").click()
    page.locator("#answer").fill(worked_answer)
    press(page, "Score this response")
    expect(page.locator("[data-outcome=primary]")).to_have_text("1")
    assert not faults


def test_a_person_answers_in_the_form_with_the_threads_own_options(service, admin, sign_in):
    page = sign_in("author")
    page.goto(f"{service.url}/read/")
    page.get_by_label("Corpus").select_option("oven")
    expect(page.get_by_role("combobox", name="Packet")).not_to_contain_text("Decision ledger")
    page.get_by_role("combobox", name="Packet").select_option("full_history")
    press(page, "Start this trial")
    page.get_by_role("group", name="Option for Alder").get_by_role("button", name="O_RACK").click()
    page.get_by_label("Cite R1 for Alder").click()
    assert '"O_RACK"' in page.locator("#answer").input_value()
    assert not faults_in_every_look(page, "read-thread")


def test_an_author_sees_the_labels_and_edits_a_message(service, admin, sign_in):
    page = sign_in("admin")
    faults = []
    for name, path in (("checks", "/checks/?corpus=oven"), ("bench", "/bench/?corpus=oven&history=oven")):
        page.goto(service.url + path)
        faults += faults_in_every_look(page, f"{name}-thread")
    page.goto(f"{service.url}/admin/trials/history/?q=bakery")
    page.locator("#result_list").get_by_role("link", name="oven").first.click()
    faults += faults_in_every_look(page, "editor-thread")
    page.locator("[name=messages-7-text]").fill("The cake has gone.")
    press(page, "Save the history")
    assert "The cake has gone." in admin.get("corpora/oven/export/").text
    assert not faults


@pytest.mark.parametrize("form", ["/studies/-/new/", "/runs/new/?task=revision"])
def test_choosing_a_thread_corpus_offers_arms_and_a_cap_for_threads(service, sign_in, form):
    service.script(
        "from trials.models import Endpoint; from trials.services.corpora import managing; managing.thread_corpus(); "
        "Endpoint.objects.get_or_create(name='chat', kind='chat', model='m', base_url='http://127.0.0.1:1/v1')"
    )
    page = sign_in("admin", start=form)
    page.get_by_label("Corpus").first.select_option("illustrative-thread")
    assert [box.get_attribute("value") for box in page.locator("[name=arms]:checked").all()] == [
        "bm25",
        "keyword_tracker",
    ]
    expect(page.locator("[name=arms][value=decision_ledger]")).to_be_hidden()
    expect(page.locator("[name=word_cap]")).to_have_value("2048")


def test_a_run_on_a_reference_corpus_is_started_and_explained(service, sign_in, scripted):
    scripted.draft = Reader(load_corpus("threads-s"))
    service.script(
        "from trials.models import Endpoint; "
        f"Endpoint.objects.create(name='perfect', kind='chat', model='m', base_url='{scripted.url}/v1')"
    )
    page = sign_in("coordinator", start="/runs/new/?task=revision")
    page.get_by_label("Corpus").first.select_option("threads-s")
    for model in page.locator("[name=worker]").all():
        model.set_checked(model.get_attribute("value") == "perfect")
    faults = faults_in_every_look(page, "run-form-threads")
    press(page, "Freeze and start")
    expect(page.locator("#run-status")).to_have_text("finished", timeout=120_000)
    expect(page.get_by_role("region", name="Fully right answers by level").first).to_contain_text("paraphrase")
    faults += faults_in_every_look(page, "run-threads")
    page.get_by_role("link", name="Explain").click()
    expect(page.get_by_role("heading", name="What to fix first")).to_be_visible()
    faults += faults_in_every_look(page, "explain")
    page.get_by_role("link", name=re.compile("^h-")).first.click()
    expect(page.locator(".lost").first).to_be_visible()
    faults += faults_in_every_look(page, "explain-history")
    assert not faults, "\n".join(faults)


def test_searches_are_set_side_by_side_and_their_queries_audited(service, admin, sign_in, scripted):
    reader = reader_of(parse_corpus(json.dumps(oven_document()).encode()))
    search_as(scripted, asking("policy", "Decided", "Alder", "Leeds job", "trays"), reader)
    service.script(
        "from trials.models import Endpoint; "
        f"Endpoint.objects.create(name='searcher', kind='chat', model='m', base_url='{scripted.url}/v1', "
        "options={'price': {'input': 1, 'output': 2}})"
    )
    page = sign_in("admin", start="/runs/new/?task=revision")
    page.get_by_label("Corpus").first.select_option("oven")
    ticked = {"searcher", "grep", "bm25", "nn_full", "once", "checklist", "agent"}
    for box in page.locator("[name=worker], [name=arms]:visible, [name=search]").all():
        box.set_checked(box.get_attribute("value") in ticked)
    faults = faults_in_every_look(page, "run-form-searches")
    press(page, "Freeze and start")
    expect(page.get_by_role("region", name=re.compile("gain over the checklist"))).to_be_visible(timeout=120_000)
    faults += faults_in_every_look(page, "experiment-searches")
    row = service.script(
        "from trials.models import AuditRow; row = AuditRow.objects.latest('pk'); print(row.study.slug, row.pk)"
    )
    page.goto("{}/studies/{}/audit/{}/".format(service.url, *row.split()))
    page.locator(".searches summary").first.click()
    expect(page.locator(".searches details[open]")).to_contain_text("[P1]")
    faults += faults_in_every_look(page, "audit-searches")
    assert not faults, "\n".join(faults)


def test_an_author_weaves_in_a_chat_and_has_the_threads_reworded(service, sign_in, scripted, tmp_path):
    (tmp_path / "log.txt").write_bytes(irc_log())
    page = sign_in("author", start="/admin/trials/corpus/generate/")
    for name, value in {
        "name": "chatty",
        "families": "2",
        "messages": "300",
        "seed": "private",
        "background_share": "0.3",
    }.items():
        page.locator(f"[name={name}]").fill(value)
    page.locator("[name=style]").select_option("thread")
    page.locator("[name=background]").set_input_files(tmp_path / "log.txt")
    press(page, "Generate")
    page.get_by_role("link", name="without").click(timeout=120_000)
    faults = faults_in_every_look(page, "private-download")
    page.get_by_label("Include the private chat").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.suggested_filename == "chatty.public.json"
    page.go_back()

    scripted.draft = Models(private_threads())
    service.script(
        "from trials.models import Endpoint; "
        f"Endpoint.objects.create(name='a-writer', kind='chat', model='m', base_url='{scripted.url}/v1')"
    )
    page.get_by_role("link", name="Reword it").click()
    press(page, "Estimate the cost")
    expect(page.get_by_role("status").filter(has_text="messages to reword")).to_be_visible()
    faults += faults_in_every_look(page, "reword")
    press(page, "Start")
    expect(page.get_by_text("Families kept: 2")).to_be_visible(timeout=120_000)
    faults += faults_in_every_look(page, "reworded-corpus")
    assert not faults, "\n".join(faults)
