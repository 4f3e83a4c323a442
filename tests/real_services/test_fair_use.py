"""Real Mem0 and real Hindsight are used as their makers say, and their outages and costs are seen."""

import json
import re
import tomllib
from itertools import count
from pathlib import Path

import pytest

from tests.real_services.extractor import DIMENSIONS, FACT, OBSERVATION
from tests.support.conversations import locomo
from tests.support.folders import Folder
from tests.support.samples import WORKED_ANSWER
from tests.support.threads import as_bytes, oven_document, short_threads
from tests.support.tokens import PRICE, estimated_cost

TALK = {"suite": "talk.json"}
THREADS = {"task": "revision", "corpus": "threads.json"}
OVEN = {"task": "revision", "corpus": "oven.json"}


@pytest.fixture
def run(idle_service, scripted, tmp_path):
    """On the built-in suite, unless the keys say otherwise."""
    idle_service.env["HF_HUB_OFFLINE"] = "1"  # Mem0 then fetches nothing, and ranks alike on every machine.
    (tmp_path / "talk.json").write_text(json.dumps(locomo()[:1]))
    (tmp_path / "oven.json").write_text(json.dumps(oven_document()))
    (tmp_path / "threads.json").write_bytes(as_bytes(short_threads()))

    def run(memory, *flags, **keys):
        worker = scripted.protocol()["worker"] | {"price": PRICE}
        protocol = {"arms": ["real"], "memories": {"real": memory}, "repeats": 1, "worker": worker} | keys
        (tmp_path / "protocol.json").write_text(json.dumps(protocol))
        done = idle_service.run("run", "protocol.json", *(flags or ["--out", "out"]), seconds=900)
        assert done.returncode in (0, 1), done.stderr
        return done.stdout if flags else Folder(tmp_path / "out")

    return run


@pytest.fixture
def mem0(extractor):
    server = {"model": "stand-in", "openai_base_url": extractor.url}
    config = {
        "llm": {"provider": "openai", "config": server},
        "embedder": {"provider": "openai", "config": server},
        "vector_store": {"provider": "qdrant", "config": {"embedding_model_dims": DIMENSIONS}},
    }
    return {"kind": "mem0", "config": config, "price": PRICE}


@pytest.fixture
def hindsight(extracting_hindsight):
    return {"kind": "hindsight", "base_url": extracting_hindsight, "price": PRICE}


@pytest.fixture(params=["mem0", "hindsight"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def meter(extractor, scripted):
    """One bill for the reader and the memory."""
    scripted.reshape = extractor.meter.reshape
    scripted.draft = lambda asked: WORKED_ANSWER
    return extractor.meter


def shown(scripted):
    asked = (json.loads(request.body["messages"][-1]["content"]) for request in scripted.requests)
    return [line for one in asked for line in one["evidence"]]


def extractions(extractor):
    """The part of each prompt that has the new turns."""
    found = (re.search(r"(?s)(## New Messages|\nContent:|\nText:)\n(.*)", prompt) for prompt in extractor.prompts)
    return [one[2] for one in found if one]


def at_first(times, fault, applies):
    numbers = count()
    return lambda request: fault if applies(request) and next(numbers) < times else None


def embeds(request):
    return "input" in request


def embeds_facts(request):
    return embeds(request) and FACT in str(request["input"])


def extracts(request):
    return "messages" in request and "### New facts" not in request["messages"][-1]["content"]


def consolidates(request):
    return not embeds(request) and not extracts(request)


def test_a_session_is_read_as_one(run, either, extractor):
    run(either, **TALK)
    assert sorted(len(re.findall("(?:Ines|Tomas): ", text)) for text in extractions(extractor)) == [2, 3, 3]


def test_each_fact_is_shown_with_its_date(run, either, scripted):
    run(either, **TALK)
    assert {line[:11] for line in shown(scripted) if "Varna" in line} == {"2031-04-11 "}


def test_a_fact_that_keeps_an_id_has_that_message_alone_as_its_source(run, either, scripted):
    run(either, **OVEN)
    assert {line.partition(" 2031")[0] for line in shown(scripted) if "is 12 trays" in line} == {"[N2]"}


def test_mem0_is_told_the_day_of_the_session(run, mem0, extractor):
    run(mem0, **TALK)
    (prompt,) = (text for text in extractions(extractor) if "Yesterday I moved" in text)
    assert set(re.findall(r"\d{4}-\d\d-\d\d", prompt)) == {"2031-04-11"}


def test_mem0_gets_at_most_twenty_turns_at_once(run, mem0, extractor, tmp_path):
    (talk,) = locomo()[:1]
    talk["conversation"]["session_2"] += [
        {"speaker": "Ines", "dia_id": f"D2:{n}", "text": f"{n}."} for n in range(3, 31)
    ]
    (tmp_path / "talk.json").write_text(json.dumps([talk]))
    run(mem0, **TALK)
    assert [len(re.findall("(?:Ines|Tomas): ", text)) for text in extractions(extractor)] == [3, 20, 10, 3]


def test_mem0s_reranker_is_used(run, mem0, extractor):
    reranker = {"provider": "llm_reranker", "config": {"llm": mem0["config"]["llm"]}}
    assert run(mem0 | {"config": mem0["config"] | {"reranker": reranker}}, **TALK).status == "finished"
    assert any("Query:" in prompt and FACT in prompt for prompt in extractor.prompts)


def test_mem0s_rankers_are_frozen(run, mem0):
    assert ", ranking by embeddings" in run(mem0, **TALK).results["memory_versions"]["real"]


def test_the_manuals_block_sends_mem0s_default_model_nothing_that_openai_refuses(run, mem0, extractor, idle_service):
    manual = (Path(__file__).parents[2] / "docs/memories.md").read_text()
    block = tomllib.loads(re.search(r"(?s)\[memories.hosted\].*?(?=```)", manual)[0])["memories"]["hosted"]
    idle_service.env[block["api_key_env"]] = "a key"
    here = {"config": {"openai_base_url": extractor.url}}
    run(block | {"config": mem0["config"] | {"llm": here, "embedder": here}}, **TALK)
    request = next(filter(extracts, extractor.requests))
    assert (request["model"], request.keys() & {"temperature", "top_p", "max_tokens"}) == ("gpt-5-mini", set())


@pytest.mark.parametrize(
    ("times", "fault", "applies"),
    [(30, 429, embeds_facts), (2, 503, embeds_facts), (2, "length", extracts), (2, "garbage", extracts)],
)
def test_mem0_loses_nothing_to_a_fault_that_passes(run, mem0, extractor, times, fault, applies):
    extractor.fault = at_first(times, fault, applies)
    assert run(mem0).count("successes") == 8


@pytest.mark.parametrize(("fault", "applies"), [(503, embeds), ("length", extracts), ("garbage", extracts)])
def test_a_fault_of_mem0s_that_stays_pauses_the_run_and_leaves_no_packet(
    run, mem0, extractor, scripted, fault, applies
):
    extractor.fault = lambda request: fault if applies(request) and "Varna" in json.dumps(request) else None
    paused = run(mem0, **TALK)
    assert (paused.status, "embedder failed" in paused.message) == ("paused", applies is embeds)
    extractor.reset()
    run(mem0, **TALK)
    assert any("Varna" in line for line in shown(scripted))


def test_hindsight_is_told_the_sessions_date_and_speakers(run, hindsight, extractor):
    run(hindsight, **TALK)
    prompt = next(prompt for prompt in extractor.prompts if "Yesterday I moved" in prompt)
    assert "2031-04-11T13:15" in prompt
    assert "A conversation between Ines, Tomas." in prompt


def test_hindsight_gives_a_fact_or_its_observation_and_never_both(run, hindsight):
    packets = ["\n".join(trial["evidence"]) for trial in run(hindsight, **TALK).results["trials"]]
    assert (max(packet.count("Varna") for packet in packets), OBSERVATION in "".join(packets)) == (1, True)


def test_a_consolidation_that_fails_pauses_the_run(run, hindsight, extractor):
    extractor.fault = lambda request: 400 if consolidates(request) else None
    paused = run(hindsight | {"retries": 1}, **TALK)
    assert (paused.status, "failed to consolidate" in paused.message) == ("paused", True)


def test_what_was_spent_is_what_the_server_counted(run, mem0, meter):
    assert run(mem0, **THREADS).results["spent"]["total"] == pytest.approx(meter.cost, rel=1e-6)


def test_hindsights_cost_includes_consolidation(run, hindsight, meter):
    assert run(hindsight, **TALK).results["spent"]["total"] == pytest.approx(meter.cost, rel=0.02)


def test_the_dry_run_is_within_a_quarter(run, mem0, meter):
    estimate = estimated_cost(run(mem0, "--dry-run", **THREADS))
    meter.cost = 0
    run(mem0, **THREADS)
    assert estimate == pytest.approx(meter.cost, rel=0.25)


def test_max_cost_holds(run, mem0, meter):
    assert run(mem0, **THREADS, max_cost=0.05).status == "paused"
    assert 0.05 <= meter.cost <= 0.05 + meter.dearest
