"""Runs at a high concurrency, in real processes that are killed, stopped and rate-limited."""

import json
import os
import signal
import subprocess
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.perfect import SUITE, is_a_trial, perfect_draft
from tests.support.runs import column
from tests.support.scripted import three_a_second
from tests.support.servers import Postgres, Redis
from tests.support.service import Service, wait_for
from tests.support.studies import PROTOCOL

RECALL = {"suite": "ports", "modes": ["memory"], "worker": {"endpoint": "chat"}}
_SET_UP = """
from trials.core.tasks.recall.suite_files import parse_suite
from trials.models import Job
from trials.services.runs import catalogue
catalogue.store_suite(actor=None, suite=parse_suite({suite!r}))
catalogue.save_endpoint(actor=None, name="chat", kind="chat", model="m", base_url={url!r}, api_key_env="WHO")
Job.objects.all().delete()
"""


class Gate:
    """Lets a number of trials' calls through, and holds the others until it is opened."""

    def __init__(self, scripted, let_through=0):
        self.held = []
        self.opened = threading.Event()
        scripted.draft = perfect_draft
        scripted.reshape = self._hold
        self._passes = deque(range(let_through))

    def _hold(self, request, reply):
        try:
            if is_a_trial(request):
                self._passes.pop()
        except IndexError:
            self.held.append(request)
            self.opened.wait(120)
        return reply


def set_up(service, scripted):
    service.env["WHO"] = "first"
    service.script(_SET_UP.format(url=scripted.url, suite=json.dumps(SUITE).encode()))


def command_line(service, **protocol):
    (service.folder / "protocol.json").write_text(json.dumps(RECALL | protocol))
    return "run", service.folder / "protocol.json", "--out", service.folder / "out"


def assert_one_right_row_for_each_trial(results, trials):
    assert len({(trial["case"], trial["repeat"]) for trial in results["trials"]}) == len(results["trials"]) == trials
    assert column(results, "successes") == [trials]


def started(admin, **protocol):
    return f"runs/{admin.post('runs/', json=RECALL | protocol).json()['id']}/"


def finished(admin, route):
    wait_for(lambda: admin.get(route).json()["status"] == "finished", 120)
    return admin.get(f"{route}results.json").json()


@contextmanager
def worker_named(service, name):
    """Its key tells its calls from another's."""
    alive = service.folder / f"{name}.alive"
    env = service.env | {"WHO": name, "REVBENCH_WORKER_ALIVE_FILE": str(alive)}
    with subprocess.Popen([*service.command, "worker", "--concurrency=1"], env=env) as process:
        try:
            wait_for(alive.exists)
            yield process
        finally:
            process.terminate()


def test_a_perfect_model_behind_three_calls_a_second_scores_in_full(idle_service, scripted):
    scripted.draft = perfect_draft
    scripted.fault = three_a_second({"Retry-After": "1"})
    set_up(idle_service, scripted)
    done = idle_service.run(*command_line(idle_service, repeats=25, concurrency=16), seconds=300)
    assert done.stdout.endswith("memory 100/100 (0 errors, 0 cut off)\n"), done.stderr


def test_sigkill_to_a_command_loses_only_the_calls_in_flight(idle_service, scripted):
    gate = Gate(scripted, let_through=150)
    set_up(idle_service, scripted)
    line = command_line(idle_service, repeats=100, concurrency=64)
    with subprocess.Popen([*idle_service.command, *line], env=idle_service.env) as process:
        try:
            wait_for(lambda: len(gate.held) == 64)
            idle_service.script(
                "from tests.support.service import wait_for; from trials.models import RunTrial\n"
                "wait_for(lambda: RunTrial.objects.exclude(disposition='').count() == 150)"
            )
        finally:
            process.kill()
    gate.opened.set()
    assert idle_service.run(*line).returncode == 0
    assert_one_right_row_for_each_trial(json.loads((idle_service.folder / "out/results.json").read_text()), 400)
    assert sum(map(is_a_trial, scripted.requests)) == 400 + 64


def test_a_served_run_holds_64_calls_lets_a_lock_by_and_survives_sigkill(idle_service, scripted):
    gate = Gate(scripted, let_through=150)
    set_up(idle_service, scripted)
    idle_service.start()
    admin = idle_service.client("root", "admin")
    route = started(admin, repeats=100, concurrency=64)
    wait_for(lambda: len(gate.held) == 64 and admin.get(route).json()["progress"]["done"] == 150)
    admin.post("studies/", json=PROTOCOL | {"corpus": "illustrative"}).raise_for_status()
    wait_for(lambda: admin.post("studies/pilot/lock/").status_code == 200)
    for pid in [idle_service.process.pid, *idle_service.family()]:
        os.kill(pid, signal.SIGKILL)
    gate.opened.set()
    idle_service.start()
    assert_one_right_row_for_each_trial(finished(admin, route), 400)
    assert sum(map(is_a_trial, scripted.requests)) == 400 + 64


@pytest.fixture
def shared(tmp_path, scripted):
    """A bench on PostgreSQL and Redis, with no worker yet."""
    with ExitStack() as stack:
        urls = {"DATABASE_URL": stack.enter_context(Postgres()).url, "REDIS_URL": stack.enter_context(Redis()).url}
        service = stack.enter_context(Service(tmp_path, **urls))
        set_up(service, scripted)
        service.start("--no-worker", "--workers=1")
        yield service


def run_held_by_both(admin, scripted):
    """Redis gives each share to a worker that is listening just then, so now and then one of them gets all four."""
    for _ in range(5):
        scripted.requests.clear()
        gate = Gate(scripted)
        route = started(admin, repeats=25, concurrency=16)
        wait_for(lambda gate=gate: len(gate.held) == 16)
        if {request.headers["authorization"] for request in gate.held} == {"Bearer first", "Bearer second"}:
            return route, gate
        gate.opened.set()
        finished(admin, route)
    pytest.fail("One worker had the whole of five runs.")


def test_two_workers_share_a_run_and_one_that_is_stopped_hands_its_part_over(shared, scripted):
    admin = shared.client("root", "admin")
    with worker_named(shared, "first") as first, worker_named(shared, "second"):
        route, gate = run_held_by_both(admin, scripted)
        first.terminate()
        scripted.draft = lambda asked: time.sleep(0.3) or perfect_draft(asked)  # So that the run outlasts that worker.
        gate.opened.set()
        assert_one_right_row_for_each_trial(finished(admin, route), 100)
    assert sum(map(is_a_trial, scripted.requests)) == 100
