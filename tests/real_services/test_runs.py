"""Runs against a real llama.cpp server and a real Hindsight server. The model is too small to be judged on accuracy."""

import json

import pytest
import requests

from tests.real_services.servers import MODEL
from tests.support.runs import column
from tests.support.samples import CORPUS_PATH


@pytest.fixture
def run(idle_service, tmp_path):
    def run_protocol(protocol):
        (tmp_path / "protocol.json").write_text(json.dumps(protocol))
        done = idle_service.run("run", "protocol.json", "--out", "out", seconds=900)
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / "out" / "results.json").read_text())

    return run_protocol


def test_a_recall_run_in_all_four_modes(run, llama, hindsight):
    chat = {"base_url": llama, "model": MODEL, "max_tokens": 48, "json_schema": True}
    memory = {"kind": "hindsight", "base_url": hindsight}
    results = run({"repeats": 1, "worker": chat, "memory": memory, "reviewer": chat | {"kind": "llm"}})
    assert column(results, "trials") == [8] * 4
    assert column(results, "errors") == [0] * 4
    assert results["models"] == {"worker": [MODEL], "reviewer": [MODEL]}
    evidence = {trial["case"]: trial["evidence"] for trial in results["trials"] if trial["mode"] == "memory"}
    assert "8443" in "".join(evidence["port"])
    assert evidence["other-user"] == []
    assert results["summary"]["memory"]["malformed_drafts"] < 8
    assert requests.get(f"{hindsight}/v1/default/banks", timeout=30).json()["banks"] == []


def test_a_revision_run(run, llama):
    worker = {"base_url": llama, "model": MODEL, "max_tokens": 24}
    protocol = {"task": "revision", "corpus": str(CORPUS_PATH), "arms": ["decision_ledger"], "repeats": 1}
    results = run(protocol | {"worker": worker})
    assert column(results, "trials") == [4]
    assert column(results, "errors") == [0]
    # No whole answer fits in 24 tokens, and each such draft must still be a scored trial.
    assert all(trial["draft"] and trial["score"]["format_error"] for trial in results["trials"])


def test_under_the_schema_even_a_small_model_ends_its_answer(run, llama):
    protocol = {"task": "revision", "corpus": str(CORPUS_PATH), "arms": ["decision_ledger"], "repeats": 1}
    results = run(protocol | {"word_cap": 120, "worker": {"base_url": llama, "model": MODEL, "json_schema": True}})
    assert column(results, "cut_off_drafts") == [0]
    assert all(len(json.loads(trial["draft"])["decisions"]) == 2 for trial in results["trials"])
