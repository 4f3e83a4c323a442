import os
import signal
from pathlib import Path

import pytest

from tests.support.memory_server import MemoryServer
from tests.support.service import Service, processes, wait_for
from tests.support.studies import PROTOCOL

JOBS = "from trials.models import Job; print(*Job.objects.filter(kind='{}').values_list('status', 'attempts', 'error'))"


def leaves(stage, program):
    """The service's own web workers, or the processes that do its jobs."""
    parents = set(processes().values())
    family = stage.service.family()
    return [pid for pid in family if program in Path(f"/proc/{pid}/cmdline").read_text() and pid not in parents]


@pytest.mark.parametrize("stage", ["embedded", "shared"], indirect=True)
def test_sigkill_to_a_web_worker_and_then_to_the_whole_service(stage):
    crowd = stage.crowd()
    os.kill(leaves(stage, "gunicorn")[0], signal.SIGKILL)
    crowd.goes_on()
    stage.admin.post("studies/", json=PROTOCOL | {"slug": "second", "word_cap": 99})
    assert stage.admin.post("studies/second/lock/").status_code == 202
    for pid in [stage.service.process.pid, *stage.service.family()]:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: crowd.statuses["unreachable"] > 8)
    stage.service.start()
    stage.nothing_was_lost(crowd)
    assert stage.admin.get("studies/second/").json()["status"] == "LOCKED"


@pytest.mark.parametrize("stage", ["embedded", "shared"], indirect=True)
def test_sigkill_to_a_celery_worker_in_mid_task_and_a_task_that_always_fails(stage):
    stage.jobs_finish()
    crowd = stage.crowd()
    with MemoryServer("hang") as server:
        stage.service.run("addarm", f"slow={server.url}")
        stage.admin.post("studies/", json=PROTOCOL | {"slug": "second", "arms": ["slow"]})
        stage.admin.post("studies/second/lock/")
        wait_for(lambda: server.bodies)
        for pid in leaves(stage, "celery"):
            os.kill(pid, signal.SIGKILL)
        server.fault = "down"
        stage.service.script(
            "from trials.models import Corpus; from trials.services.corpora import checks\n"
            "checks.rerun(actor=None, corpus=Corpus.objects.get(builtin=True), more_arms=['slow'])"
        )
        stage.wait_for_jobs("Job.objects.filter(kind='check_in_turn', status='failed', attempts=5).exists()")
        assert "slow failed (server_error): /add gave 503" in stage.service.script(JOBS.format("check_in_turn"))
        stage.may_end_as = {"check_in_turn:failed"}
        stage.nothing_was_lost(crowd)
    assert "('done', 2, '')" in stage.service.script(JOBS.format("lock_study"))


def test_two_web_processes_and_two_workers_share_only_postgresql_and_redis(stage, tmp_path):
    other = Service(tmp_path / "other", DATABASE_URL="", REDIS_URL=stage.redis.url)
    other.env["DATABASE_URL"] = stage.service.env["DATABASE_URL"]
    with other:
        other.start()
        crowd = stage.crowd(other.port)
        crowd.goes_on(30)
        stage.nothing_was_lost(crowd)
        assert other.client_of("root").get("studies/pilot/bundle.zip").content[:2] == b"PK"
    assert {path.name for path in (tmp_path / "other" / "home").iterdir()} == {"secret_key", "address"}
