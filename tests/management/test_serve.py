import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support import samples
from tests.support.service import COMMAND, processes, wait_for


@pytest.mark.slow
def test_first_start_sigterm_and_restart(fresh_service):
    fresh_service.start()
    (link,) = re.findall(r"http://\S+/link/\S+", fresh_service.log.read_text())
    assert "Create the admin" in requests.get(link, timeout=30).text
    admin = fresh_service.client("root", "admin")
    assert admin.fresh_checks("illustrative")["histories"] == 32
    session = admin.post("sessions/", json=samples.WORKED_TRIAL).json()["id"]
    taken = fresh_service.run("serve", "--port", fresh_service.port)
    assert taken.returncode == 1
    assert "already in use" in taken.stderr

    family = fresh_service.family()
    fresh_service.stop()
    assert fresh_service.process.returncode == 0
    assert processes().keys() & family == set()
    assert not list(fresh_service.folder.glob("home/*.sqlite3-wal"))  # So a copy of the one file is whole.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", fresh_service.port))

    fresh_service.start()
    assert admin.get(f"sessions/{session}/").status_code == 200
    assert fresh_service.log.read_text().count("/link/") == 1
    assert "Traceback" not in fresh_service.log.read_text()


@pytest.mark.slow
def test_a_separate_worker_does_the_jobs(fresh_service):
    fresh_service.env["REVBENCH_URL"] = "http://bench.example.org"
    fresh_service.start("--no-worker")
    del fresh_service.env["REVBENCH_URL"]
    assert fresh_service.link("bo").startswith("http://bench.example.org/link/")
    author = fresh_service.client("ava", "author")
    assert author.get("corpora/illustrative/checks/").status_code == 202
    assert author.post("sessions/", json=samples.WORKED_TRIAL).status_code == 201
    readiness = requests.get(f"{fresh_service.url}/readyz", timeout=30)
    assert readiness.status_code == 503
    assert readiness.json() == {"database": True, "broker": True, "worker": False}
    alive = fresh_service.folder / "alive"
    env = fresh_service.env | {"REVBENCH_WORKER_ALIVE_FILE": str(alive)}
    with subprocess.Popen([*COMMAND, "worker"], env=env, stderr=subprocess.DEVNULL, process_group=0) as worker:
        try:
            assert author.fresh_checks("illustrative")["histories"] == 32
            wait_for(alive.exists)
        finally:
            os.killpg(worker.pid, signal.SIGKILL)


@pytest.mark.slow
def test_a_job_whose_message_was_lost_is_still_done(service):
    author = service.client("ava", "author")
    elsewhere = {"REVBENCH_HOME": str(service.folder / "elsewhere"), "REDIS_URL": ""}
    database = service.env.get("DATABASE_URL") or f"sqlite:///{service.folder}/home/revbench.sqlite3"
    assert service.run("importcorpus", samples.CORPUS_PATH, DATABASE_URL=database, **elsewhere).returncode == 0
    assert len(list((service.folder / "elsewhere/broker").glob("*.msg"))) == 1
    assert author.fresh_checks("alder-sample")["histories"] == 4


@pytest.mark.slow
def test_several_people_answer_at_once(service):
    clients = [service.client(f"reader{number}") for number in range(2)] * 4

    def answer(client):
        session = client.post("sessions/", json=samples.WORKED_TRIAL | {"arm": "nn_full"}).json()["id"]
        return client.post(f"sessions/{session}/submissions/", json={"answer": samples.WORKED_ANSWER}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, clients * 5)) == [201] * 40
    assert clients[0].get("sessions/").json()["count"] == 20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child that its parent has died")
@pytest.mark.slow
@pytest.mark.any_database
def test_the_children_end_when_the_parent_is_killed(idle_service):
    idle_service.start()
    family = idle_service.family()
    idle_service.process.kill()
    assert wait_for(lambda: not processes().keys() & family)
