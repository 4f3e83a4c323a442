"""`revbench retrieval`."""

import json
from statistics import fmean

import pytest
from django.core.management import CommandError, call_command

from tests.support.conversations import errata, locomo, name_every_turn
from tests.support.raw_locomo import recalls_by_category
from tests.support.runs import store_conversations

pytestmark = pytest.mark.slow


@pytest.fixture
def retrieval(tmp_path, capfd):
    (tmp_path / "talks.json").write_text(json.dumps(locomo()))

    def run(*arguments, suite=str(tmp_path / "talks.json")):
        capfd.readouterr()
        call_command("retrieval", suite, *arguments)
        printed = capfd.readouterr().out
        return json.loads(printed)["arms"] if "--json" in arguments else printed

    return run


def estimates(found):
    return {row["category"]: row["estimate"] for row in found["categories"]}


@pytest.mark.parametrize("cap", [12, 2048])
def test_an_http_memory_gets_what_a_separate_computation_gives(retrieval, memory, cap):
    (found,) = retrieval("--arm", f"mine={memory.url}", "--word-cap", str(cap), "--json")
    expected = {name: fmean(recalls) for name, recalls in recalls_by_category(locomo(), cap).items()}
    assert estimates(found) == pytest.approx(expected)


def test_it_agrees_with_a_run(retrieval, command):
    (found,) = retrieval("--arm", "bm25", "--word-cap", "25", "--json")
    trials = command(locomo(), arms=["bm25"], word_cap=25)["trials"]
    assert found["cases"] == {trial["case"]: trial["score"]["evidence_recall"] for trial in trials}


def test_each_conversation_is_added_once_for_all_caps_and_then_deleted(retrieval, memory):
    retrieval("--arm", f"mine={memory.url}", "--word-cap", "12", "2048")
    assert [route for route, _ in memory.calls if route != "search"] == ["add", "delete"] * 3


def test_a_stored_suite_and_a_registered_memory_go_by_name(retrieval, memory, db):
    store_conversations(locomo())
    call_command("addarm", f"mine={memory.url}")
    by_name = retrieval("--arm", "mine", "--json", suite="talks")
    assert by_name == retrieval("--arm", f"mine={memory.url}", "--json")


def test_a_memory_that_names_no_source_is_unknown_and_not_zero(retrieval, memory):
    memory.retell = lambda message: {"text": message["text"]}
    printed = retrieval("--arm", "bm25", "--arm", f"mine={memory.url}")
    assert printed.splitlines()[3].split() == ["mine", "2048", *["unknown"] * 7]


def test_a_memory_that_names_every_turn_shows_in_its_count_of_sources(retrieval, memory):
    name_every_turn(memory)
    (found,) = retrieval("--arm", f"mine={memory.url}", "--json")
    assert found.items() >= {"mean_words": 2, "mean_sources": 8}.items()


def test_errata_add_a_second_table(retrieval, tmp_path):
    (tmp_path / "errata.json").write_text(json.dumps(errata()))
    assert "all (18)" in retrieval("--arm", "bm25", "--errata", str(tmp_path / "errata.json"))


def test_a_limit_is_labelled(retrieval):
    assert "Suite talks (partial)." in retrieval("--arm", "bm25", "--limit", "5")


@pytest.mark.parametrize(
    ("suite", "arms", "said"),
    [
        ("project-facts", ["bm25"], "marks no evidence"),
        ("missing.json", ["bm25"], "Cannot read missing.json"),
        ("talks", ["bm52"], 'Did you mean "bm25"'),
        ("talks", ["bm25", "bm25"], "listed twice"),
    ],
)
def test_a_slip_is_named(retrieval, db, suite, arms, said):
    store_conversations(locomo())
    with pytest.raises(CommandError, match=said):
        retrieval("--arm", *arms, suite=suite)


def test_a_memory_that_is_down_fails_the_command(retrieval, memory):
    memory.fault = "down"
    with pytest.raises(CommandError, match="mine failed"):
        retrieval("--arm", f"mine={memory.url}")
