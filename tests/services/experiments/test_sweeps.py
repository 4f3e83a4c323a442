"""What a list of models or caps does to a run."""

import json
import tomllib

import pandas as pd
import pytest
from django.core.management import CommandError

from tests.support.experiments import model_settings, read_tables, trial_calls
from tests.support.manual import blocks
from tests.support.memory_server import MemoryServer
from tests.support.programs import typesetting_faults
from trials.core.formats.text import fixture
from trials.core.tasks.registry import read_sweep

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

CAPS = {"word_cap": [512, 60]}
COMMON = {"model", "arm", "word_cap", "repeat", "disposition", "packet_words", "input_tokens", "output_tokens"}
COMMON |= {"seconds", "cached"}


def test_a_list_of_one_is_a_plain_run(run, scripted):
    assert (run(worker=[model_settings(scripted, "m")], word_cap=[512]) / "bundle.zip").exists()


def test_a_plain_revision_run_has_the_tidy_columns(run):
    trials, summary = read_tables(run())
    assert {*trials} >= COMMON | {"family", "pair", "history", "kind", "primary", "action_only", "evidence_share"}
    assert list(summary)[:8] == ["model", "arm", "word_cap", "metric", "n", "estimate", "low", "high"]


def test_a_plain_recall_run_has_the_tidy_columns(run):
    trials, summary = read_tables(run(task="recall", modes=["baseline"]))
    assert {*trials} >= COMMON | {"case", "user", "category", "success", "f1", "evidence_recall"}
    assert list(summary.metric) == ["success", "known_successes", "null_successes"]


@pytest.mark.parametrize("keys", [{}, {"task": "recall", "modes": ["memory"]}], ids=["revision", "recall"])
def test_the_summary_has_the_intervals_of_the_runs_own_report(run, keys):
    folder = run(**keys)
    (rates,) = json.loads((folder / "results.json").read_text())["rates"].values()
    first = read_tables(folder)[1].iloc[0]
    assert [first.low, first.high] == pytest.approx(rates["primary"]["interval"])


def test_a_name_that_a_spreadsheet_would_run_stays_text(run, scripted):
    trials, _ = read_tables(run(worker=model_settings(scripted, "m", name="=1+1")))
    assert set(trials.model) == {"'=1+1"}


def test_a_name_that_looks_like_a_path_or_a_tag_stays_a_name(run, scripted):
    folder = run(worker=[model_settings(scripted, "m", name=name) for name in ("../../up", "<b>x</b>")], limit=1)
    assert sorted(path.name for path in (folder / "runs").iterdir()) == ["1-up-512", "2-bx-b-512"]
    assert "<b>x" not in (folder / "report.html").read_text()


def test_an_arm_that_ignores_the_cap_is_asked_once(run, scripted):
    run(arms=["full_history", "recent"], **CAPS)
    assert len(trial_calls(scripted)) == 12 + 2 * 12


def test_a_gate_against_such_an_arm_is_judged_at_every_cap(run):
    gate = {"name": "g", "metric": "primary", "arm": "recent", "versus": "full_history", "below": 0.5}
    results = json.loads((run(arms=["full_history", "recent"], gates=[gate], **CAPS) / "results.json").read_text())
    assert [verdict["families"] for verdict in results["gates"]] == [3, 3]


def test_an_error_in_such_an_arm_is_tried_again_once_for_all_caps(run, scripted):
    scripted.fault = lambda service, number: 500 if number == 2 else None
    run(out="out", arms=["full_history"], **CAPS)
    folder = run("--retry-errors", out="out", arms=["full_history"], **CAPS)
    assert len(trial_calls(scripted)) == 13
    assert [set(pd.read_csv(path).disposition) for path in folder.glob("runs/*/trials.csv")] == [{"answered"}] * 2


def test_a_recall_sweep_fills_each_space_once(run, scripted):
    with MemoryServer() as memory:
        folder = run(task="recall", arms=["mine", "no_memory"], memories={"mine": memory.settings()}, **CAPS)
    keys = [message["key"] for body in memory.sent_to("add") for message in body["messages"]]
    assert len(keys) == len(set(keys)) > 0
    assert len(read_tables(folder)[0]) == 3 * 8


def test_an_outage_pauses_the_experiment_and_leaves_no_figure_of_it(run, scripted, tmp_path):
    scripted.fault = lambda service, number: 500 if number > 15 else None
    with pytest.raises(CommandError, match="The experiment is paused"):
        run(out="out", **CAPS)
    assert not list((tmp_path / "out").glob("*.csv"))
    assert "It has no result" in (tmp_path / "out/REPORT.md").read_text()


def test_another_cap_is_another_experiment(run):
    run(out="out", limit=1, **CAPS)
    with pytest.raises(CommandError, match="they made 2 runs, and now make 3"):
        run(out="out", limit=1, word_cap=[60, 100, 512])


def test_two_models_need_two_names(run, scripted):
    with pytest.raises(CommandError, match='two models are called "m"'):
        run(worker=[model_settings(scripted, "m"), model_settings(scripted, "m", temperature=1)])


def test_a_compaction_that_would_follow_each_model_is_refused(run, scripted):
    models = [model_settings(scripted, name) for name in "ab"]
    with pytest.raises(CommandError, match="would not read the same packets"):
        run(worker=models, arms=["notes"], memories={"notes": {"kind": "compaction"}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"word_cap": []}, r"word_cap: .*at least 1"),
        ({"word_cap": [60, 60]}, "listed twice"),
        ({"word_cap": [60, "many"]}, r"word_cap\[1\]"),
        ({"word_cap": list(range(1, 22))}, "at most 20"),
        ({"worker": [{"model": "a"}, {"modle": "b"}]}, r'worker\[1\]: unknown field "modle"'),
        ({"worker": [{"model": "a"}] * 11, "word_cap": list(range(1, 11))}, "110 runs"),
        ({"worker": {"model": "a", "price": {"input": -1, "output": 1}}}, r"price\.input"),
        ({"limit": 0}, "limit"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_place(run, scripted, keys, message):
    with pytest.raises(CommandError, match=message) as refusal:
        run(**keys)
    assert refusal.value.returncode == 2


@pytest.mark.parametrize("text", [fixture("experiment.toml").read_text(), blocks("runs.md", "toml")[1]])
def test_the_example_experiments_are_valid(text):
    assert [protocol.completed().cap for protocol in read_sweep(tomllib.loads(text))] == [512, 2048] * 2


def test_the_manuals_pandas_example_gives_the_summarys_estimates(run, tmp_path, monkeypatch):
    _, summary = read_tables(run(out="results", arms=["recent", "full_history"], **CAPS))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("runs.md", "python")[0], names)
    assert sorted(names["estimates"]) == pytest.approx(sorted(summary.query("metric == 'primary'").estimate))


def test_its_tables_can_be_set_in_a_paper(run, tmp_path):
    tables = run(arms=["decision_ledger", "recent"], **CAPS).glob("figures/*.tex")
    assert typesetting_faults("".join(path.read_text() for path in tables), tmp_path) == []


def test_malformed_drafts_of_all_its_runs_are_one_warning(run, scripted, capfd):
    scripted.draft = lambda asked: "It depends."
    run(word_cap=[100, 512])
    assert "Warning: In 24 of 24 trials the draft was not in the form" in capfd.readouterr().err
