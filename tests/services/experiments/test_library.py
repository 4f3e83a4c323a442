"""The library's `evaluate` and `build_prompt`, held to what a run does."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from tests.support.experiments import model_settings, read_tables, simulate_models, trial_calls
from tests.support.manual import blocks, lines_missing
from tests.support.samples import WORKED_ANSWER
from tests.support.threads import as_bytes, short_threads
from trials.core import InputError, Item, build_packet, build_prompt, evaluate, illustrative_corpus, load_corpus

pytestmark = pytest.mark.any_database

NOTEBOOK, BY_HAND = blocks("library.md", "python")
REPORT = """
import sys
assert "django" not in sys.modules
summary.to_csv("summary.csv")
"""


class Counting:
    def __init__(self):
        self.added = 0
        self.spaces = {}

    def add(self, space, turns):
        self.added += 1
        self.spaces[space] = turns

    def search(self, space, question, word_cap):
        return [Item(turn.text, [turn.key]) for turn in self.spaces[space]]

    def delete(self, space):
        del self.spaces[space]


@pytest.mark.slow
def test_the_manuals_notebook_runs_without_django(scripted, tmp_path):
    simulate_models(scripted, load_corpus("threads-s"))
    code = NOTEBOOK.replace("http://127.0.0.1:8080", scripted.url).replace("my-model", "perfect") + REPORT
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert lines_missing(blocks("library.md", "text")[0], done.stdout) == [], done.stdout
    kept = pd.read_csv(tmp_path / "summary.csv").query("metric == 'evidence_share' and arm == 'mentions'")
    assert list(kept.word_cap) == [512, 2048]
    assert kept.estimate.between(0.01, 1).all()


def test_the_manuals_single_trial_runs(capsys):
    exec(BY_HAND, {})
    assert capsys.readouterr().out.startswith("0 ")


@pytest.mark.parametrize("style", ["labelled", "thread"])
def test_build_prompt_gives_exactly_what_a_run_sends(run, scripted, tmp_path, style):
    if style == "thread":
        (tmp_path / "private.json").write_bytes(as_bytes(short_threads()))
    run(arms=["recent"])
    histories = load_corpus(tmp_path / "private.json").histories
    built = [build_prompt(history.public, build_packet("recent", history.public)) for history in histories]
    sent = [call.body["messages"] for call in trial_calls(scripted)]
    assert sorted(map(json.dumps, built)) == sorted(map(json.dumps, sent))


def test_evaluate_gives_an_experiments_rows_and_intervals(run, scripted, tmp_path):
    keys = {"arms": ["decision_ledger", "recent", "no_memory"], "word_cap": [60, 512], "repeats": 2, "limit": 2}
    trials, summary = read_tables(run(worker=model_settings(scripted, "m"), **keys))
    result = evaluate(load_corpus(tmp_path / "private.json"), lambda messages: WORKED_ANSWER, name="m", **keys)
    order = ["arm", "word_cap", "history", "repeat"]
    same = [*order, "primary", "evidence_share", "packet_words", "flags"]
    ours, theirs = (
        table.sort_values(order, ignore_index=True)[same] for table in (pd.DataFrame(result.trials), trials)
    )
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    pd.testing.assert_frame_equal(pd.DataFrame(result.summary).drop(columns="label"), summary.drop(columns="label"))


def test_a_memory_reads_each_thread_once_and_is_left_empty():
    memory = Counting()
    evaluate(short_threads(), lambda messages: "", memories={"mine": memory}, word_cap=[50, 100])
    assert memory.added == 4
    assert memory.spaces == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give arms"),
        ({"arms": ["bm26"]}, "no arm"),
        ({"arms": ["recent", "recent"]}, "listed twice"),
        ({"arms": ["needed_only"]}, "is for threads"),
        ({"memories": {"bm25": Counting()}}, "built-in"),
        ({"arms": ["recent"], "word_cap": []}, "1 or more"),
        ({"arms": ["recent"], "limit": 0}, "1 or more"),
        ({"arms": ["recent"]}, "returned NoneType"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(illustrative_corpus(), lambda messages: None, **options)
