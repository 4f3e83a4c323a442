import json

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import browser, open_page  # noqa: F401  (Fixtures.)
from tests.browser.steps import press, type_json
from tests.faults.conftest import READY
from tests.support.servers import Postgres
from tests.support.service import ApiClient, Service, wait_for
from tests.support.studies import PROTOCOL


def test_redis_stops_and_comes_back_empty(stage):
    crowd = stage.crowd()
    wait_for(lambda: stage.readiness() == READY)
    stage.redis.stop()
    stage.admin.post("studies/", json=PROTOCOL | {"slug": "second"})
    assert stage.admin.post("studies/second/lock/").status_code == 202
    wait_for(lambda: stage.readiness() == {"database": True, "broker": False, "worker": False})
    crowd.goes_on()
    assert crowd.statuses.keys() <= {200, 201}
    stage.redis.start()
    wait_for(lambda: stage.admin.get("studies/second/").json()["status"] == "LOCKED", 90)
    stage.nothing_was_lost(crowd)
    wait_for(lambda: stage.readiness() == READY)


@pytest.mark.parametrize("stage", ["shared checked"], indirect=True)
def test_postgresql_restarts_and_a_typed_draft_is_kept(stage, open_page):  # noqa: F811
    crowd = stage.crowd()
    page = open_page(stage.service.link("typist"))
    press(page, "Sign in")
    page.get_by_role("link", name="Account").wait_for()
    page.goto(f"{stage.service.url}/read/")
    page.get_by_role("tab", name="JSON").wait_for()
    stage.postgres.stop()
    type_json(page, "typed in the outage")
    expect(page.locator("#draft-status")).to_contain_text("Not saved")
    refused = stage.admin.get("studies/pilot/")
    assert refused.status_code == 503
    assert "Try again" in refused.json()["detail"]
    assert page.request.get(page.url).status == 503
    assert stage.readiness()["database"] is False
    stage.postgres.start()
    expect(page.locator("#draft-status")).to_have_text("Draft saved", timeout=60_000)
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator("#answer")).to_have_value("typed in the outage")
    assert crowd.statuses[503]
    stage.nothing_was_lost(crowd)


@pytest.mark.parametrize("stage", ["embedded checked"], indirect=True)
def test_a_backup_under_load_restores_from_sqlite_to_postgresql_and_back(stage, tmp_path):
    def seen_in(service):
        admin = ApiClient(service.url, stage.admin.token)
        routes = ("results.jsonl", "results.csv", "bundle.zip", "readers/")
        report = admin.get("studies/pilot/report/").json()
        return [admin.get(f"studies/pilot/{route}").content for route in routes], report, admin.fresh_checks("private")

    crowd = stage.crowd()
    confirmed = dict(crowd.acknowledged)
    assert stage.service.run("backup", tmp_path / "busy.zip").returncode == 0
    stage.nothing_was_lost(crowd)
    expected = seen_in(stage.service)
    stage.service.run("backup", tmp_path / "0.zip")
    assert "already holds data" in stage.service.run("restore", tmp_path / "0.zip").stderr
    stage.service.stop()

    postgres = stage.stack.enter_context(Postgres())
    for number, url in enumerate([postgres.url, ""]):
        with Service(tmp_path / f"copy{number}", DATABASE_URL=url, REDIS_URL="") as copy:
            restored = copy.run("restore", tmp_path / f"{number}.zip")
            assert restored.returncode == 0, restored.stderr
            copy.start()
            assert seen_in(copy) == expected
            copy.run("backup", tmp_path / f"{number + 1}.zip")
    with Service(tmp_path / "resumed", DATABASE_URL=postgres.url, REDIS_URL="") as copy:
        assert copy.run("restore", tmp_path / "busy.zip").returncode == 0
        copy.start()
        reader = ApiClient(copy.url, stage.tokens[0])
        admin = ApiClient(copy.url, stage.admin.token)
        session = reader.post("studies/pilot/next/").json()["id"]
        assert reader.post(f"sessions/{session}/submissions/", json={"answer": "after"}).status_code == 201
        admin.post("studies/pilot/close/")
        answers = {
            row["session"]: row["answer"]
            for row in map(json.loads, admin.get("studies/pilot/results.jsonl").iter_lines())
        }
        assert answers.items() >= (confirmed | {session: "after"}).items()
        assert sum(row["answered"] for row in admin.get("studies/pilot/readers/").json()["results"]) == len(answers)
