import pytest
from playwright.sync_api import expect

from tests.support.samples import CORPUS_PATH, WORKED_TRIAL


@pytest.mark.slow
def test_a_key_edited_to_disagree_is_dropped_from_the_tables_by_a_real_worker(service, sign_in):
    page = sign_in("author", name="ava")
    page.get_by_role("link", name="Admin").click()
    page.get_by_role("link", name="Upload a corpus").click()
    page.get_by_label("Corpus file").set_input_files(CORPUS_PATH)
    page.get_by_role("button", name="Upload").click()
    expect(page.locator("#corpus-checks")).to_contain_text("PASS")

    page.get_by_role("link", name="Browse its 4 histories").click()
    page.get_by_role("link", name="alder-cc-1").click()
    page.locator("[name=key0-action]").select_option("RETAIN")
    page.get_by_role("button", name="Add a fact").click()
    for field, value in {"record": "E05", "project": "Cedar", "premise": "P_DEADLINE", "value": "3"}.items():
        page.locator(f"[name=facts-7-{field}]").fill(value)
    page.get_by_role("button", name="Save the history").click()
    expect(page.locator(".messagelist")).to_contain_text("It is unscorable")
    expect(page.locator("[name=facts-6-project]")).to_have_value("Cedar")

    page.goto(f"{service.url}/checks/?corpus=alder-sample")
    expect(page.locator("#checks")).to_contain_text("left out of both tables: alder-cc-1")
    expect(page.locator("#oracle tbody tr").first).to_contain_text("3/3")
    api = service.client_of("ava")
    checks = api.fresh_checks("alder-sample")
    assert {row["histories"] for row in checks["oracle"] + checks["baselines"]} == {3}
    assert api.post("sessions/", json=WORKED_TRIAL | {"corpus": "alder-sample"}).status_code == 409
    page.goto(f"{service.url}/admin/trials/history/?checks=unscorable")
    expect(page.locator("#result_list tbody th")).to_have_text(["alder-cc-1"])
