"""Three simulated models, four arms and three caps, from one protocol, by a real command that is killed on the way."""

import json
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from tests.support.experiments import (
    CAPS,
    HISTORIES,
    PRICE,
    SKILLS,
    SWEEP,
    TRIALS,
    estimates_by_pandas,
    estimates_in,
    model_settings,
    read_tables,
    simulate_models,
    trial_calls,
)
from tests.support.memory_server import MemoryServer
from tests.support.scripted import Scripted
from tests.support.service import COMMAND, wait_for
from tests.support.threads import as_bytes, short_threads
from trials.core.formats import jsontext

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

# In the first run, in a later cap of the first model, and in the last model.
KILLED_AT_CALLS = (20, 130, 400)


@pytest.fixture(scope="module")
def whole(bench):
    with Scripted() as scripted, MemoryServer() as memory:
        simulate_models(scripted)
        (bench.folder / "threads.json").write_bytes(as_bytes(short_threads()))
        models = [model_settings(scripted, name, price=PRICE) for name in SKILLS]
        protocol = SWEEP | {"corpus": "threads.json", "worker": models, "memories": {"mine": memory.settings()}}
        (bench.folder / "sweep.json").write_text(json.dumps(protocol))
        line = ("run", "sweep.json", "--out", "first")
        for number in KILLED_AT_CALLS:
            scripted.fault = lambda service, count, number=number: "hang" if count >= number else None
            with subprocess.Popen([*COMMAND, *line], env=bench.env, cwd=bench.folder, stderr=subprocess.DEVNULL) as run:
                try:
                    wait_for(lambda number=number: len(scripted.requests) >= number, 120)
                finally:
                    run.kill()
        scripted.fault = lambda service, number: None
        done = bench.run(*line)
        assert done.returncode == 0, done.stderr
        calls = len(trial_calls(scripted))
        scripted.requests.clear()
        again = bench.run("run", "sweep.json", "--out", "second", "--cache")
        assert again.returncode == 0, again.stderr
        trials, summary = read_tables(bench.folder / "first")
        yield SimpleNamespace(
            out=bench.folder / "first",
            done=done,
            trials=trials,
            summary=summary,
            calls=calls,
            calls_with_the_cache=scripted.requests,
            memory=memory,
        )


def test_there_is_one_row_for_each_trial(whole):
    assert len(whole.trials) == TRIALS
    assert not whole.trials.duplicated(["model", "arm", "word_cap", "history", "repeat"]).any()


def test_a_kill_repeats_only_the_trials_in_hand(whole):
    assert TRIALS <= whole.calls <= TRIALS + len(KILLED_AT_CALLS) * 2 * SWEEP["concurrency"]


def test_an_arm_that_ignores_the_cap_has_rows_with_no_cap(whole):
    assert Counter(whole.trials[whole.trials.word_cap.isna()].arm) == {"no_memory": HISTORIES * len(SKILLS)}


def test_the_estimates_are_those_that_pandas_computes_from_the_trials(whole):
    assert estimates_in(whole.summary) == pytest.approx(estimates_by_pandas(whole.trials))


def test_the_models_come_out_in_the_order_of_their_skill(whole):
    at_the_ceiling = whole.trials.query("arm == 'needed_only' and word_cap >= 512").groupby("model").primary.mean()
    assert at_the_ceiling["weak"] < at_the_ceiling["fair"] < at_the_ceiling["perfect"] == 1


def test_a_ceiling_takes_no_rank(whole):
    ranked = whole.summary.dropna(subset="best_rank")
    assert set(ranked.arm) == {"mine", "keyword_tracker", "no_memory"}


def test_every_runs_bundle_verifies(whole):
    bundles = sorted(whole.out.glob("runs/*/bundle.zip"))
    assert len(bundles) == len(SKILLS) * len(CAPS)
    for bundle in bundles:
        call_command("verify", bundle)


def test_the_published_hash_is_that_of_the_runs_hashes(whole):
    results = json.loads((whole.out / "results.json").read_text())
    own = [json.loads((whole.out / run["folder"] / "results.json").read_text()) for run in results["runs"]]
    assert jsontext.digest([run["frozen_hash"] for run in own]) in (whole.out / "PROTOCOL.md").read_text()


def test_a_gate_gets_a_verdict_for_each_model_and_cap(whole):
    gates = json.loads((whole.out / "results.json").read_text())["gates"]
    assert [(gate["model"], gate["word_cap"]) for gate in gates] == [(model, cap) for model in SKILLS for cap in CAPS]
    assert "There are 9 verdicts" in (whole.out / "report.html").read_text()


def test_the_console_prints_the_table(whole):
    header = whole.done.stdout.splitlines()[1]
    assert " ".join(header.split()) == "Model Arm Search 200 words Rank 512 words Rank 2,048 words Rank"


def test_the_charts_are_written_as_files(whole):
    assert {path.stem for path in whole.out.glob("figures/*.svg")} == {
        "failures",
        "primary-by-cap",
        "primary-by-level",
        "pair-correct-by-cap",
        "primary-by-tokens",
        "primary-by-cost",
    }


def test_the_memory_is_given_each_message_once(whole):
    keys = Counter(message["key"] for body in whole.memory.sent_to("add") for message in body["messages"])
    assert len(keys) == 4 * 300
    assert set(keys.values()) == {1}


def test_the_memory_gets_one_checklist_for_each_history_and_cap(whole):
    queries = sum(2 + 2 * (1 + len(history.public.premises)) for history in short_threads().histories)
    assert Counter(body["word_cap"] for body in whole.memory.sent_to("search")) == dict.fromkeys(CAPS, queries)


def test_a_second_run_with_the_cache_calls_no_model(whole):
    assert whole.calls_with_the_cache == []


def test_the_cached_run_has_the_first_runs_scores_tokens_and_cost(whole):
    cached, _ = read_tables(whole.out.with_name("second"))
    same = whole.trials.columns.drop(["seconds", "cached", "flags"])
    assert cached[same].equals(whole.trials[same])
    assert cached.cached.all()
