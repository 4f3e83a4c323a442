"""The arithmetic of a recall run, on scripted servers behind the real clients."""

import json
import re

import msgspec
import pytest

from tests.support.runs import Running, column
from trials.core.formats.text import unwrap
from trials.core.tasks.recall.grading import grade_draft
from trials.core.tasks.recall.suite_files import builtin_suite
from trials.services.runs import catalogue


@pytest.mark.parametrize(
    "services",
    [{}, {"memory": {}, "reviewer": {"kind": "llm"}}],
    ids=["hindsight and jev", "builtin and llm"],
)
def test_the_scenario(runner, scripted, services):
    run = Running(runner, **services)
    results = run.go()
    assert column(results, "successes") == [4, 16, 4, 14]
    assert column(results, "trials") == [16] * 4
    assert column(results, "accepted_non_successes") == [12, 0, 0, 0]
    assert column(results, "withheld") == [0, 0, 16, 6]
    assert column(results, "reviewed_drafts") == [0, 0, 0, 10]
    assert column(results, "errors") == [0] * 4
    assert results["paired"] == {"improved": 0, "regressed": 2, "tied": 14}
    assert column(results, "worker_input_tokens") == [160, 160, 0, 100]
    assert [trial["mode"] for trial in results["trials"][:8:4]] == ["baseline", "memory"]
    assert [t["evidence"] for t in results["trials"] if t["case"] == "other-user"] == [[]] * 8
    assert len(scripted.calls_to("worker")) == 43
    assert len(scripted.calls_to("reviewer")) == 42
    assert scripted.banks == {}
    report = run.page("REPORT.md")
    assert "does not show whether the reviewer helps or harms" in report
    assert "memory is at the ceiling" in report
    assert ("It is not Jev" in report) == bool(services)
    assert re.search(r"\| combined \| [\d\u2013]+ \| 14 \| 16 \|", report)
    assert "| combined | known_successes | 10 | 12 |" in report
    assert "| combined | null_successes | 4 | 4 |" in report


def test_the_review_stage_counts_good_drafts_withheld_and_bad_ones_caught(runner, scripted):
    scripted.verdict = lambda state: ("review" if "draft" in state else "proceed", 0.6)
    results = Running(runner, modes=["reviewer", "combined"], repeats=1).go()
    assert column(results, "good_drafts_withheld") == [2, 8]
    assert column(results, "bad_drafts_caught") == [6, 0]
    assert column(results, "successes") == [0, 0]
    assert results["paired"] is None


def test_a_skipped_stage_counts_as_zero_and_is_also_given_where_reached(runner):
    counts = Running(runner, modes=["reviewer"], repeats=1).go()["summary"]["reviewer"]
    assert counts["median_seconds"]["worker"] == 0
    assert counts["median_seconds_where_reached"]["worker"] is None
    assert counts["median_seconds"]["reviewer"] > 0


def test_banks_can_be_kept(runner, scripted):
    results = Running(runner, modes=["memory"], repeats=1, memory={"endpoint": "hindsight", "keep_banks": True}).go()
    assert sorted(results["spaces_left"]) == sorted(scripted.banks)
    assert sorted(map(len, scripted.banks.values())) == [0, 1]


def test_expected_answers_and_case_ids_change_no_request(runner, scripted):
    def requests_for(suite):
        scripted.requests.clear()
        Running(runner, suite=suite, repeats=1).go()
        return [re.sub(r"revbench-\w{12}", "BANK", json.dumps(request[:4])) for request in scripted.requests]

    suite = builtin_suite()
    replace = msgspec.structs.replace
    cases = tuple(replace(case, id=f"z{9 - n}", expected=None if n % 2 else "x") for n, case in enumerate(suite.cases))
    catalogue.store_suite(actor=None, suite=replace(suite, name="relabelled", cases=cases))
    assert requests_for("relabelled") == requests_for("project-facts") != []


def test_a_report_lists_earlier_runs_and_what_differed(runner):
    first = Running(runner, modes=["baseline"], repeats=1)
    report = Running(runner, modes=["baseline"], repeats=1, unwrap=False, concurrency=3)
    report.go()
    assert f"{first.id} | running | concurrency: 1 became 3; unwrap: true became false" in report.page("REPORT.md")
    assert "their timings overlap" in report.page()


@pytest.mark.parametrize(
    ("draft", "expected", "plain", "unwrapped"),
    [
        ('{"answer": " larkSPUR "}', "Larkspur", "right", "right"),
        ('{"answer": "Zoe\u0308"}', "Zoë", "right", "right"),
        ('{"answer": 8443}', "8443", "right", "right"),
        ('{"answer": 8443.0}', "8443", "right", "right"),
        ('{"answer": 1.1}', "1.10", "near_miss", "near_miss"),
        ('{"answer": null}', None, "right", "right"),
        ('{"answer": null}', "8443", "wrong", "wrong"),
        ('{"answer": "null"}', None, "wrong", "wrong"),
        ('{"answer": true}', "true", "malformed", "malformed"),
        ('{"answer": ["a"]}', "a", "malformed", "malformed"),
        ('{"answer": NaN}', "NaN", "malformed", "malformed"),
        ('{"answer": "a", "why": ""}', "a", "malformed", "malformed"),
        ('{"answer": "b", "answer": "a"}', "a", "malformed", "malformed"),
        ('```json\n{"answer": "a"}\n```', "a", "malformed", "right"),
        ('<think>no</think>\n```\n{"answer": "a"}\n```', "a", "malformed", "right"),
        ('<think>{"answer": "a"}', "a", "malformed", "malformed"),
        ('Let me look.\n</think>\n\n{"answer": "a"}', "a", "malformed", "right"),
        ('{"answer": "a </think> b"}', "a </think> b", "right", "right"),
        ("[" * 100_000, "a", "malformed", "malformed"),
        ("", None, "malformed", "malformed"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_grading(draft, expected, plain, unwrapped):
    assert [grade_draft(text, expected) for text in (draft, unwrap(draft))] == [plain, unwrapped]
