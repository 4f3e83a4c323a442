"""A run from the browser, carried out by a real Celery worker."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.looks import faults_in_every_look, faults_of
from tests.support.service import wait_for

REGISTER = """
from trials.services.runs import catalogue
catalogue.save_endpoint(actor=None, name="reasoner", kind="chat", model="scripted", base_url="{url}/v1")
"""


@pytest.mark.slow
def test_a_run_is_started_watched_cancelled_resumed_and_read(service, sign_in, scripted):
    admin = sign_in("admin")
    admin.goto(f"{service.url}/admin/trials/endpoint/add/")
    for label, text in {"Name": "local", "Address": f"{scripted.url}/v1", "Model": "scripted"}.items():
        admin.get_by_label(label, exact=True).fill(text)
    faults = faults_of(admin, "endpoint-form")
    press(admin, "Save the endpoint")

    go_on = threading.Event()
    scripted.fault = lambda service, number: go_on.wait(60) and None if (service, number) == ("worker", 8) else None
    page = sign_in("coordinator", name="runner")
    page.get_by_role("link", name="Research").click()
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="Start a run").click()
    faults += faults_of(page, "run-form")
    press(page, "Freeze and start")
    expect(page.locator("#progress")).to_contain_text("10 of 64 trials done")
    faults += faults_of(page, "run-live")
    press(page, "Cancel")
    expect(page.locator("#run-status")).to_have_text("cancelled")
    go_on.set()
    api = service.client_of("runner")
    route = page.url.removeprefix(f"{service.url}/")
    wait_for(lambda: api.get(route).json()["progress"]["done"] == 11)
    press(page, "Resume")
    expect(page.locator("#run-status")).to_have_text("finished", timeout=90_000)
    expect(page.get_by_role("region", name="Successes by mode")).to_contain_text(re.compile(r"14\s*16"))
    assert len(scripted.calls_to("worker")) == 43

    faults += faults_in_every_look(page, "run")
    page.locator("#trial-4").click()
    expect(page.get_by_role("heading", name="Screening")).to_be_visible()
    faults += faults_in_every_look(page, "run-trial")
    assert not faults, "\n".join(faults)


@pytest.mark.slow
def test_a_reasoning_model_is_run_from_the_form_and_its_error_is_tried_again(service, sign_in, scripted):
    service.script(REGISTER.format(url=scripted.url))
    scripted.fault = lambda service, number: {2: 400, 3: 429}.get(number)
    page = sign_in("coordinator", name="retrier")
    page.goto(f"{service.url}/runs/new/")
    for model in page.locator("[name=worker]").all():
        model.set_checked(model.get_attribute("value") == "reasoner")
    for mode in ("baseline", "reviewer", "combined"):
        page.locator(f"[name=modes][value={mode}]").uncheck()
    page.get_by_text("More settings").click()
    page.get_by_label("Temperature").fill("")
    page.get_by_label("Reasoning model").check()
    page.get_by_label("Extra body").fill('{"seed": 7}')
    press(page, "Freeze and start")
    expect(page.get_by_role("region", name="Successes by mode")).to_contain_text(re.compile(r"15\s*16"), timeout=90_000)
    assert scripted.requests[0].body.keys() == {"model", "messages", "max_completion_tokens", "seed"}
    faults = faults_of(page, "run-with-an-error")
    press(page, "Try the errors again")
    expect(page.get_by_role("heading", name="Amendments")).to_be_visible(timeout=90_000)
    expect(page.get_by_role("region", name="Successes by mode")).to_contain_text(re.compile(r"16\s*16"))
    faults += faults_of(page, "run-retried")
    page.locator("#trial-2").click()
    expect(page.get_by_text("after waiting")).to_be_visible()
    faults += faults_of(page, "run-trial-rate-limited")
    assert not faults, "\n".join(faults)
