"""Real memories that need no adapter, and real tool calls through llama.cpp's server."""

import json
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

from tests.real_services import servers
from tests.support.agents import asking, reader_of, search_as
from tests.support.runs import column
from tests.support.threads import oven_document
from trials.core.tasks.revision.files.corpus import parse_corpus

PROTOCOL = {"task": "revision", "corpus": "oven.json", "word_cap": 2000, "repeats": 1}
# The model is too small to call a tool of its own accord. So the server's grammar requires a call, and the model is
# pushed toward the token that opens one.
INSISTING = {"tool_choice": "required", "parallel_tool_calls": False, "logit_bias": {"4895": 50}}


@pytest.fixture
def command(idle_service, tmp_path):
    def run(protocol, *line):
        (tmp_path / "protocol.json").write_text(json.dumps(PROTOCOL | protocol))
        done = idle_service.run(*line, seconds=900, AML_KEY=servers.AML_KEY)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    (tmp_path / "oven.json").write_text(json.dumps(oven_document()))
    return run


@pytest.mark.parametrize("name", ["aml", "mcp-memory", "mcp-basic-memory"])
def test_checkarm_and_a_run(command, scripted, tmp_path, name):
    reader = reader_of(parse_corpus(json.dumps(oven_document()).encode()))
    search_as(scripted, asking("policy", "Decided", "Alder", "Leeds", "trays"), reader)
    with servers.tam() if name == "aml" else nullcontext(servers.example(name)) as memory:
        protocol = {"arms": ["real"], "search": ["checklist", "agent"], "memories": {"real": memory}}
        protocol["worker"] = {"base_url": scripted.url, "model": "scripted"}
        assert "FAIL" not in command(protocol, "checkarm", "real=protocol.json", "--corpus", "oven.json").stdout
        done = command(protocol, "run", "protocol.json", "--out", "out")
    assert pd.read_csv(tmp_path / "out/trials.csv").set_index("search")["primary"]["agent"] == 1
    assert ("has no way to delete a space" in done.stderr) == (name == "aml")
    assert name != "mcp-memory" or "searches of real came back empty" in done.stderr


def test_tool_calls_go_through_llama_cpp(command, tmp_path):
    with servers.llama("--jinja", "--chat-template-file", Path(__file__).with_name("tools.jinja")) as url:
        worker = {"base_url": url, "model": servers.MODEL, "max_tokens": 60, "extra_body": INSISTING}
        protocol = {"arms": ["bm25"], "search": "agent", "max_searches": 2, "worker": worker}
        command(protocol, "run", "protocol.json", "--out", "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    (trial,) = results["trials"]
    assert (column(results, "errors"), trial["searches"]) == ([0], 2)
    assert all(call["request"]["query"] for call in trial["calls"] if call["stage"] == "recall")
