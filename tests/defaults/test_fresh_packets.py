"""A memory is scored as it is now, and never on what it once gave."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError, call_command

from tests.support.conversations import locomo, search_by_overlap
from tests.support.forms import resend
from tests.support.people import run_jobs
from tests.support.perfect import SUITE, perfect_draft
from tests.support.retelling import Reader
from tests.support.runs import Running, register
from tests.support.samples import CORPUS_PATH, private_document, sample_corpus
from tests.support.studies import Pilot, grant_private
from trials.models import Corpus, Run
from trials.services.corpora import checks

pytestmark = pytest.mark.slow


def forget_everything(memory):
    memory.search = lambda **_: {"keys": []}


@pytest.fixture(params=["revision", "conversations", "recall"])
def kept(request, run, saved, memory, scripted):
    """Runs the memory, and returns the folder and the number of words that the reader got."""
    keys = {}
    if request.param == "revision":
        keys = {"task": "revision", "corpus": str(CORPUS_PATH)}
    elif request.param == "conversations":
        keys = {"suite": saved("talks.json", locomo())}
        search_by_overlap(memory)

    def kept(*flags, **more):
        folder = run(*flags, arms=["mine"], memories={"mine": memory.settings()}, **keys | more)
        return folder, folder.table("trials").packet_words.sum()

    return kept


@pytest.fixture
def registered(coordinator, scripted, memory):
    grant_private(coordinator, private_document(1))
    register(scripted)
    scripted.draft = Reader(sample_corpus())
    call_command("addarm", f"mine={memory.url}")
    return coordinator


def test_a_new_run_asks_again(kept, memory):
    assert kept()[1] > 0
    forget_everything(memory)
    assert kept()[1] == 0


def test_the_cache_reuses_packets_and_says_so(kept, memory):
    _, words = kept()
    memory.calls.clear()
    folder, again = kept("--cache", model={"model": "another"})
    assert (again, memory.calls, set(folder.table("trials")["flags"])) == (words, [], {"cached"})


def test_a_memory_that_broke_is_a_regression(run, memory):
    keys = {"arms": ["mine"], "memories": {"mine": memory.settings()}}
    before = run(**keys)
    forget_everything(memory)
    assert regression_status(before, run(**keys)) == 1


def test_each_lock_asks_again(registered, memory):
    Pilot(registered, slug="first", arms=["mine"])
    memory.calls.clear()
    Pilot(registered, slug="second", arms=["mine"])
    assert memory.sent_to("search")


def test_checks_that_someone_asks_for_ask_again(registered, memory):
    def evidence_share():
        checks.rerun(actor=None, corpus=Corpus.objects.get(name="private"), more_arms=["mine"])
        run_jobs()
        rows = registered.get("corpora/private/checks/").json()["oracle"]
        return next(row["evidence_share"] for row in rows if row["arm"] == "mine")

    assert evidence_share() == 1
    forget_everything(memory)
    assert evidence_share() == 0


def test_the_forms_box_reuses_packets(registered, memory):
    for box in ({}, {"cache": "on"}):
        memory.calls.clear()
        resend(registered.browser, "/runs/new/?task=revision", {"corpus": "private", "arms": ["mine"]} | box)
        run_jobs()
        assert bool(memory.calls) != bool(box)
    assert "This run is cached" in registered.browser.get(f"/runs/{Run.objects.latest('pk').uuid}/").text


def test_the_api_reuses_packets_only_when_asked(registered, memory):
    protocol = {"task": "revision", "corpus": "private", "arms": ["mine"], "repeats": 1}
    Running(registered, **protocol).go()
    memory.calls.clear()
    registered.post("runs/?cache=true", protocol | {"worker": {"endpoint": "chat"}})
    run_jobs()
    assert memory.calls == []
    Running(registered, **protocol).go()
    assert memory.sent_to("search")


def test_two_runs_at_once_keep_to_the_memorys_concurrency(idle_service, saved, scripted, memory):
    memory.seconds = 0.25
    memories = {"mine": memory.settings()}
    protocol = {"task": "revision", "corpus": str(CORPUS_PATH), "arms": ["mine"], "memories": memories, "repeats": 1}
    path = saved("protocol.json", protocol | {"worker": scripted.protocol()["worker"]})
    idle_service.run("importcorpus", CORPUS_PATH)
    with ThreadPoolExecutor(2) as threads:
        done = list(threads.map(lambda out: idle_service.run("run", path, "--out", out).returncode, "ab"))
    assert (done, len(memory.sent_to("search")), memory.most_at_once) == ([0, 0], 8, 1)


def test_a_space_that_cannot_be_deleted_is_named_on_the_console(run, memory, capfd):
    def delete(space):
        raise ConnectionAbortedError

    memory.delete = delete
    memory.handle_error = lambda *arguments: None
    run(arms=["mine"], memories={"mine": memory.settings(retries=0)})
    assert f"not deleted from the memory: {memory.sent_to('add')[0]['space']}" in capfd.readouterr().err


@pytest.mark.parametrize("route", ["add", "search"])
def test_a_failure_under_status_200_is_tried_again(run, memory, route):
    works = getattr(memory, route)
    failure = {"items": [], "error": "The store timed out."}
    setattr(memory, route, lambda **body: failure if len(memory.sent_to(route)) == 1 else works(**body))
    assert run(arms=["mine"], memories={"mine": memory.settings()}).count("successes") == 8


def regression_status(before, after):
    with pytest.raises(CommandError) as raised:
        call_command("compare", before.path, after.path, "--fail-on-regression")
    return raised.value.returncode


@pytest.mark.parametrize(("cases", "status"), [(6, 1), (5, 2)])
def test_a_fall_from_all_to_nothing_never_passes(run, saved, scripted, cases, status):
    suite = SUITE | {"cases": [SUITE["cases"][0] | {"id": str(number)} for number in range(cases)]}
    keys = {"suite": saved("ports.json", suite), "modes": ["baseline", "memory"]}
    scripted.draft = perfect_draft
    before = run(**keys)
    scripted.draft = lambda asked: '{"answer": "wrong"}'
    assert regression_status(before, run(**keys)) == status


def test_a_renamed_memory_does_not_pass_untested(run, memory):
    before, after = (run(arms=["bm25", name], memories={name: memory.settings()}) for name in ("mine", "mine2"))
    assert regression_status(before, after) == 2
