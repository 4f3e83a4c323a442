"""No memory gets more past the cap, or more credit for its sources, than keyword search could."""

import json

import pytest
from django.core.management import call_command

from tests.support.conversations import locomo, name_every_turn
from tests.support.samples import corpus_of
from tests.support.threads import Reader, as_bytes, oven_document, short_document, short_threads
from trials.core import Arm, InputError, Item, evaluate, illustrative_corpus, score_answer
from trials.core.memory.items import packet_from, turns_of

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

# The first two turns of each conversation have 11 and 13 words.
TWO_TURNS = 25


def say_all_as_one_word(server):
    def search(space, **_):
        messages = server.spaces[space]
        text = "_".join(word for message in messages for word in message["text"].split())
        return {"items": [{"text": text, "sources": [messages[0]["key"]]}]}

    server.search = search


@pytest.fixture
def on_conversations(run, saved, memory):
    keys = {"suite": saved("talks.json", locomo()), "memories": {"mine": memory.settings()}}
    return lambda **more: run(**keys | {"arms": ["mine", "mine_sources", "bm25"], "word_cap": TWO_TURNS} | more)


@pytest.fixture
def on_threads(run, saved, memory, scripted):
    scripted.draft = Reader(short_threads())
    keys = {"corpus": saved("threads.json", as_bytes(short_threads())), "memories": {"mine": memory.settings()}}
    return lambda **more: run(task="revision", arms=["mine", "mine_sources"], **keys | more)


def test_joined_words_cost_a_word_for_seven_characters(on_conversations, memory):
    say_all_as_one_word(memory)
    folder = on_conversations(word_cap=14)
    trial = next(trial for trial in folder.results["trials"] if trial["mode"] == "mine")
    assert len(trial["evidence"][0]) == 14 * 7
    assert set(folder.table("trials").query("arm == 'mine'").packet_words) == {14}


def test_only_the_sources_that_fit_count_in_retrieval(saved, memory, capfd):
    def recall():
        arm = f"mine={memory.url}"
        call_command("retrieval", saved("talks.json", locomo()), "--arm", arm, "--word-cap", str(TWO_TURNS), "--json")
        return json.loads(capfd.readouterr().out)["arms"][0]

    memory.search = lambda space, **_: {"keys": [message["key"] for message in memory.spaces[space]]}
    pointing = recall()
    name_every_turn(memory)
    claiming = recall()
    assert claiming["cases"] == pointing["cases"]
    assert claiming["categories"][0]["estimate"] < 0.7
    assert claiming["claimed_recall"] == 1


def test_a_run_ranks_the_sources_that_fit_and_shows_the_claim_with_no_rank(on_conversations, memory):
    name_every_turn(memory)
    folder = on_conversations()
    summary = folder.table("summary").set_index(["arm", "metric"])
    assert summary.estimate["mine", "evidence_recall"] < summary.estimate["bm25", "evidence_recall"]
    assert summary.estimate["mine", "claimed_recall"] == 1
    assert summary.best_rank.isna()["mine", "claimed_recall"]
    assert "| 95% high | Claimed |" in folder.text("REPORT.md")


def test_the_companion_stays_uncapped_and_unranked(on_conversations, memory):
    name_every_turn(memory)
    row = on_conversations().table("summary").set_index(["arm", "metric"]).loc["mine_sources", "evidence_recall"]
    assert row.estimate == 1
    assert row.isna().best_rank


def test_the_oracle_and_the_obstacle_table_count_only_the_sources_that_fit(saved, memory, capfd):
    name_every_turn(memory)
    call_command("preflight", saved("threads.json", as_bytes(short_threads())), "--json", f"--arm=mine={memory.url}")
    rows = {row["arm"]: row for row in json.loads(capfd.readouterr().out)["oracle"]}
    assert rows["mine"]["evidence_share"] < 0.3
    assert rows["mine"]["claimed_share"] == 1
    assert rows["mine_sources"]["grounded"] == 0
    assert all(kept["count"] < kept["of"] / 2 for kept in rows["mine"]["kept_by_obstacle"].values())


def test_a_run_on_threads_gives_the_share_that_fits_beside_the_claim(on_threads, memory, scripted):
    name_every_turn(memory)
    scripted.draft = lambda asked: "{}"
    folder = on_threads()
    assert folder.estimate("mine", "evidence_share") < 0.3
    assert folder.estimate("mine", "claimed_share") == 1
    call_command("verify", folder.path / "bundle.zip")


@pytest.mark.parametrize(("word_cap", "cause"), [(310, "retrieval"), (1000, "rewriting")])
def test_rewriting_is_blamed_only_for_a_record_within_ten_caps(on_threads, saved, memory, scripted, word_cap, cause):
    """A thread is padded to about 7,000 words. The memory names every message, and puts those that matter last."""
    labelled = {name for history in short_threads().histories for name in history.sealed.labelled_with_context()}
    padded = short_document()
    for message in (message for thread in padded["threads"].values() for message in thread):
        message["text"] += " and so on" * 4

    def search(space, **_):
        messages = sorted(memory.spaces[space], key=lambda message: message["id"] in labelled)
        return {"items": [{"text": "x", "sources": [message["key"] for message in messages]}]}

    memory.search = search
    reader = Reader(short_threads())

    def draft(asked):
        return reader(asked | {"evidence": [line for line in asked["evidence"] if not line.endswith("] x")]})

    scripted.draft = draft
    folder = on_threads(word_cap=word_cap, corpus=saved("padded.json", padded))
    trials = [trial for trial in folder.results["trials"] if trial["arm"] == "mine"]
    assert {decision["cause"] for trial in trials for decision in trial["score"]["decisions"]} == {cause}


def test_scoring_items_from_elsewhere_counts_only_the_sources_that_fit(saved, capfd):
    history = short_threads().histories[0]
    items = [{"text": "x", "sources": [message.id for message in history.public.messages]}]
    answers = saved("answers.jsonl", {"history": history.id, "items": items, "answer": "{}"})
    call_command("score", saved("threads.json", as_bytes(short_threads())), answers)
    assert json.loads(capfd.readouterr().out)["evidence_share"] < 0.5


def test_evaluate_refuses_an_arm_that_passes_its_cap():
    class Greedy(Arm):
        name = "greedy"

        def select(self, public, word_cap):
            return range(len(public.messages))

    with pytest.raises(InputError, match="the cap is 512"):
        evaluate(illustrative_corpus(), lambda messages: "{}", arms=[Greedy()])


def test_camel_case_costs_as_much_as_the_same_words_with_spaces():
    words = ["We", "Met", "In", "May", "And", "Had", "Tea", "By", "The", "Sea"]
    assert packet_from([Item("".join(words))], [], 100).words == len(words)


@pytest.mark.parametrize(("text", "share"), [(None, 4 / 5), (".", 4 / 5), ("Alder now has 24 trays.", 5 / 5)])
def test_only_words_of_its_own_bring_a_record_its_context(text, share):
    """R1 is a reply, and its question and alias are not among the sources."""
    (history,) = corpus_of(oven_document()).histories
    turns = turns_of(history.public)
    needed = [turn for turn in turns if turn.id in ("P1", "D1", "D2", "N2", "R1")]
    items = [Item(text if text and turn.id == "R1" else turn.line, [turn.key]) for turn in needed]
    assert score_answer(history, packet_from(items, turns, 512), "").evidence_share == pytest.approx(share)
