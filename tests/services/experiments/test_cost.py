"""Prices and `max_cost`. Each scripted call reports 10 tokens in and 3 out."""

import json
import re

import pytest
from django.core.management import CommandError

from tests.support.experiments import model_settings, read_tables, trial_calls

pytestmark = pytest.mark.slow

# So that each call costs 1.
PRICE = {"input": 70_000, "output": 100_000}


@pytest.fixture
def priced(run, scripted):
    return lambda *flags, **keys: run(*flags, out="out", worker=model_settings(scripted, "m", price=PRICE), **keys)


def test_cost_is_tokens_times_price(priced):
    assert list(read_tables(priced())[0].cost) == pytest.approx([1] * 12)


def test_with_no_price_no_file_gives_a_cost(run, scripted):
    folder = run(worker=model_settings(scripted, "m"))
    assert "cost" not in read_tables(folder)[0]
    assert "Cost" not in (folder / "report.html").read_text()


def test_in_a_sweep_only_the_priced_model_has_a_cost(run, scripted):
    folder = run(worker=[model_settings(scripted, "dear", price=PRICE), model_settings(scripted, "unknown")])
    assert read_tables(folder)[0].groupby("model").cost.count().to_dict() == {"dear": 12, "unknown": 0}


def test_a_model_that_reviews_itself_is_paid_for_both(priced, scripted):
    scripted.verdict = lambda state: ("proceed", 1)
    assert list(read_tables(priced(reviewer={"kind": "llm"}))[0].cost) == pytest.approx([3] * 12)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_run_pauses_at_max_cost_and_overspends_by_at_most_the_calls_in_flight(priced, scripted, concurrency):
    with pytest.raises(CommandError, match=r"max_cost is 9\.50"):
        priced(max_cost=9.5, repeats=3, concurrency=concurrency)
    assert 9.5 <= len(scripted.requests) < 9.5 + concurrency


def test_raising_max_cost_resumes_the_same_run_and_no_call_is_made_twice(priced, scripted, tmp_path):
    with pytest.raises(CommandError):
        priced(max_cost=5, concurrency=3)
    paused = json.loads((tmp_path / "out/results.json").read_text())
    assert len(paused["trials"]) == len(trial_calls(scripted))
    finished = json.loads((priced(max_cost=50, concurrency=3) / "results.json").read_text())
    assert finished["id"] == paused["id"]
    assert len(finished["trials"]) == len(trial_calls(scripted)) == 12


def test_resuming_at_the_same_limit_makes_no_call(priced, scripted):
    for _ in range(2):
        with pytest.raises(CommandError, match="max_cost"):
            priced(max_cost=5)
    assert len(scripted.requests) == 5


def test_a_run_that_reaches_its_limit_with_its_last_trial_finishes(priced):
    assert len(read_tables(priced(max_cost=12.5))[0]) == 12


def test_the_limit_is_for_the_whole_experiment(priced, scripted):
    with pytest.raises(CommandError, match="The experiment is paused"):
        priced(max_cost=20, word_cap=[100, 200, 300])
    assert len(scripted.requests) == 20


def test_the_limit_holds_when_the_server_reports_no_tokens(priced, scripted):
    scripted.reshape = lambda request, reply: reply | {"usage": None}
    with pytest.raises(CommandError, match="max_cost"):
        priced(max_cost=500)
    assert 0 < len(trial_calls(scripted)) < 12


def test_a_new_price_changes_the_cost_and_makes_no_call(priced, run, scripted):
    priced()
    scripted.requests.clear()
    folder = run(out="out", worker=model_settings(scripted, "m", price={"input": 200_000, "output": 0}))
    assert list(read_tables(folder)[0].cost) == pytest.approx([2] * 12)
    assert scripted.requests == []


def test_max_cost_needs_a_price(run, scripted):
    with pytest.raises(CommandError, match="max_cost: it needs the model's price"):
        run(max_cost=5, worker=model_settings(scripted, "m"))


def test_the_dry_runs_estimate_is_near_what_the_experiment_then_costs(priced, scripted, capfd):
    def a_token_for_four_letters(request, reply):
        letters = sum(len(message["content"]) for message in request.body["messages"])
        return reply | {"usage": {"prompt_tokens": letters // 4, "completion_tokens": 50}}

    scripted.reshape = a_token_for_four_letters
    sweep = {"arms": ["recent", "no_memory", "full_history"], "word_cap": [60, 200]}
    priced("--dry-run", **sweep)
    printed = capfd.readouterr().out
    assert printed.startswith("48 trials in 2 runs")
    estimate = float(re.search(r"Estimated cost: ([\d,.]+)", printed)[1].replace(",", ""))
    assert estimate == pytest.approx(read_tables(priced(**sweep))[0].cost.sum(), rel=0.05)


def test_a_dry_run_estimates_the_reviewers_tokens_too(run, scripted, capfd):
    run("--dry-run", **scripted.protocol(modes=["combined"]))
    assert re.search(r"Estimate for the reviewer of scripted: \d+ input tokens and 16 output", capfd.readouterr().out)
