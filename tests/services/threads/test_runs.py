import json

import pytest
from django.core.management import call_command

from tests.support.bundles import unzipped, zipped
from tests.support.memory_server import MemoryServer
from tests.support.runs import Running
from tests.support.threads import short_threads
from trials.services.runs import catalogue

PROTOCOL = {"task": "revision", "corpus": "private", "repeats": 1}


@pytest.fixture
def memory(db):
    with MemoryServer(retell=lambda message: {"text": message["text"], "sources": [message["key"]]}) as server:
        catalogue.save_endpoint(actor=None, name="mine", kind="http", base_url=server.url)
        yield server


def test_a_perfect_reader_is_grounded_under_the_ceiling(coordinator, private, model):
    rates = Running(coordinator, **PROTOCOL, arms=["needed_only", "no_memory"]).go()["rates"]
    assert rates["needed_only"]["primary"]["successes"] == 16
    assert rates["no_memory"]["primary"]["successes"] == 0


def test_a_model_gets_the_answer_form_and_the_instructions_for_threads(coordinator, private, model):
    Running(coordinator, **PROTOCOL, arms=["recent"]).go()
    sent = str(model.requests[-1].body)
    assert "The premise ids are P_" in sent
    assert "Only what is stated as settled counts" in sent


def test_a_memory_reads_each_thread_once_and_never_sees_the_answer_form(coordinator, private, model, memory):
    Running(coordinator, **PROTOCOL, arms=["mine", "mine_sources"]).go()
    assert sum(len(body["messages"]) for body in memory.sent_to("add")) == 4 * 300
    assert len(memory.sent_to("search")) == sum(4 + 2 * len(one.public.premises) for one in short_threads().histories)
    assert not any('"P_' in body or '"O_' in body for body in memory.bodies)
    assert memory.spaces == {}


def test_a_run_on_a_memory_verifies(coordinator, private, model, memory, tmp_path, capsys):
    run = Running(coordinator, **PROTOCOL, arms=["mine", "mine_sources", "keyword_tracker"])
    run.go()
    bundle = zipped(tmp_path, unzipped(coordinator.get(f"runs/{run.id}/bundle.zip")))
    call_command("verify", bundle)
    assert capsys.readouterr().out.startswith("OK")


def test_compaction_summarises_each_thread_once(coordinator, private, model, tmp_path):
    model.draft = lambda asked: "A summary."
    summariser = {"kind": "compaction", "batch": 300}
    protocol = PROTOCOL | {"arms": ["brief"], "memories": {"brief": summariser}, "worker": model.protocol()["worker"]}
    (tmp_path / "protocol.json").write_text(json.dumps(protocol))
    call_command("run", tmp_path / "protocol.json", "--out", tmp_path / "out")
    (figures,) = json.loads((tmp_path / "out" / "results.json").read_text())["memories"]
    assert figures["calls"] == 4
    assert figures["packets"] == 16
