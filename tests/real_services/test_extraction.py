"""A real Hindsight server that has a language model, and so goes on working after it has been given a source."""

import json

import pytest
import requests

from tests.real_services.extractor import FACT, OBSERVATION
from tests.support.runs import column
from tests.support.samples import sample_corpus
from trials.adapters.memories import sources
from trials.adapters.memories.hindsight import HindsightMemory
from trials.core.memory.history import Message
from trials.core.memory.interface import Question, Turn
from trials.core.runs.memory_kinds import MemorySettings


@pytest.fixture
def hindsight(extracting_hindsight):
    return extracting_hindsight


@pytest.fixture
def run(idle_service, scripted, hindsight, tmp_path):
    def run_on_hindsight():
        protocol = scripted.protocol(modes=["memory"], repeats=1, memory={"kind": "hindsight", "base_url": hindsight})
        (tmp_path / "protocol.json").write_text(json.dumps(protocol))
        idle_service.run("run", "protocol.json", "--out", "out", seconds=600)
        return json.loads((tmp_path / "out" / "results.json").read_text())

    return run_on_hindsight


def test_a_search_straight_after_adding_finds_the_consolidated_observations(hindsight):
    memory = HindsightMemory(MemorySettings(kind="hindsight", base_url=hindsight))
    memory.add("ports", [Turn("source", Message(type="chatter", text="The staging port is 8443. The owner is Ines."))])
    found = memory.search("ports", Question("Which port does staging use?"), 300)
    memory.delete("ports")
    assert any(item.text.startswith(OBSERVATION) and "8443" in item.text for item in found)


def test_a_recall_run_reads_what_was_extracted(run, hindsight):
    results = run()
    assert column(results, "successes") == [8]
    assert any(text.startswith(FACT) for text in results["trials"][0]["evidence"])
    assert requests.get(f"{hindsight}/v1/default/banks", timeout=30).json()["banks"] == []


def test_a_source_of_which_nothing_is_extracted_pauses_the_run(run, extractor, monkeypatch):
    monkeypatch.setattr(extractor, "finds_nothing", True)
    assert "stored nothing" in run()["message"]


def test_the_arm_tells_the_extractor_when_each_message_was(hindsight, extractor):
    arm = sources.outside_arm("hindsight", MemorySettings(kind="hindsight", base_url=hindsight))
    assert arm.select(sample_corpus().histories[0].public, 512)
    assert any("t=30" in prompt and "2000-01-31" in prompt for prompt in extractor.prompts)
