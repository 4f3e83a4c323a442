"""What a run on conversations reports. Every reader is scripted."""

import hashlib
import json
from zipfile import ZipFile

import pandas as pd
import pytest
from django.core.management import CommandError, call_command

from tests.support.bundles import zipped
from tests.support.conversations import errata, gold_reader, locomo, longmemeval, name_every_turn
from trials.models import BundlePart, RunAnalysis
from trials.services.runs.stores import snapshot

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

METRICS = ["f1", "success", "evidence_recall", "abstention", "needless_abstention"]


def guessing(asked):
    return json.dumps({"answer": "rowing Biscuit 2031" if asked["evidence"] else None})


@pytest.fixture
def out(command, tmp_path):
    (tmp_path / "errata.json").write_text(json.dumps(errata()))
    command(locomo(), reader=guessing, arms=["mine", "recent"], word_cap=30, repeats=2, errata="errata.json")
    return tmp_path / "out"


@pytest.mark.parametrize("without_disputed", [False, True])
def test_the_figures_by_category_are_pandass_means_over_questions(out, without_disputed):
    trials = pd.read_csv(out / "trials.csv")
    trials = trials[~trials["disputed"]] if without_disputed else trials
    answerable = trials[trials["category"] != "adversarial"].assign(category="categories 1 to 4")
    means = pd.concat([trials, trials.assign(category="all"), answerable]).groupby(["arm", "category"])[METRICS].mean()
    given = pd.read_csv(out / "categories.csv").query("without_disputed == @without_disputed")
    estimates = given.set_index(["arm", "category", "metric"])["estimate"]
    assert estimates.to_dict() == pytest.approx(means.stack().dropna().to_dict())


def test_the_overall_figure_is_a_mean_over_questions(out):
    summary = pd.read_csv(out / "summary.csv").query("metric == 'f1'").set_index("arm")["estimate"]
    assert summary.to_dict() == pytest.approx(pd.read_csv(out / "trials.csv").groupby("arm")["f1"].mean().to_dict())


def test_intervals_are_over_conversations(out):
    assert set(pd.read_csv(out / "summary.csv")["clusters"]) == {3}


@pytest.mark.parametrize("name", ["REPORT.md", "report.html", "results.json"])
def test_the_report_gives_the_datas_hash_licence_and_repairs_and_disowns_the_judge(out, name):
    file_hash = hashlib.sha256((out.parent / "talks.json").read_bytes()).hexdigest()
    wanted = [file_hash, "Maharana", "CC BY-NC 4.0", "read as text: 3", "dispute 1 of the answers", "official judge"]
    assert [text for text in wanted if text not in (out / name).read_text()] == []


def test_the_report_has_a_table_without_the_disputed_answers(out):
    after_the_title = (out / "REPORT.md").read_text().partition("Token F1 by category, without the disputed answers")[2]
    assert "all (18)" in after_the_title.replace("\\", "")[:200]


def test_the_bundle_verifies(out, capfd):
    call_command("verify", out / "bundle.zip")
    assert "OK  Run" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("trials.jsonl", '"origins":[]', '"origins":[0,1,2,3,4,5,6,7]'),
        ("report.json", '"samples": 18', '"samples": 19'),
    ],
)
def test_a_bundle_whose_recall_or_categories_were_changed_fails(out, tmp_path, name, old, new):
    with ZipFile(out / "bundle.zip") as bundle:
        files = {member: bundle.read(member).decode() for member in bundle.namelist()}
    assert old in files[name]
    with pytest.raises(CommandError):
        call_command("verify", zipped(tmp_path, files | {name: files[name].replace(old, new)}))


def test_an_experiment_has_the_categories_at_each_cap(command, tmp_path):
    command(locomo(), word_cap=[12, 200])
    recall = pd.read_csv(tmp_path / "out/categories.csv").query("category == 'all' and metric == 'evidence_recall'")
    assert recall["estimate"].is_monotonic_increasing
    assert list(recall["word_cap"]) == [12, 200]
    assert (tmp_path / "out/figures/categories-f1.tex").exists()


def test_a_preference_is_left_out_of_f1_and_the_report_says_so(command, tmp_path):
    knowing = gold_reader(longmemeval())
    results = command(longmemeval(), reader=lambda asked: knowing(asked).replace("They want a comedy", "Try a farce"))
    assert results["rates"]["mine"]["f1"].items() >= {"estimate": 1, "trials": 3, "clusters": 2}.items()
    assert "since their answer is a rubric: 1." in (tmp_path / "out/REPORT.md").read_text()


def test_each_condition_gets_one_hypothesis_for_each_question(command, tmp_path):
    knowing = gold_reader(longmemeval())

    def reader(asked):
        return "It is teal." if "bike" in asked["question"] else knowing(asked)

    command(longmemeval(), reader=reader, arms=["mine", "no_memory"], repeats=2)
    for arm in ("mine", "no_memory"):
        lines = (tmp_path / "out/conditions" / arm / "hypotheses.jsonl").read_text().splitlines()
        assert list(map(json.loads, lines)) == [
            {"question_id": "kettles", "hypothesis": "4"},
            {"question_id": "kettles_abs", "hypothesis": "The conversation does not give the answer."},
            {"question_id": "film", "hypothesis": "They want a comedy."},
            {"question_id": "bike", "hypothesis": "It is teal."},
        ]


def test_a_memory_that_names_every_turn_shows_in_its_count_of_sources(command, memory, tmp_path):
    name_every_turn(memory)
    command(locomo())
    assert set(pd.read_csv(tmp_path / "out/trials.csv")["source_turns"]) == {8}


def test_a_bundle_that_is_stored_in_parts_comes_back_whole(command, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "PART_BYTES", 1000)
    command(locomo())
    assert BundlePart.objects.count() > 3
    call_command("verify", tmp_path / "out/bundle.zip")


def test_a_bundle_that_is_built_again_leaves_no_part_of_the_last(command, scripted, monkeypatch):
    monkeypatch.setattr(snapshot, "PART_BYTES", 1000)
    for price in (1, 2):
        command(locomo(), worker=scripted.protocol()["worker"] | {"price": {"input": price, "output": 1}})
    assert set(BundlePart.objects.values_list("attempt", flat=True)) == {RunAnalysis.objects.get().rest}


def test_verify_says_once_that_there_is_no_judge(command, tmp_path, capsys):
    command(locomo())
    capsys.readouterr()
    call_command("verify", tmp_path / "out/bundle.zip")
    assert capsys.readouterr().err.count("No model judges the answers") == 1
