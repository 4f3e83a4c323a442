"""A packet is stored once, and `prune` removes only what nothing uses."""

import json

import pytest

from tests.support import conversations
from tests.support.bundles import unzipped
from tests.support.people import body_of, run_jobs
from tests.support.runs import REVISION, SERVICES, register, store_conversations
from trials.core.formats import jsontext
from trials.core.runs import abbreviation
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.errors import ConflictError
from trials.models import Bundle, CachedReply, PacketBody, RecallSuite, Run, RunTrial, SourcePacket, Transcript
from trials.services.corpora import managing
from trials.services.operations import pruning, sweeping
from trials.services.runs import catalogue, traces
from trials.services.runs.stores import store_of

MODEL = {"worker": SERVICES["worker"], "repeats": 1}
ON_TALKS = MODEL | {"suite": "talks", "arms": ["bm25", "full_history", "no_memory"]}
PROTOCOLS = {
    "revision": REVISION | MODEL | {"arms": ["decision_ledger", "full_history"]},
    "reviewed recall": SERVICES | {"repeats": 1},
    "conversations": ON_TALKS,
}


@pytest.fixture
def owner(coordinator, private, scripted):
    register(scripted)
    store_conversations(conversations.locomo())
    return coordinator


def finished(owner, protocol, query=""):
    started = owner.post(f"runs/{query}", protocol)
    assert started.status_code == 202, started.text
    run_jobs()
    return f"runs/{started.json()['id']}/"


def results(owner, route):
    return json.loads(body_of(owner.get(f"{route}results.json")))


def store_as_release_0_2_did():
    for run in Run.objects.all():
        reader = traces.Traces(run, store_of(run))
        for trial in run.trials.all():
            whole = jsontext.encode(reader.whole(trial)).decode()
            run.trials.filter(pk=trial.pk).update(result_json=whole, packet=None, is_shortened=None)


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_a_trace_reads_as_it_was_sent(owner, scripted, protocol):
    trials = results(owner, finished(owner, protocol))["trials"]
    traced = [call["request"] for trial in trials for call in trial["calls"] if call["stage"] == "worker"]
    sent = [call.body["messages"] for call in scripted.calls_to("worker")][1:]
    assert sorted(map(json.dumps, traced)) == sorted(map(json.dumps, sent))


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_pruning_shortens_an_earlier_releases_traces_and_changes_none(owner, protocol):
    route = finished(owner, protocol)
    short = list(RunTrial.objects.values_list("result_json", flat=True))
    store_as_release_0_2_did()
    before = results(owner, route)
    pruning.prune()
    assert (results(owner, route), list(RunTrial.objects.values_list("result_json", flat=True))) == (before, short)


def test_repeats_and_cached_runs_store_no_packet_again(owner):
    finished(owner, PROTOCOLS["revision"])
    bodies = PacketBody.objects.count()
    finished(owner, PROTOCOLS["revision"] | {"repeats": 2}, "?cache=true")
    assert PacketBody.objects.count() == bodies


def test_a_text_that_holds_a_short_form_is_not_shortened():
    evidence = abbreviation.Evidence(["a line"])
    text = jsontext.encode({"evidence": evidence.lines, "draft": json.dumps(evidence.name)})
    assert abbreviation.shortened(text, evidence.abbreviations) is None


class TestOnLongThreads:
    @pytest.fixture
    def route(self, owner):
        content = generate_corpus("long", families=1, messages=900, seed="1", style="thread")
        managing.import_corpus(actor=None, content=content).coordinators.add(owner.user)
        return finished(owner, MODEL | {"task": "revision", "corpus": "long", "arms": ["full_history"]})

    def test_the_results_hold_each_large_packet_once_and_give_back_each_request(self, owner, scripted, route):
        found = results(owner, route)
        messages = [trial["calls"][0]["request"][1]["content"] for trial in found["trials"]]
        asked = [data | {"evidence": found["packets"][data["evidence"]]} for data in map(json.loads, messages)]
        sent = [json.loads(call.body["messages"][1]["content"]) for call in scripted.calls_to("worker")][1:]
        assert len(found["packets"]) < len(asked)
        assert sorted(map(json.dumps, asked)) == sorted(map(json.dumps, sent))

    def test_the_database_holds_no_second_copy_of_a_thread(self, owner, route):
        stored = sum(map(len, RunTrial.objects.values_list("result_json", flat=True))) + len(
            Bundle.objects.get().content
        )
        assert stored < len(unzipped(owner.get(f"{route}bundle.zip"))["corpus.json"]) / 4


def test_pruning_takes_the_cache_and_leaves_each_run_as_it_was(owner):
    routes = [finished(owner, protocol) for protocol in PROTOCOLS.values()]

    def everything():
        pages = [owner.browser.get(f"/{route}trials/1/").status_code for route in routes]
        return pages, [(results(owner, route), unzipped(owner.get(f"{route}bundle.zip"))) for route in routes]

    before = everything()
    pruning.prune()
    assert (everything(), CachedReply.objects.count()) == (before, 0)


def test_a_cancelled_run_resumes_after_pruning(owner, scripted):
    scripted.fault = lambda service, number: 401 if number > 3 else None
    route = finished(owner, ON_TALKS)
    pruning.prune()
    scripted.reset()
    owner.post(f"{route}resume/")
    run_jobs()
    assert owner.get(route).json()["status"] == "finished"


def test_conversations_and_their_packets_go_with_the_last_thing_that_uses_them(owner):
    route = finished(owner, ON_TALKS)
    RecallSuite.objects.all().delete()
    pruning.prune()
    assert (Transcript.objects.exists(), SourcePacket.objects.exists()) == (True, True)
    owner.delete(route)
    pruning.prune()
    assert (Transcript.objects.exists(), SourcePacket.objects.exists()) == (False, False)


def test_a_dry_run_counts_and_removes_nothing(owner):
    finished(owner, ON_TALKS)
    replies = CachedReply.objects.count()
    listed = {one.what: one.rows for one in pruning.preview()}
    assert listed["cached replies"] == replies == CachedReply.objects.count() > 0


def test_a_suite_whose_conversations_were_pruned_midway_is_refused(db, monkeypatch):
    real = catalogue.store_transcripts
    monkeypatch.setattr(catalogue, "store_transcripts", lambda spool: (real(spool), pruning.prune()))
    with pytest.raises(ConflictError, match="Try again"):
        store_conversations(conversations.locomo())


def test_pruning_stops_if_a_run_starts_meanwhile(owner, monkeypatch):
    owner.delete(finished(owner, ON_TALKS))
    real = sweeping.delete_shared

    def start_a_run_first(rows, *arguments):
        if rows.model is SourcePacket:
            owner.post("runs/", ON_TALKS)
        return real(rows, *arguments)

    monkeypatch.setattr(sweeping, "delete_shared", start_a_run_first)
    with pytest.raises(ConflictError, match="Run it again"):
        pruning.prune()


def test_the_storage_page_is_for_admins(owner, administrator, author):
    finished(owner, ON_TALKS)
    assert "scripted on talks" in administrator.browser.get("/admin/storage/").text
    assert author.browser.get("/admin/storage/").status_code == 404
