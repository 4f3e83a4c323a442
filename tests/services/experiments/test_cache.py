"""`revbench run --cache`."""

import json

import pytest

from tests.support.experiments import model_settings, read_tables, trial_calls
from tests.support.samples import WORKED_ANSWER

pytestmark = pytest.mark.slow


@pytest.fixture
def warm(run, scripted):
    """A first run has been made, and its calls forgotten."""
    run()
    scripted.requests.clear()


def test_the_cache_is_off_by_default(run, scripted, warm):
    run()
    assert len(trial_calls(scripted)) == 12


def test_a_first_run_with_the_cache_uses_none_of_its_own_replies(run):
    trials, _ = read_tables(run("--cache", arms=["no_memory"]))
    assert not trials.cached.any()


@pytest.mark.parametrize(
    "change",
    [{"model": "other"}, {"temperature": 1}, {"max_tokens": 9}, {"json_schema": True}, {"extra_body": {"seed": 1}}],
    ids=lambda change: next(iter(change)),
)
def test_another_model_or_request_is_called(run, scripted, warm, change):
    run("--cache", worker=model_settings(scripted, "m") | change)
    assert len(trial_calls(scripted)) == 12


def test_another_address_is_called(run, scripted, warm):
    run("--cache", worker={"base_url": f"{scripted.url}/v2", "model": "m"})
    assert len(trial_calls(scripted)) == 12


def test_a_name_a_price_and_a_time_out_are_no_part_of_a_request(run, scripted, warm):
    run("--cache", worker=model_settings(scripted, "m", name="renamed", timeout=9))
    assert scripted.requests == []


def test_only_a_further_repeat_is_called(run, warm):
    trials, _ = read_tables(run("--cache", repeats=2))
    assert trials.groupby("repeat").cached.mean().to_dict() == {1: 1, 2: 0}


def test_an_error_is_not_cached(run, scripted):
    scripted.fault = lambda service, number: 400 if number == 3 else None
    run()
    trials, _ = read_tables(run("--cache"))
    assert set(trials.disposition) == {"answered"}
    assert list(trials.cached).count(False) == 1


def test_trials_with_one_request_each_get_their_own_reply_back(run, scripted):
    """Under no_memory the two histories of a pair have the same prompt."""
    scripted.draft = lambda asked: f"{WORKED_ANSWER}{' ' * len(scripted.requests)}"
    first, second = (
        json.loads((run(*flags, arms=["no_memory"]) / "results.json").read_text()) for flags in ([], ["--cache"])
    )
    assert [trial["draft"] for trial in second["trials"]] == [trial["draft"] for trial in first["trials"]]


def test_a_reviewers_replies_are_cached_too(run, scripted):
    recall = {"task": "recall", "modes": ["combined"], "reviewer": {"kind": "llm"}}
    run(**recall)
    scripted.requests.clear()
    run("--cache", **recall)
    assert scripted.requests == []


def test_cached_trials_are_left_out_of_the_timings(run, warm):
    folder = run("--cache")
    counts = json.loads((folder / "results.json").read_text())["summary"]["decision_ledger"]
    assert counts["median_seconds"]["total"] is None
    assert read_tables(folder)[0].seconds.isna().all()


def test_cached_trials_do_not_count_toward_max_cost(run, warm):
    trials, _ = read_tables(run("--cache", max_cost=1e-9))
    assert trials.cost.sum() > 1e-9
