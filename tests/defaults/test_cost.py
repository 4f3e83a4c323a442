"""A run's cost is all that its servers counted, or else it is unknown."""

import json

import pytest
from django.core.management import CommandError

from tests.support.conversations import locomo, search_by_overlap
from tests.support.samples import WORKED_ANSWER
from tests.support.threads import as_bytes, short_threads
from tests.support.tokens import PRICE, Meter, estimated_cost

pytestmark = pytest.mark.slow

MEMORIES = {
    "plain": {"arms": ["bm25"]},
    "compaction": {"arms": ["rolling"], "memories": {"rolling": {"kind": "compaction", "batch": 10}}},
}


def summary_of(asked):
    return " ".join(" ".join([asked["summary"], *asked["messages"]]).split()[-350:])


@pytest.fixture
def meter(scripted):
    meter = Meter()
    scripted.reshape = meter.reshape
    return meter


@pytest.fixture(params=MEMORIES)
def priced(request, run, saved, scripted, meter):
    scripted.draft = lambda asked: summary_of(asked) if "summary" in asked else WORKED_ANSWER
    keys = {"task": "revision", "corpus": saved("threads.json", as_bytes(short_threads()))} | MEMORIES[request.param]
    return lambda *flags, **more: run(*flags, model={"price": PRICE}, **keys | more)


@pytest.fixture
def on_conversations(run, saved, memory, meter):
    search_by_overlap(memory)

    def on_conversations(**more):
        memories = {"mine": memory.settings(**more)}
        return run(
            suite=saved("talks.json", locomo()), arms=["mine", "bm25"], memories=memories, model={"price": PRICE}
        )

    return on_conversations


def test_what_was_spent_is_what_the_server_counted(priced, meter):
    assert priced().results["spent"]["total"] == pytest.approx(meter.cost, rel=1e-6)


def test_the_trials_share_all_of_it_but_the_warm_up(priced, meter):
    shared = priced().table("trials").cost.sum()
    assert meter.cost - meter.dearest <= shared <= meter.cost


def test_the_dry_run_is_within_a_quarter(priced, meter, capfd):
    priced("--dry-run")
    estimate = estimated_cost(capfd.readouterr().out)
    meter.cost = 0
    priced()
    assert estimate == pytest.approx(meter.cost, rel=0.25)


def test_max_cost_holds(priced, meter):
    assert priced(max_cost=0.01).status == "paused"
    assert 0.01 <= meter.cost <= 0.01 + meter.dearest


def test_what_was_spent_before_a_pause_still_counts(priced, meter):
    priced(max_cost=0.01, out="same")
    assert priced(max_cost=10, out="same").results["spent"]["total"] == pytest.approx(meter.cost, rel=1e-6)


def test_thinking_that_only_the_total_shows_is_output(run, scripted):
    usage = {"prompt_tokens": 200, "completion_tokens": 10, "total_tokens": 2210}
    scripted.reshape = lambda request, reply: reply | {"usage": usage}
    assert set(run(modes=["baseline"]).table("trials").output_tokens) == {2010}


def test_a_memory_that_reports_no_tokens_makes_the_total_unknown(on_conversations):
    folder = on_conversations(price=PRICE)
    known = folder.table("trials").groupby("arm").cost.count()
    assert (folder.results["spent"]["total"], known["mine"], known["bm25"]) == (None, 0, 19)


def test_a_memory_that_is_free_leaves_the_total_known(on_conversations, meter):
    assert on_conversations(price={"input": 0, "output": 0}).results["spent"]["total"] == pytest.approx(meter.cost)


def test_a_memorys_own_tokens_are_shared_among_its_trials(on_conversations, memory):
    add = memory.add
    memory.add = lambda **body: add(**body) or {"usage": {"input_tokens": 600_000, "output_tokens": 100_000}}
    shares = on_conversations(price=PRICE).table("trials").groupby("arm").ingestion_cost.sum()
    assert (shares["mine"], shares["bm25"]) == (pytest.approx(3), 0)


def test_max_cost_is_refused_while_a_summariser_has_no_price(run, scripted):
    memories = {"rolling": {"kind": "compaction", "base_url": scripted.url, "model": "another"}}
    with pytest.raises(CommandError, match="price"):
        run(arms=["rolling"], memories=memories, max_cost=1, model={"price": PRICE})


def test_an_empty_summary_is_asked_for_again(run, scripted):
    answer = scripted.draft
    scripted.draft = lambda asked: summary_of(asked) if "summary" in asked else answer(asked)
    scripted.fault = lambda service, number: "empty" if number == 2 else None
    assert run(arms=["rolling"], memories={"rolling": {"kind": "compaction", "batch": 1}}).count("successes") == 8


def test_a_summary_that_stays_empty_pauses_the_run(run, scripted):
    scripted.draft = lambda asked: "" if "summary" in asked else json.dumps({"answer": None})
    folder = run(arms=["rolling"], memories={"rolling": {"kind": "compaction"}})
    assert (folder.status, "rolling failed (bad_reply)" in folder.message) == ("paused", True)


def test_a_refusal_is_not_kept_as_the_summary(run, scripted):
    answer = scripted.draft

    def summarise(asked):
        return "I'm sorry, but I can't help with that." if len(scripted.requests) % 2 else summary_of(asked)

    scripted.draft = lambda asked: summarise(asked) if "summary" in asked else answer(asked)
    assert run(arms=["rolling"], memories={"rolling": {"kind": "compaction"}}).count("successes") == 8


def test_a_count_of_zero_is_no_count(run, scripted):
    scripted.reshape = lambda request, reply: reply | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    folder = run(modes=["baseline"], max_cost=0.0005, model={"price": PRICE})
    assert (folder.status, folder.results["spent"]["total"]) == ("paused", None)


def test_the_dry_run_counts_all_that_a_companion_arm_shows(run, saved, memory, scripted, meter, capfd):
    def search(space, **_):
        keys = [message["key"] for message in memory.spaces[space]]
        return {"items": [{"text": "A fact.", "sources": keys[start : start + 20]} for start in range(0, 300, 20)]}

    memory.search = search
    scripted.draft = lambda asked: WORKED_ANSWER
    keys = {"task": "revision", "corpus": saved("threads.json", as_bytes(short_threads())), "word_cap": 150}
    keys |= {"arms": ["mine_sources"], "memories": {"mine": memory.settings(price={"input": 0, "output": 0})}}
    run("--dry-run", model={"price": PRICE}, **keys)
    estimate = estimated_cost(capfd.readouterr().out)
    meter.cost = 0
    run(**keys)
    assert estimate == pytest.approx(meter.cost, rel=0.25)
