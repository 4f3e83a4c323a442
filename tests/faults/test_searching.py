"""A model searches a memory that is a program, in real processes. No fault leaves anything behind, or is scored."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import mcp_server
from tests.support.agents import asking, search_as
from tests.support.memory_server import MemoryServer
from tests.support.runs import column
from tests.support.service import descendants, wait_for
from tests.support.threads import as_bytes, short_threads

_CANCEL = """
from trials.models import Run
from trials.services import people
from trials.services.runs import execution
execution.cancel(actor=people.create_user(actor=None, username="root", roles=["admin"]), run=Run.objects.first())
"""


class Stage:
    def __init__(self, service, scripted, memory=None):
        self.service = service
        self.fault = service.folder / "fault"
        self.spaces = service.folder / "spaces"
        self.spaces.mkdir()
        service.env["TMPDIR"] = str(self.spaces)
        (service.folder / "corpus.json").write_bytes(as_bytes(short_threads()))
        search_as(scripted, asking("policy", "decided"), lambda asked: "{}")
        memory = memory or mcp_server.settings(env={"FAULT": str(self.fault)}, timeout=8, concurrency=2)
        protocol = {"task": "revision", "corpus": "corpus.json", "arms": ["notes"], "search": "agent", "repeats": 1}
        protocol |= {"word_cap": [400, 800], "concurrency": 8, "memories": {"notes": memory}}
        protocol["worker"] = {"base_url": scripted.url, "model": "m"}
        (service.folder / "protocol.json").write_text(json.dumps(protocol))
        self.line = "run", service.folder / "protocol.json", "--out", service.folder / "out"

    def start(self):
        return subprocess.Popen([*self.service.command, *self.line], env=self.service.env)

    def is_clean(self, pids=()):
        return not list(self.spaces.glob("revbench-*")) and not any(map(_is_running, pids))

    def finishes_with_no_error(self):
        self.fault.unlink(missing_ok=True)
        done = self.service.run(*self.line)
        assert done.returncode == 0, done.stderr
        for path in self.service.folder.glob("out/runs/*/results.json"):
            results = json.loads(path.read_text())
            assert (column(results, "trials"), column(results, "errors")) == ([16], [0])
            assert all(trial["evidence"] and trial["searches"] == 2 for trial in results["trials"])
        assert (
            self.service.script("from trials.models import OpenSpace; print(OpenSpace.objects.count())").strip() == "0"
        )
        assert self.is_clean()


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("tool", "ending"),
    [("find", signal.SIGKILL), ("keep", signal.SIGKILL), ("keep", signal.SIGINT), ("find", "timeout")],
)
def test_a_hung_server_is_gone_however_the_command_ends(idle_service, scripted, tool, ending):
    stage = Stage(idle_service, scripted)
    stage.fault.write_text(f"{tool} hangs")
    with stage.start() as command:
        wait_for(stage.fault.with_suffix(".seen").exists, 60)
        family = descendants(command.pid)
        assert len(family) >= 3
        assert not stage.is_clean()
        if ending != "timeout":
            command.send_signal(ending)
    assert command.returncode
    wait_for(lambda: stage.is_clean(family))
    stage.finishes_with_no_error()


@pytest.mark.parametrize("tool", ["keep", "find"])
def test_a_server_that_dies_pauses_the_run(idle_service, scripted, tool):
    stage = Stage(idle_service, scripted)
    stage.fault.write_text(f"{tool} dies")
    done = idle_service.run(*stage.line)
    assert (done.returncode, "is paused" in done.stderr, "Out of memory." in done.stderr) == (1, True, True)
    assert stage.is_clean()
    stage.finishes_with_no_error()


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_a_server_keeps_no_space(idle_service, scripted, ending):
    with MemoryServer(seconds=0.3) as memory:
        stage = Stage(idle_service, scripted, memory.settings(concurrency=2))
        with stage.start() as command:
            wait_for(lambda: memory.sent_to("search"), 60)
            command.kill() if ending == "kill" else idle_service.script(_CANCEL)
        assert command.returncode
        assert bool(memory.spaces) == (ending == "kill")  # Only the next start can delete those.
        memory.seconds = 0
        stage.finishes_with_no_error()
        assert memory.spaces == {}
