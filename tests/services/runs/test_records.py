"""A run's record says what was run, and its figures agree with each other."""

import csv
import json

import pytest
from django.core.management import call_command

from tests.support.people import run_jobs
from tests.support.perfect import PROTOCOLS, perfect_draft
from tests.support.runs import Running, column
from tests.support.samples import sample_corpus
from tests.support.studies import NARROWER_KEY, Pilot, correct
from trials.models import AuditRow, Note
from trials.services.corpora import uploads
from trials.services.runs import creating

GATE = {"name": "g", "metric": "primary", "arm": "decision_ledger", "above": 0.1}


@pytest.fixture
def revision(runner, scripted, sample):
    sample.coordinators.add(runner.user)
    scripted.draft = perfect_draft
    run_jobs()
    return lambda **changes: Running(runner, **PROTOCOLS["revision"] | changes)


@pytest.fixture
def with_an_error(revision, scripted):
    """A finished run whose first trial, of alder-cc-1, failed."""
    scripted.fault = lambda service, number: 400 if number == 2 else None
    run = revision(gates=[GATE])
    run.go()
    return run


def upload(corpus, records):
    lines = (json.dumps({"history": history.id, "packet": records}) for history in sample_corpus().histories)
    uploads.upload_packets(actor=None, corpus=corpus, name="mine", data="\n".join(lines).encode())


def study_of(run):
    pilot = Pilot.__new__(Pilot)
    pilot.coordinator = run.person
    pilot.route = f"studies/{run.results()['study']}/"
    return pilot


def test_replacing_an_uploaded_arm_changes_the_hash_and_is_listed(revision, sample):
    upload(sample, ["E01"])
    first = revision(arms=["mine"]).results()
    upload(sample, ["E01", "E03"])
    second = revision(arms=["mine"]).results()
    assert first["frozen_hash"] != second["frozen_hash"]
    assert second["earlier_runs"][0]["differences"] == ['memory_versions.mine: "upload 1" became "upload 2"']


def test_an_arm_that_is_replaced_before_the_packets_are_built_stops_the_run(revision, sample):
    upload(sample, ["E01"])
    run = revision(arms=["mine"])
    upload(sample, ["E01", "E03"])
    assert "The arm mine has changed" in run.go()["message"]


def test_after_an_exclusion_the_outcomes_agree_with_the_gate(with_an_error):
    exclusion = {"kind": "exclusion", "history": "alder-cc-1", "text": "It is ambiguous."}
    study_of(with_an_error).post("amendments/", exclusion)
    run_jobs()
    report = with_an_error.page("REPORT.md")
    assert "had 100.0% fully right answers" in report
    assert "| decision_ledger | 3 | 3 | 100.0% |" in report
    assert "| 3 | 4 |" not in report


def test_after_a_retry_a_gate_also_shows_its_first_verdict(with_an_error):
    with_an_error.post("retry-errors")
    (gate,) = with_an_error.go()["gates"]
    assert gate["estimate"] == 1
    assert gate["as_locked"]["estimate"] == 0.75
    assert "Its first verdict" in gate["sentence"]


def test_a_note_on_an_error_outlives_its_retry(with_an_error, runner):
    Note.objects.create(row=AuditRow.objects.filter(cause="error").first(), author=runner.user, text="Timed out?")
    with_an_error.post("retry-errors")
    with_an_error.go()
    assert Note.objects.get().row.cause == ""


@pytest.mark.slow
def test_a_retried_answer_is_scored_under_a_corrected_key_too(with_an_error, tmp_path):
    study = study_of(with_an_error)
    assert "is corrected" in correct(study, "alder-cc-1", NARROWER_KEY).text
    run_jobs()
    with_an_error.post("retry-errors")
    run_jobs()
    (tmp_path / "bundle.zip").write_bytes(b"".join(study.get("bundle.zip").streaming_content))
    call_command("verify", tmp_path / "bundle.zip")
    assert {row["score_version"] for row in study.results() if row["history"] == "alder-cc-1"} == {2}


def test_a_corrected_key_reaches_the_trials_file(with_an_error):
    def primaries():
        rows = csv.DictReader(with_an_error.page("trials.csv").lstrip("\ufeff").splitlines())
        return {float(row["primary"]) for row in rows if row["history"] == "alder-cc-1"}

    with_an_error.post("retry-errors")
    run_jobs()
    assert primaries() == {1}
    correct(study_of(with_an_error), "alder-cc-1", NARROWER_KEY)
    run_jobs()
    assert primaries() == {0}


def test_a_run_with_no_error_has_nothing_to_retry(runner):
    run = Running(runner, modes=["baseline"], repeats=1)
    run.go()
    assert run.post("retry-errors").status_code == 409


@pytest.mark.parametrize(("grader", "successes"), [("exact", 2), ("lenient", 8)])
def test_near_misses_are_counted_and_accepted_only_on_request(runner, scripted, grader, successes):
    exact = scripted.draft
    scripted.draft = lambda asked: exact(asked).replace('"}', '."}')
    results = Running(runner, modes=["memory"], repeats=1, grader=grader).go()
    assert column(results, "successes") == [successes]
    assert column(results, "near_misses") == [6]


def test_a_gain_of_one_case_is_not_called_help(runner, scripted):
    exact = scripted.draft
    scripted.draft = lambda asked: exact(asked) if asked["evidence"] else '{"answer": "a guess"}'
    scripted.verdict = lambda state: ("proceed" if state["evidence"] else "clarify", 0.9)
    run = Running(runner, modes=["memory", "combined"], repeats=1)
    assert run.go()["paired"]["improved"] == 1
    report = run.page("REPORT.md")
    assert "+12.5 points (95%: \u221217.1 to +42.1, over 8 cases)" in report
    assert "helped" not in report


def test_a_command_freezes_the_address_that_the_environment_gives_jev(db, scripted, monkeypatch, tmp_path):
    monkeypatch.setenv("TYPESAFE_BASE_URL", scripted.url)
    frozen = creating.for_command(scripted.protocol(reviewer={"kind": "jev"}), tmp_path).frozen
    assert frozen.protocol.reviewer.base_url == scripted.url


def test_a_proxy_is_in_the_trace_and_the_report(runner, scripted, monkeypatch):
    monkeypatch.setattr("trials.adapters.calls.proxy_for", lambda url: scripted.url.replace("://", "://me:pw@"))
    results = Running(runner, modes=["baseline"], repeats=1).go()
    host = scripted.url.removeprefix("http://")
    assert results["trials"][0]["calls"][0]["proxy"] == host
    assert f"Calls to the model went through the environment's proxy, {host}." in results["cautions"]
