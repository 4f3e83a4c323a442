"""Packets for a whole generated corpus, from a slow memory, in real processes that are killed."""

import json
import os
import signal
import subprocess
from collections import Counter

import pytest

from tests.support.memory_server import MemoryServer
from tests.support.retelling import faithfully
from tests.support.runs import column
from tests.support.service import wait_for

CONCURRENCY = 16
PROTOCOL = {"task": "revision", "corpus": "big", "arms": ["mine"], "repeats": 1, "concurrency": 16}
_SET_UP = """
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.models import Job
from trials.services.corpora import managing
from trials.services.runs import catalogue
managing.import_corpus(actor=None, content=generate_corpus("big", 60, 80, "1"))
catalogue.save_endpoint(actor=None, name="chat", kind="chat", model="m", base_url={model!r})
catalogue.save_endpoint(actor=None, name="mine", kind="http", base_url={memory!r}, options={{"concurrency": 16}})
Job.objects.all().delete()
"""
_FINISHED = """
from trials.core.memory.items import turns_of
from trials.models import Packet
for packet in Packet.objects.filter(arm="mine"):
    print(turns_of(packet.public.value)[0].key)
"""


@pytest.fixture
def memory(idle_service, scripted):
    with MemoryServer(retell=faithfully, seconds=0.2) as server:
        idle_service.script(_SET_UP.format(model=scripted.url, memory=server.url))
        yield server


def assert_built_once(memory, finished, results):
    added = Counter(body["messages"][0]["key"] for body in memory.sent_to("add"))
    assert column(results, "trials") == [480]
    assert memory.most_at_once == CONCURRENCY
    assert len(finished) >= 100 - CONCURRENCY
    assert {added[history] for history in finished} == {1}
    assert added.total() <= 480 + CONCURRENCY
    assert memory.spaces == {}


def test_a_killed_command_adds_no_finished_history_again_and_leaves_no_space(idle_service, memory):
    (idle_service.folder / "protocol.json").write_text(json.dumps(PROTOCOL | {"worker": {"endpoint": "chat"}}))
    line = "run", idle_service.folder / "protocol.json", "--out", idle_service.folder / "out"
    with subprocess.Popen([*idle_service.command, *line], env=idle_service.env) as process:
        try:
            wait_for(lambda: len(memory.sent_to("search")) >= 100 and memory.spaces)
        finally:
            process.kill()
    finished = idle_service.script(_FINISHED).split()
    assert idle_service.run(*line, seconds=300).returncode == 0
    assert_built_once(memory, finished, json.loads((idle_service.folder / "out/results.json").read_text()))


def test_so_does_a_killed_worker(idle_service, memory):
    idle_service.start()
    admin = idle_service.client("root", "admin")
    family = idle_service.family()
    route = f"runs/{admin.post('runs/', json=PROTOCOL | {'worker': {'endpoint': 'chat'}}).json()['id']}/"
    wait_for(lambda: (admin.get(route).json()["packets"] or {}).get("done", 0) >= 100)
    for pid in [idle_service.process.pid, *family]:
        os.kill(pid, signal.SIGKILL)
    finished = idle_service.script(_FINISHED).split()
    idle_service.start()
    wait_for(lambda: admin.get(route).json()["status"] == "finished", 300)
    assert_built_once(memory, finished, admin.get(f"{route}results.json").json())
