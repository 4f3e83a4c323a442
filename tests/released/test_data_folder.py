"""The data folder that release 0.1 wrote opens whole, and all that was under way in it goes on."""

import hashlib
import json
import sqlite3
import zipfile
import zlib
from contextlib import closing

import pytest
import requests

from tests.released.home import HOME, KNOWN, released_bench
from tests.released.later import upgrade
from tests.released.record import DRAFT, MEMORY_PORT, PASSWORD, RUNS, answer_next, model_server, send_form
from tests.support.memory_server import MemoryServer
from tests.support.service import ApiClient, wait_for
from trials.core.formats import jsontext

pytestmark = [pytest.mark.slow, pytest.mark.any_database]
RENAMED_KINDS = {"arm": "http"}


@pytest.fixture(scope="module", params=["this release", "a later release"])
def bench(tmp_path_factory, request):
    with released_bench(tmp_path_factory.mktemp("released")) as service, model_server(), MemoryServer(port=MEMORY_PORT):
        if request.param == "a later release":
            upgrade(service)
        service.start()
        yield service


def client(bench, name="coco"):
    return ApiClient(bench.url, KNOWN["tokens"][name])


def tables_in(folder):
    with closing(sqlite3.connect(folder / "home/revbench.sqlite3")) as database:
        database.row_factory = sqlite3.Row
        names = [row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = {name: list(map(dict, database.execute(f"SELECT * FROM {name} ORDER BY rowid"))) for name in names}
        triggers = {row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")}
    return tables, triggers


def as_before(now, before):
    """`now`, less any field that a later release has added. A gate's sentence and the limits may be reworded."""
    if isinstance(now, dict) and isinstance(before, dict):
        now = now | {prose: before[prose] for prose in ("sentence", "limits") if now.get(prose) and prose in before}
        return {key: as_before(now[key], before[key]) for key in before if key in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(as_before, now, before))
    return now


def verified(bench, slug, lock_hash):
    def built():
        reply = client(bench).get(f"studies/{slug}/bundle.zip")
        return reply.status_code == 200 and reply.content

    (bench.folder / f"{slug}.zip").write_bytes(wait_for(built))
    return bench.run("verify", f"{slug}.zip", "--lock-hash", lock_hash)


def test_migrating_keeps_every_row_and_trigger(tmp_path):
    with released_bench(tmp_path) as service:
        before, triggers = tables_in(tmp_path)
        assert service.run("setup").returncode == 0
    after, triggers_after = tables_in(tmp_path)
    del before["sqlite_sequence"]
    for endpoint in before["trials_endpoint"]:
        endpoint["kind"] = RENAMED_KINDS.get(endpoint["kind"], endpoint["kind"])
    bodies = {body["hash"]: zlib.decompress(body["packed"]).decode() for body in after["trials_packetbody"]}
    for packet in after["trials_packet"]:
        packet["json"] = bodies[packet["body_id"]]
    for name, rows in before.items():
        assert as_before(after[name][: len(rows)], rows) == rows, name
    assert triggers <= triggers_after


def test_the_api_answers_as_the_release_did(tmp_path):
    with released_bench(tmp_path) as service:
        service.start("--no-worker")
        for route, before in KNOWN["replies"].items():
            # The checks were made by the first scorer, and no worker has made them again.
            expected = before | {"stale": True} if route.endswith("/checks/") else before
            expected = {"spaces_left" if key == "banks_left" else key: value for key, value in expected.items()}
            for endpoint in expected["results"] if route == "endpoints/" else ():
                endpoint["kind"] = RENAMED_KINDS.get(endpoint["kind"], endpoint["kind"])
            assert as_before(client(service).get(route).json(), expected) == expected, route


def test_a_password_still_signs_in(bench):
    browser = requests.Session()
    browser.trust_env = False
    landed = send_form(browser, f"{bench.url}/sign-in/", {"username": "coco", "password": PASSWORD})
    assert "Sign out" in landed.text


def test_the_released_bundle_verifies(bench):
    lock_hash = KNOWN["replies"]["studies/closed/"]["lock_hash"]
    assert bench.run("verify", "bundle.zip", "--lock-hash", lock_hash).returncode == 0


def test_the_open_study_goes_on_from_its_draft_to_a_bundle(bench):
    browser = requests.Session()
    browser.trust_env = False
    send_form(browser, bench.run("link", "open-1").stdout.strip(), {})
    assert DRAFT in browser.get(f"{bench.url}/read/{KNOWN['drafted']}/").text
    assert client(bench, "open-1").post("studies/open/next/").json()["id"] == KNOWN["drafted"]
    for reader in (client(bench, "open-1"), client(bench, "open-2")):
        while answer_next(reader, "open"):
            pass
    client(bench).post("studies/open/close/").raise_for_status()
    done = verified(bench, "open", KNOWN["replies"]["studies/open/"]["lock_hash"])
    assert done.returncode == 0, done.stdout
    assert len(client(bench).get("studies/open/results.jsonl").text.splitlines()) == 8


def test_the_study_in_design_is_locked_and_verifies(bench):
    wait_for(lambda: client(bench).post("studies/design/lock/").status_code == 200)
    lock_hash = client(bench).post("studies/design/close/").json()["lock_hash"]
    done = verified(bench, "design", lock_hash)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("readers", ["people", "a model"])
def test_a_bundle_made_after_a_new_amendment_verifies_against_the_old_lock_hash(bench, readers):
    run = KNOWN["replies"][f"runs/{KNOWN['runs']['finished revision']}/results.json"]
    slug = "closed" if readers == "people" else run["study"]
    lock_hash = next(row["lock_hash"] for row in released_rows("trials_study", bench) if row["slug"] == slug)
    client(bench).post(f"studies/{slug}/amendments/", json={"text": "After the upgrade."}).raise_for_status()
    done = verified(bench, slug, lock_hash)
    assert done.returncode == 0, done.stdout
    assert "After the upgrade." in zipfile.Path(bench.folder / f"{slug}.zip", "amendments.jsonl").read_text()


def released_rows(table, bench):
    return tables_in(released_bench(bench.folder / "as released").folder)[0][table]


def assert_finished_as_frozen(results, task):
    finished = KNOWN["replies"][f"runs/{KNOWN['runs'][f'finished {task}']}/results.json"]
    assert [trial["success"] for trial in results["trials"]] == [trial["success"] for trial in finished["trials"]]
    keys = list(results)
    frozen = {key: results[key] for key in keys[keys.index("protocol") : keys.index("trials")]}
    assert hashlib.sha256(jsontext.encode(frozen)).hexdigest() == results["frozen_hash"]


@pytest.mark.parametrize("task", RUNS)
def test_a_paused_run_is_resumed_by_a_worker(bench, task):
    route = f"runs/{KNOWN['runs'][f'paused {task}']}/"
    client(bench).post(f"{route}resume/").raise_for_status()
    wait_for(lambda: client(bench).get(route).json()["status"] == "finished")
    assert_finished_as_frozen(client(bench).get(f"{route}results.json").json(), task)


@pytest.mark.parametrize("task", RUNS)
def test_a_paused_command_is_resumed_and_writes_the_same_protocol(bench, task):
    done = bench.run("run", f"{task}.json", "--out", task)
    assert "Resuming" in done.stderr
    assert done.returncode == 0, done.stderr
    assert_finished_as_frozen(json.loads((bench.folder / task / "results.json").read_text()), task)
    assert (bench.folder / task / "PROTOCOL.md").read_bytes() == zipfile.Path(HOME, f"{task}/PROTOCOL.md").read_bytes()


@pytest.mark.parametrize("task", RUNS)
def test_a_finished_run_has_a_bundle_that_verifies(bench, task):
    route = f"runs/{KNOWN['runs'][f'finished {task}']}/"
    wait_for(lambda: client(bench).get(f"{route}bundle.zip").status_code == 200)
    (bench.folder / "run.zip").write_bytes(client(bench).get(f"{route}bundle.zip").content)
    done = bench.run("verify", "run.zip")
    assert done.returncode == 0, done.stdout
