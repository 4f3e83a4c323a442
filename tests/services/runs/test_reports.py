"""A recall run's intervals, HTML report and bundle."""

import json
import re

import pandas as pd
import pytest
from django.core.management import CommandError, call_command
from statsmodels.stats.weightstats import DescrStatsW

from tests.support.bundles import unzipped, zipped
from tests.support.runs import Running
from trials.core.formats import jsontext


@pytest.fixture
def finished(runner):
    run = Running(runner, modes=["baseline", "memory"])
    run.go()
    return run


def bundle_of(run):
    return unzipped(run.person.get(f"runs/{run.id}/bundle.zip"))


def test_a_contrast_is_paired_by_case(finished):
    results = finished.results()
    by_case = pd.DataFrame(results["trials"]).pivot_table("success", "case", "mode")
    differences = DescrStatsW(by_case["baseline"] - by_case["memory"])
    assert results["contrasts"][0]["interval"] == pytest.approx(differences.tconfint_mean())


def test_repeats_do_not_narrow_an_interval(runner):
    once, often = (Running(runner, modes=["memory"], repeats=repeats).go()["rates"]["memory"] for repeats in (1, 3))
    assert often["primary"]["trials"] == 24
    assert often["primary"]["interval"] == once["primary"]["interval"] == pytest.approx([0.025 ** (1 / 8), 1])


def test_a_metric_rests_on_the_cases_to_which_it_applies(finished):
    rates = finished.results()["rates"]["memory"]
    assert {metric: rate["clusters"] for metric, rate in rates.items()} == {
        "primary": 8,
        "known_successes": 6,
        "null_successes": 2,
    }


def test_contrasts_have_no_columns_for_readers(finished):
    assert "| Mode A | Mode B | Cases | Points | 95% low | 95% high | Holm p |" in finished.page("REPORT.md")


@pytest.mark.parametrize("path", ["", "report.html", "REPORT.md"])
def test_intervals_come_with_a_warning_that_the_cases_are_few(finished, path):
    shown = finished.page(path)
    assert "63.1%" in shown
    assert "Cases are the independent unit, and only 8 were read" in shown


def test_the_report_says_nothing_of_the_revision_task(finished):
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", finished.page("report.html"), flags=re.DOTALL)
    assert re.findall(r"(?i)\b(?:famil\w+|arms?|histor\w+|oracle is|packets?)\b", text) == []


@pytest.mark.parametrize("name", ["report.html", "bundle.zip"])
def test_an_unfinished_run_has_neither_file(runner, name):
    assert runner.get(f"runs/{Running(runner).id}/{name}").status_code == 409


def test_the_bundle_verifies_against_the_frozen_hash(finished, tmp_path, capfd):
    frozen_hash = finished.results()["frozen_hash"]
    call_command("verify", zipped(tmp_path, bundle_of(finished), rehash=False), "--lock-hash", frozen_hash)
    assert f"OK  Run {finished.id}" in capfd.readouterr().out


def test_each_alteration_is_named_even_when_the_file_hashes_are_redone(finished, tmp_path, capfd):
    files = bundle_of(finished)
    alterations = [
        ("trials.jsonl", '"success":false', '"success":true', "grade.success is true, and recomputes as false"),
        ("trials.jsonl", r'"draft":"[^}]*Larkspur', '"draft":"Lupin', "grade.draft_grade is"),
        ("trials.jsonl", r".*\n", "", "repeat 1 is missing"),
        ("trials.jsonl", r"(.*\n)", r"\1\1", "is not the one result of a planned trial"),
        ("trials.jsonl", '"repeat":', '"repeat', "trials.jsonl, line 1"),
        ("run.json", '"expected": "Larkspur"', '"expected": null', "not what was frozen"),
        ("report.json", r'"estimate": 0\.25', '"estimate": 0.5', 'arms["baseline"].estimate is 0.5'),
        ("report.json", r'"p_holm": [^,]*,', "", "p_holm is null"),
        ("cover.json", '"version": 1', '"version": 2', "cover.json"),
    ]
    for name, old, new, named in alterations:
        with pytest.raises(CommandError):
            call_command("verify", zipped(tmp_path, files | {name: re.sub(old, new, files[name], count=1)}))
        assert named in capfd.readouterr().out


def test_a_bundle_from_a_later_scorer_is_refused_by_name(finished, tmp_path):
    files = bundle_of(finished)
    frozen = json.loads(files["run.json"]) | {"scorer_version": 99}
    cover = json.loads(files["cover.json"]) | {"frozen_hash": jsontext.digest(frozen)}
    later = files | {"run.json": json.dumps(frozen), "cover.json": json.dumps(cover)}
    with pytest.raises(CommandError, match="scored by version 99"):
        call_command("verify", zipped(tmp_path, later))
