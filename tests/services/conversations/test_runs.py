"""Runs on files in the shapes of LoCoMo and LongMemEval, by the command. Every reader is scripted."""

import json
import re
from collections import Counter

import pytest
from django.core.management import CommandError, call_command

from tests.support.conversations import errata, gold_reader, locomo, longmemeval
from tests.support.experiments import trial_calls
from trials.core.tasks.recall.conversations.task import BUILT_IN_ARMS
from trials.models import FrozenRun, RecallSuite, Run, SourcePacket, Transcript

pytestmark = pytest.mark.slow


def estimate(results, metric, arm="mine"):
    return results["rates"][arm][metric]["estimate"]


def abstaining(asked):
    return '{"answer": null}'


def retold(message):
    return {"text": message["text"].upper(), "sources": [message["key"]]}


@pytest.mark.parametrize("make", [locomo, longmemeval])
@pytest.mark.parametrize("metric", ["f1", "primary"])
def test_the_gold_answers_with_a_full_stop_score_one(command, make, metric):
    assert estimate(command(make(), reader=gold_reader(make(), ".")), metric) == 1


def test_a_reader_that_always_abstains_scores_only_the_unanswerable(command):
    results = command(locomo(), reader=abstaining)
    figures = {name: estimate(results, name) for name in ("f1", "f1_answerable", "abstention", "needless_abstention")}
    assert figures == pytest.approx({"f1": 3 / 19, "f1_answerable": 0, "abstention": 1, "needless_abstention": 1})


def test_each_conversation_is_added_once_for_every_cap_repeat_and_companion(command, memory):
    command(locomo(), arms=["mine", "mine_sources"], word_cap=[20, 200], repeats=2)
    assert [len(body["messages"]) for body in memory.sent_to("add")] == [8, 8, 8]


def test_a_memory_gets_a_turn_with_its_date_and_speaker_and_nothing_else(command, memory):
    command(longmemeval())
    sent = memory.sent_to("add")[0]["messages"][2]
    assert {name: value for name, value in sent.items() if value and name != "key"} == {
        "speaker": "user",
        "date": "2031-03-04",
        "time": "09:30",
        "text": "That makes 4 kettles.",
        "words": 7,
    }


def test_a_memory_gets_the_questions_date_and_no_cutoff(command, memory):
    command(longmemeval())
    assert memory.sent_to("search")[0].items() >= {"date": "2031-03-09", "time": "18:00", "cutoff": None}.items()


def test_the_reader_gets_the_dates_and_the_speakers(command, scripted):
    command(longmemeval())
    assert json.loads(trial_calls(scripted)[0].body["messages"][-1]["content"]) == {
        "question": "How many kettles do I own?\nThe question is asked on 2031-03-09 18:00.",
        "evidence": ["2031-03-04 09:30 user: That makes 4 kettles."],
    }


def relabelled_locomo():
    document = json.loads(re.sub(r'"D(\d+):(\d+)"', r'"D\g<2>0:\1"', json.dumps(locomo())))
    for sample in document:
        sample["sample_id"] = sample["sample_id"][::-1]
        for asked in sample["qa"]:
            asked |= {"answer": "other", "adversarial_answer": "trap", "evidence": ["D10:2"], "category": 4}
    return document


def relabelled_longmemeval():
    document = longmemeval()
    for number, instance in enumerate(document):
        instance |= {"question_id": f"q{number}", "answer": "other", "answer_session_ids": ["answer_z"]}
        instance["haystack_session_ids"] = ["answer_z", "b", "a"]
        for turn in (turn for session in instance["haystack_sessions"] for turn in session):
            turn["has_answer"] = not turn.get("has_answer")
    return document


@pytest.mark.parametrize(("make", "relabel"), [(locomo, relabelled_locomo), (longmemeval, relabelled_longmemeval)])
def test_no_request_depends_on_an_answer_an_evidence_id_or_a_session_id(command, memory, scripted, make, relabel):
    def requests_for(document, out):
        command(document, out=out, reader=abstaining, arms=["mine", "mine_sources", "bm25", "full_history"])
        # A space's name is drawn at random.
        sent = [re.sub(r"revbench-\w+", "", body) for body in memory.bodies] + [r.body for r in scripted.requests]
        memory.bodies.clear()
        scripted.requests.clear()
        SourcePacket.objects.all().delete()
        return sent

    assert requests_for(make(), "first") == requests_for(relabel(), "second") != []


@pytest.fixture
def every_arm(command):
    return command(locomo(), arms=[name for name in BUILT_IN_ARMS if name != "dense"], memories=None, word_cap=25)


def test_every_built_in_arm_fills_the_cap_and_the_controls_do_not(every_arm):
    most = Counter()
    for trial in every_arm["trials"]:
        most[trial["mode"]] = max(most[trial["mode"]], len(" ".join(trial["evidence"]).split()))
    assert most.pop("no_memory") == 0
    assert most.pop("grep") == 0  # No turn holds every word of a question.
    assert most.pop("full_history") > 70
    assert all(15 < words <= 25 for words in most.values()), most


def test_the_controls_have_the_least_and_the_most_evidence_recall(every_arm):
    assert [estimate(every_arm, "evidence_recall", arm) for arm in ("no_memory", "full_history")] == [0, 1]


def test_an_untested_arm_keeps_its_label(every_arm, tmp_path):
    assert not re.search(r"\| hme\\?_hybrid \|", (tmp_path / "out/REPORT.md").read_text())


def test_an_arm_that_needs_labels_is_refused(command):
    with pytest.raises(CommandError, match=r'no arm "decision_ledger".*nn_full'):
        command(locomo(), arms=["decision_ledger"])


def test_the_default_cap_is_2048(command, memory):
    command(locomo())
    assert {body["word_cap"] for body in memory.sent_to("search")} == {2048}


@pytest.mark.parametrize("kind", ["builtin", "hindsight", "http"])
def test_the_modes_take_any_memory(command, scripted, memory, kind):
    settings = {"builtin": None, "hindsight": scripted.protocol()["memory"], "http": memory.settings()}[kind]
    results = command(longmemeval()[:1], arms=None, memories=None, modes=["baseline", "memory"], memory=settings)
    assert [estimate(results, "evidence_recall", mode) for mode in ("baseline", "memory")] == [0, 1]


def test_hindsight_is_told_when_each_session_was_held_and_the_question_asked(command, scripted):
    command(longmemeval()[:1], memories={"mine": scripted.protocol()["memory"]})
    retained, recalled = (call.body for call in scripted.calls_to("memory") if call.method == "POST")
    assert retained["items"][1]["timestamp"].startswith("2031-03-04T09:30")
    assert recalled["query_timestamp"].startswith("2031-03-09T18:00")


def test_a_memorys_own_words_have_the_recall_of_their_sources(command, memory):
    pointing = command(locomo())
    memory.retell = retold
    retelling = command(locomo(), out="retold", memories={"mine": memory.settings(version=2)})
    assert 0 < estimate(retelling, "evidence_recall") == estimate(pointing, "evidence_recall") < 1


def test_the_companion_shows_the_turns_behind_them(command, memory):
    memory.retell = retold
    trials = command(longmemeval()[:1], arms=["mine", "mine_sources"])["trials"]
    shown = [trial["evidence"] for trial in trials]
    assert shown == [["THAT MAKES 4 KETTLES."], ["2031-03-04 09:30 user: That makes 4 kettles."]]


def test_a_memory_that_names_no_source_has_no_evidence_recall(command, memory):
    memory.retell = lambda message: {"text": message["text"]}
    assert estimate(command(locomo()), "evidence_recall") is None


def test_a_conversation_with_no_turn_runs(command):
    document = longmemeval()[1:2]
    document[0] |= {"haystack_dates": [], "haystack_session_ids": [], "haystack_sessions": []}
    assert estimate(command(document, arms=["mine", "bm25", "nn_full"]), "f1") == 1


def test_a_limit_takes_cases_from_each_category(command):
    trials = command(locomo(), "--limit=5")["trials"]
    assert sorted(int(trial["case"][-1]) for trial in trials) in [[0, 1, 2, 3, 5], [0, 1, 2, 4, 5], [0, 1, 2, 5, 6]]


def test_the_turns_are_stored_once_and_in_no_frozen_run(command):
    command(locomo())
    command(locomo(), out="again")
    assert Transcript.objects.count() == 3
    assert not FrozenRun.objects.filter(json__contains="It rained").exists()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (json.dumps(longmemeval()).encode()[:-99], r"talks.json: \$\[3\]: .* line 1, column \d+: the file is cut off"),
        (json.dumps(locomo() + longmemeval()).encode(), r'talks.json: \$\[3\]: the field "sample_id" is missing'),
    ],
    ids=["cut off", "mislabelled"],
)
def test_a_bad_file_stores_nothing(command, data, said):
    with pytest.raises(CommandError, match=said):
        command(data, reader=abstaining)
    assert not any(model.objects.exists() for model in (Transcript, RecallSuite, Run))


def test_a_paused_run_resumes_without_adding_again(command, scripted, memory):
    scripted.fault = lambda service, number: 500 if number > 6 else None
    with pytest.raises(CommandError, match="paused"):
        command(locomo())
    scripted.fault = lambda service, number: None
    assert estimate(command(locomo()), "f1") == 1
    assert len(memory.sent_to("add")) == 3


def test_a_changed_conversation_is_another_run(command):
    command(locomo())
    with pytest.raises(CommandError, match=r"suite.conversations\[0\].hash"):
        command(json.loads(json.dumps(locomo()).replace("It rained", "It snowed")))


def test_a_dry_run_tries_the_longest_prompt_and_stores_nothing(command, scripted):
    command(locomo(), "--dry-run", arms=["bm25", "full_history"], word_cap=20)
    (call,) = scripted.requests
    assert len(json.loads(call.body["messages"][-1]["content"])["evidence"]) == 8
    assert not Transcript.objects.exists()


def test_errata_are_refused_for_a_suite_of_the_first_version(command, tmp_path):
    (tmp_path / "errata.json").write_text(json.dumps(errata()))
    with pytest.raises(CommandError, match="errata: they are for LoCoMo"):
        command(locomo(), suite="project-facts", errata="errata.json")


def test_two_runs_are_compared_on_f1(command, tmp_path, capfd):
    command(locomo())
    command(locomo(), out="worse", reader=abstaining)
    capfd.readouterr()
    call_command("compare", tmp_path / "out", tmp_path / "worse")
    assert re.search(r"Token F1: paired differences.*\n.*\n.*\+84\.2", capfd.readouterr().out)
