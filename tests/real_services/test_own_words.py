"""Real Mem0, real Hindsight and compaction on a real model, each judged on its own words. The reader is scripted."""

import json

import pytest
import requests

from tests.real_services.extractor import FACT, OBSERVATION
from tests.real_services.servers import MODEL
from tests.support import threads
from tests.support.conversations import longmemeval
from tests.support.retelling import Reader
from tests.support.runs import column
from tests.support.samples import CORPUS_PATH, corpus_of, sample_corpus
from tests.support.threads import oven_document
from trials.adapters.memories import dense

REVISION = {"task": "revision", "corpus": str(CORPUS_PATH), "word_cap": 1500}
MEMORIES = ("mem0 as it is", "mem0 extracting", "hindsight as it is", "hindsight extracting")


@pytest.fixture(params=MEMORIES)
def memory(request, extractor, idle_service):
    extracts = "extracting" in request.param
    if "hindsight" in request.param:
        url = request.getfixturevalue("extracting_hindsight" if extracts else "hindsight")
        yield {"kind": "hindsight", "base_url": url, "concurrency": 4}, extracts
        assert requests.get(f"{url}/v1/default/banks", timeout=30).json()["banks"] == []
        return
    idle_service.script("from trials.adapters.memories import dense; dense._model()")  # Downloads the embedder.
    idle_service.env["HF_HUB_OFFLINE"] = "1"  # Mem0 then fetches nothing, and ranks alike on every machine.
    config = {
        "llm": {"provider": "openai", "config": {"model": "stand-in", "openai_base_url": extractor.url}},
        "embedder": {"provider": "fastembed", "config": {"model": dense.MODEL}},
        "vector_store": {"provider": "qdrant", "config": {"embedding_model_dims": 384}},
    }
    yield {"kind": "mem0", "config": config, "infer": extracts}, extracts


@pytest.fixture
def run(idle_service, scripted, tmp_path):
    def run_on(memory, **protocol):
        own = {"arms": ["real", "real_sources"], "memories": {"real": memory}, "repeats": 1}
        (tmp_path / "protocol.json").write_text(json.dumps(own | protocol | {"worker": scripted.protocol()["worker"]}))
        done = idle_service.run("run", "protocol.json", "--out", "out", seconds=900)
        assert done.returncode == 0, done.stderr
        assert idle_service.run("verify", "out/bundle.zip").returncode == 0
        return json.loads((tmp_path / "out" / "results.json").read_text())

    return run_on


def shown(results):
    trials = (trial for trial in results["trials"] if "real" in (trial.get("arm"), trial.get("mode")))
    return [line for trial in trials for line in json.loads(trial["calls"][-1]["request"][-1]["content"])["evidence"]]


def test_a_revision_run(run, memory, scripted):
    settings, extracts = memory
    scripted.draft = Reader(sample_corpus())
    results = run(settings, **REVISION)
    assert results["rates"]["real_sources"]["primary"]["successes"] == 4
    assert any(FACT in line or OBSERVATION in line for line in shown(results)) == extracts
    if extracts:
        assert results["memories"][0]["input_tokens"] > 0
    else:  # The scripted reader understands only whole records.
        assert results["rates"]["real"]["pair_correct"]["successes"] == 2


@pytest.mark.parametrize("memory", ["mem0 as it is", "hindsight as it is"], indirect=True)
def test_a_run_on_a_thread(run, memory, scripted, tmp_path):
    (tmp_path / "oven.json").write_text(json.dumps(oven_document()))
    scripted.draft = threads.Reader(corpus_of(oven_document()))
    results = run(memory[0], **REVISION | {"corpus": "oven.json"})
    assert "[N2] 2031-03-04 Ines: Birch's batch size is 12 trays." in shown(results)
    # The target rests on a reply that shares no word with the question, and Hindsight does not return that.
    assert results["rates"]["real_sources"]["control"]["successes"] == 1


def test_a_recall_run(run, memory):
    settings, extracts = memory
    results = run(settings, task="recall")
    assert column(results, "successes") == [8, 8]
    assert any(FACT in line or OBSERVATION in line for line in shown(results)) == extracts


@pytest.mark.parametrize("memory", ["mem0 as it is", "hindsight as it is"], indirect=True)
def test_a_run_on_conversations(run, memory, tmp_path):
    # Hindsight returns nothing for a question that is far from every turn, as the other two are.
    near = [instance for instance in longmemeval() if instance["question_id"] in ("kettles", "bike")]
    (tmp_path / "talks.json").write_text(json.dumps(near))
    results = run(memory[0], suite="talks.json")
    assert "2031-03-04 09:30 user: I repainted my bike teal." in shown(results)
    assert results["rates"]["real"]["evidence_recall"]["estimate"] == 1


def test_an_observation_leads_back_to_its_documents(run, extracting_hindsight):
    lines = shown(run({"kind": "hindsight", "base_url": extracting_hindsight, "concurrency": 4}, **REVISION))
    assert any(line.startswith("[E0") and OBSERVATION in line for line in lines)


@pytest.mark.parametrize("memory", ["mem0 as it is"], indirect=True)
def test_mem0_passes_checkarm(idle_service, memory, tmp_path):
    (tmp_path / "protocol.json").write_text(json.dumps({"memories": {"real": memory[0]}}))
    done = idle_service.run("checkarm", "real=protocol.json", "--wait=1", seconds=600)
    assert done.stdout.count("PASS") == 5, done.stdout + done.stderr


@pytest.mark.parametrize("protocol", [REVISION, {"task": "recall"}], ids=["revision", "recall"])
def test_compaction_on_a_small_real_model(run, llama, protocol):
    results = run({"kind": "compaction", "base_url": llama, "model": MODEL, "max_tokens": 48}, **protocol)
    (figures,) = results["memories"]
    assert column(results, "errors") == [0, 0]
    assert figures["output_tokens"] > 0
    assert shown(results)
