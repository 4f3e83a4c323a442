"""`revbench compare`, and the Compare page on runs."""

import json
import shutil

import pandas as pd
import pytest
from django.core.management import CommandError, call_command

from tests.support.experiments import model_settings
from tests.support.runs import Running, register
from tests.support.samples import private_document

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

RECALL = {"task": "recall", "modes": ["memory"]}


def exit_status(*arguments):
    try:
        call_command("compare", *arguments)
    except CommandError as error:
        return error.returncode
    return 0


def test_capped_arms_are_compared_across_caps_and_models(run, scripted, tmp_path):
    wide = run(out="wide")
    narrow = run(out="narrow", word_cap=5, worker=model_settings(scripted, "other"))
    call_command("compare", wide, narrow, "--out", tmp_path / "compared")
    (row,) = pd.read_csv(tmp_path / "compared/differences.csv").to_dict("records")
    assert row["Model"] == "m minus other"
    assert row["Cap"] == "512 minus 5"
    assert row["Points"] == 25


def test_it_needs_no_bench(run, bench, tmp_path):
    folders = [shutil.copytree(run(), tmp_path / "moved" / name) for name in "ab"]
    done = bench.run("compare", *folders, REVBENCH_HOME=str(tmp_path / "none"), DATABASE_URL="")
    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.glob("none/*.sqlite3"))


def test_a_folder_that_cannot_be_compared_is_named_with_the_reason(run, tmp_path, capfd):
    call_command("compare", run(), run(out="recall", **RECALL), tmp_path / "absent", run())
    printed = capfd.readouterr().out
    assert "recall is left out: its task is recall" in printed
    assert "absent is left out: it is not a folder" in printed


def test_an_unfinished_run_is_left_out(run, scripted, tmp_path):
    finished = run()
    scripted.fault = lambda service, number: 500
    with pytest.raises(CommandError):
        run(out="paused")
    with pytest.raises(CommandError, match=r"paused is left out: it has no scores\.json"):
        call_command("compare", finished, tmp_path / "paused")


def test_a_history_whose_text_changed_is_left_out(run, tmp_path, capfd):
    edited = private_document(3) | {"name": "edited"}
    edited["histories"][0]["public"]["question"] += " Think first."
    (tmp_path / "edited.json").write_text(json.dumps(edited))
    call_command("compare", run(), run(corpus="edited.json"))
    assert 'is not the same in all: "fam0-cc-1".' in capfd.readouterr().out


def test_it_does_not_write_over_a_run(run):
    folder = run()
    assert exit_status(folder, folder, "--out", folder) == 2


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": "revbench-scores", "version": 2}'])
def test_a_damaged_sheet_is_bad_input(run, damage):
    folder = run()
    (folder / "scores.json").write_bytes(damage)
    assert exit_status(folder) == 2


def test_a_regression_exits_with_1_and_a_gain_with_0(run, scripted):
    scripted.reset()
    good = run(**RECALL)
    scripted.draft = lambda asked: "No idea."
    bad = run(**RECALL)
    assert exit_status(good, bad, "--fail-on-regression") == 1
    assert exit_status(bad, good, "--fail-on-regression") == 0


def test_equal_runs_show_no_regression(run):
    assert exit_status(run(), run(), "--fail-on-regression") == 0


@pytest.mark.parametrize("keys", [{"limit": 1}, {"arms": ["recent"]}, RECALL], ids=["one family", "other arm", "task"])
def test_with_nothing_to_test_it_exits_with_2(run, keys):
    assert exit_status(run(), run(**keys), "--fail-on-regression") == 2


def test_the_page_compares_recall_runs(coordinator, scripted):
    register(scripted)
    ids = [Running(coordinator, modes=[mode], repeats=1).go()["id"] for mode in ("memory", "baseline")]
    found = coordinator.browser.get(f"/studies/-/compare/?run={ids[0]}&run={ids[1]}").context["found"]
    assert found.differences[0].tested.contrast.estimate == 6 / 8
