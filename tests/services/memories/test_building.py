"""What a memory is sent while its packets are built, and what happens when it fails."""

import json
import time
from collections import Counter
from zipfile import ZipFile

import pytest
from django.core.management import CommandError, call_command

from tests.support.bundles import zipped
from tests.support.markers import IN_RULES, marked_document
from tests.support.people import run_jobs
from tests.support.runs import REVISION, Running, column
from tests.support.samples import corpus_of, private_document
from trials.models import OpenSpace, Run, Submission
from trials.services.corpora import managing

pytestmark = pytest.mark.slow

MINE = REVISION | {"arms": ["mine", "mine_sources"]}


def histories_added(memory):
    return Counter(body["messages"][0]["key"] for body in memory.sent_to("add"))


def fail_after(memory, searches):
    def tamper(reply):
        memory.fault = "down" if len(memory.sent_to("search")) >= searches else None
        return reply

    memory.tamper = tamper


def test_no_request_holds_a_key_or_a_historys_id_or_kind(command, memory):
    managing.import_corpus(actor=None, content=corpus_of(private_document(1, marked_document())))
    command(MINE | {"memories": {"mine": memory.settings()}})
    tells = (IN_RULES, "fam0", "-cc-", '"cc"', '"we"', '"target"', '"kind"', '"needs"', "REVISE", "RETAIN")
    assert len(memory.sent_to("search")) == 4
    assert [tell for tell in tells if tell in "".join(memory.bodies)] == []


def test_no_question_comes_before_a_spaces_last_add(runner, command, memory):
    command(MINE | {"memories": {"mine": memory.settings(batch=5, concurrency=4)}})
    routes = {}
    for route, body in memory.calls:
        routes.setdefault(body["space"], []).append(route)
    assert all(
        len(calls) > 3 and calls == ["add"] * (len(calls) - 2) + ["search", "delete"] for calls in routes.values()
    )
    assert "Room" not in json.dumps(memory.sent_to("add"))


def test_a_history_is_added_once_whatever_the_repeats(runner, command, memory, scripted):
    worker = scripted.protocol()["worker"]
    assert column(command(MINE | {"worker": worker, "repeats": 2}, "out"), "successes") == [16, 16]
    assert list(histories_added(memory).values()) == [1] * 8
    assert len(memory.sent_to("search")) == 8


def test_a_new_version_is_asked_again(runner, command, memory):
    for version in (1, 2):
        command(MINE | {"memories": {"mine": memory.settings(version=version)}}, f"out{version}")
    assert list(histories_added(memory).values()) == [2] * 8


def test_an_outage_pauses_the_run_and_no_finished_history_is_added_again(runner, memory):
    fail_after(memory, 3)
    run = Running(runner, **MINE)
    assert run.go()["status"] == "paused"
    assert runner.get(f"runs/{run.id}/").json()["message"].startswith("mine failed (server_error)")
    finished = list(histories_added(memory))[:3]
    memory.fault = None
    memory.tamper = lambda reply: reply
    run.post("resume")
    assert column(run.go(), "successes") == [8, 8]
    assert [histories_added(memory)[history] for history in finished] == [1, 1, 1]
    assert memory.spaces == {}


def test_cancelling_deletes_the_spaces_that_an_outage_left(runner, memory):
    fail_after(memory, 3)
    run = Running(runner, **MINE)
    run.go()
    assert memory.spaces
    memory.fault = None
    run.post("cancel")
    run_jobs()
    assert memory.spaces == {}
    assert not OpenSpace.objects.exists()


def test_a_failed_call_is_retried_as_the_memorys_settings_allow(runner, command, memory):
    memory.tamper = lambda reply: time.sleep(0.5 * (len(memory.sent_to("search")) == 2)) or reply
    results = command(MINE | {"memories": {"mine": memory.settings(timeout=0.2, retries=1)}})
    assert column(results, "successes") == [8, 8]


def test_the_report_gives_what_the_memory_took(runner, memory):
    memory.tamper = lambda reply: {"items": []} if len(memory.sent_to("search")) <= 2 else reply
    (figures,) = Running(runner, **MINE).go()["memories"]
    assert figures.items() >= {"packets": 8, "empty_packets": 2, "calls": 16, "input_tokens": None}.items()
    assert figures["ingestion_seconds"] > figures["median_ingestion_seconds"] > 0


def test_a_first_item_that_was_cut_is_reported(runner):
    run = Running(runner, **MINE | {"word_cap": 10})
    run.go()
    assert "In 8 of 8 packets from mine, the first item was longer than the cap" in run.page("REPORT.md")


def test_resuming_does_not_warn_of_the_runs_own_packets(runner, command, memory, capsys):
    fail_after(memory, 3)
    command(MINE)
    memory.fault = None
    memory.tamper = lambda reply: reply
    assert command(MINE)["status"] == "finished"
    assert "has given packets before" not in capsys.readouterr().err


def test_the_bundle_verifies_against_the_hash_that_the_run_froze(runner, command, tmp_path, capsys):
    frozen_hash = command(MINE)["frozen_hash"]
    call_command("verify", tmp_path / "out" / "bundle.zip", "--lock-hash", frozen_hash)
    assert "Only the lock hash also vouches for the packets" in capsys.readouterr().out


def test_verify_prints_that_hash_to_compare_by_eye(runner, command, tmp_path, capsys):
    frozen_hash = command(MINE)["frozen_hash"]
    capsys.readouterr()
    call_command("verify", tmp_path / "out" / "bundle.zip")
    assert frozen_hash in capsys.readouterr().out


def test_that_hash_does_not_vouch_for_another_protocol(runner, command, tmp_path, capsys):
    frozen_hash = command(MINE)["frozen_hash"]
    with ZipFile(tmp_path / "out" / "bundle.zip") as bundle:
        files = {name: bundle.read(name).decode() for name in bundle.namelist()}
    files["protocol.json"] = json.dumps(json.loads(files["protocol.json"]) | {"word_cap": 9})
    with pytest.raises(CommandError):
        call_command("verify", zipped(tmp_path, files), "--lock-hash", frozen_hash)
    assert "not the one that the run froze" in capsys.readouterr().out


BAD_REPLIES = {
    "huge": (lambda: {"items": [{"text": "word " * 20_000_000}]}, "limit"),
    "not JSON": (lambda: b"<html>", "/search must reply"),
    "not UTF-8": (lambda: b'{"items": [{"text": "\xff"}]}', "/search must reply"),
    "deep": (lambda: b'{"items": ' + b"[" * 100_000, "/search must reply"),
    "a list": (lambda: [], "/search must reply"),
    "no items": (lambda: {"results": []}, "/search must reply"),
    "a number for text": (lambda: {"items": [{"text": 5}]}, "items[0].text"),
    "other names": (lambda: {"items": [{"memory": "Said."}]}, 'neither "text" nor "sources"'),
    "text by another name": (lambda: {"items": [{"memory": "Said.", "sources": []}]}, '"memory" and no "text"'),
    "a record's id": (lambda: {"items": [{"text": "Said.", "sources": ["E01"]}]}, "Give the message's key"),
}


@pytest.mark.parametrize(("reply", "said"), BAD_REPLIES.values(), ids=BAD_REPLIES)
def test_a_bad_reply_is_a_clear_error_and_no_score(runner, memory, reply, said):
    memory.tamper = lambda right: reply()
    results = Running(runner, **MINE).go()
    assert results["message"].startswith("mine failed (bad_reply)")
    assert said in results["message"]
    assert not Submission.objects.exists()
    assert memory.spaces == {}


def test_another_spaces_keys_are_a_clear_error_and_no_score(runner, memory):
    replies = []
    memory.tamper = lambda reply: replies.append(reply) or replies[0]
    assert "was not added to this space" in Running(runner, **MINE).go()["message"]
    assert not Submission.objects.exists()


def test_a_person_cannot_describe_a_memory(runner, memory):
    reply = runner.post("runs/", MINE | {"worker": {"endpoint": "chat"}, "memories": {"mine": memory.settings()}})
    assert "only an admin describes a memory" in reply.json()["detail"]
    assert not Run.objects.exists()


@pytest.mark.parametrize("memory_table", [{"kind": "mem0"}, {"kind": "python", "entry_point": "x"}, {"batch": 2}])
def test_nor_can_they_for_the_recall_modes(runner, memory_table):
    reply = runner.post("runs/", {"worker": {"endpoint": "chat"}, "memory": memory_table})
    assert "only an admin describes a memory" in reply.json()["detail"]
