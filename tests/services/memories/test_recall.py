"""Outside memories on the recall task."""

import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.people import body_of, run_jobs
from tests.support.retelling import as_nonsense, without_sources
from tests.support.runs import column
from trials.core.tasks.recall.suite_files import builtin_suite

pytestmark = pytest.mark.slow

ARMS = {"task": "recall", "arms": ["no_memory", "bm25", "mine", "mine_sources"], "repeats": 2}


def test_the_modes_take_any_kind(command, memory):
    results = command({"modes": ["baseline", "memory"], "repeats": 1, "memory": memory.settings()})
    assert column(results, "successes") == [2, 8]


def test_the_model_gets_the_memorys_words_and_the_companion_the_source(command, memory):
    memory.retell = as_nonsense
    results = command(ARMS | {"memories": {"mine": memory.settings()}})
    assert column(results, "successes") == [4, 16, 4, 16]


def test_a_source_is_added_once_for_all_its_questions_and_repeats(command, memory):
    command(ARMS | {"memories": {"mine": memory.settings()}})
    assert [route for route, _ in memory.calls] == ["add", *["search"] * 7, "delete", "add", "search", "delete"]


def test_no_request_holds_a_cases_id(command, memory):
    command(ARMS | {"memories": {"mine": memory.settings()}})
    assert [case.id for case in builtin_suite().cases if json.dumps(case.id) in "".join(memory.bodies)] == []


def test_the_cap_holds(command, memory):
    results = command(ARMS | {"arms": ["mine"], "word_cap": 7, "memories": {"mine": memory.settings()}})
    assert max(len(" ".join(trial["evidence"]).split()) for trial in results["trials"]) == 7


def test_the_bundle_verifies_and_the_report_has_the_memorys_figures(command, memory, tmp_path):
    command(ARMS | {"memories": {"mine": memory.settings()}})
    call_command("verify", tmp_path / "out" / "bundle.zip")
    assert "What each memory took" in (tmp_path / "out" / "REPORT.md").read_text()


@pytest.mark.parametrize("choice", [{"arms": ["mine"]}, {"modes": ["memory"], "memory": {"endpoint": "mine"}}])
def test_a_person_picks_a_registered_memory(runner, scripted, choice):
    scripted.reset()
    reply = runner.post("runs/", {"worker": {"endpoint": "chat"}, "repeats": 1} | choice)
    run_jobs()
    results = json.loads(body_of(runner.get(f"runs/{reply.json()['id']}/results.json")))
    assert column(results, "successes") == [8]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"arms": ["mien"]}, 'Did you mean "mine"'),
        ({"modes": ["memory"]}, "not both"),
        ({"memories": {"mine": {"kind": "http"}}}, "memories.mine.base_url: it is missing"),
        ({"memories": {"mine": {"kind": "mem0", "budget": "low"}}}, "It is for hindsight"),
        ({"memories": {"mine": {"kind": "mem0", "config": {"llm": {"api_key": "k" * 30}}}}}, "may hold no secret"),
        ({"memories": {"mine": {"kind": "python"}}}, 'No memory "mine" is installed'),
    ],
)
def test_a_slip_in_the_protocol_is_named(command, memory, changes, said):
    with pytest.raises(CommandError, match=said):
        command(ARMS | {"memories": {"mine": memory.settings()}} | changes)


def test_the_report_warns_of_a_memory_that_names_no_source(command, memory, tmp_path):
    memory.retell = without_sources
    command(ARMS | {"memories": {"mine": memory.settings()}})
    assert "packets from mine name no source" in (tmp_path / "out" / "REPORT.md").read_text()


def test_a_user_with_no_source_is_no_empty_packet(command, memory):
    (figures,) = command(ARMS | {"memories": {"mine": memory.settings()}})["memories"]
    assert figures["empty_packets"] == 0


def test_an_arm_that_gave_nothing_is_not_shown_with_no_empty_recalls(command, memory, tmp_path):
    memory.retell = lambda message: None
    command(ARMS | {"memories": {"mine": memory.settings()}})
    assert "Empty recalls" not in (tmp_path / "out" / "REPORT.md").read_text()
