"""A model as a reader of the revision task."""

import json

import pytest
from django.core.management import call_command

from tests.support.memory_server import MemoryServer
from tests.support.people import body_of
from tests.support.runs import REVISION, Running, column
from tests.support.samples import WORKED_ANSWER
from tests.support.studies import grant_private
from trials.core.tasks.revision.instructions import instructions_text
from trials.models import AuditRow, Exposure


@pytest.fixture(autouse=True)
def private(runner, scripted):
    scripted.draft = lambda asked: WORKED_ANSWER
    return grant_private(runner)


def rows_of(runner, results):
    return [json.loads(line) for line in body_of(runner.get(f"studies/{results['study']}/results.jsonl")).splitlines()]


def test_its_answers_are_ordinary_submissions_that_can_be_audited(runner, scripted):
    results = Running(runner, **REVISION | {"arms": ["decision_ledger", "hme_hybrid"], "repeats": 2}).go()
    rows = rows_of(runner, results)
    assert len(rows) == 48
    assert column(results, "trials") == [24, 24]
    assert column(results, "successes")[0] == 6
    right = {row["history"] for row in rows if row["primary"] and row["arm"] == "decision_ledger"}
    assert right == {"fam0-cc-1", "fam1-cc-1", "fam2-cc-1"}
    assert {trial["label"] for trial in results["trials"] if trial["arm"] == "hme_hybrid"} == {"MECHANISM_NOT_TESTED"}
    assert runner.browser.get(f"/studies/{results['study']}/audit/").context["page"].paginator.count == 96
    assert Exposure.objects.filter(user=runner.user, source="results").count() == 12
    sent = json.dumps([request.body for request in scripted.requests])
    assert not [tell for tell in ("fam0", "-cc-", "decision_ledger", "hme_hybrid") if tell in sent]
    assert instructions_text() in scripted.requests[-1].body["messages"][0]["content"]


def test_withheld_answers_and_errors_score_nothing_and_are_counted_apart(runner, scripted):
    scripted.verdict = lambda state: ("review" if "draft" in state and "Room 0" in state["question"] else "proceed", 1)
    scripted.fault = lambda service, number: 400 if (service, number) == ("reviewer", 1) else None
    results = Running(runner, **REVISION, reviewer={"endpoint": "jev"}).go()
    rows = rows_of(runner, results)
    absent = [row for row in rows if row["disposition"] != "answered"]
    assert len(rows) == 12
    assert {row["primary"] for row in absent} == {0}
    assert column(results, "errors") == [1]
    assert {row["family"] for row in absent if row["disposition"] == "withheld"} == {"fam0"}
    assert AuditRow.objects.filter(cause="withheld").count() == 2 * column(results, "withheld")[0] >= 6
    flow = runner.browser.get(f"/studies/{results['study']}/report/").context["state"].results.parts[0].estimates.flow
    assert {row.outcome: row.trials for row in flow}["error"] == 1


def test_a_run_needs_a_grant_and_its_study_takes_no_orders(runner, private):
    slug = Running(runner, **REVISION).results()["study"]
    assert [runner.post(f"studies/{slug}/{act}/").status_code for act in ("lock", "close", "invites")] == [409] * 3
    private.coordinators.clear()
    assert runner.post("runs/", REVISION | {"worker": {"endpoint": "chat"}}).status_code in (400, 404)


def test_a_run_whose_arm_was_down_goes_on_when_it_is_back(runner):
    with MemoryServer("down") as server:
        call_command("addarm", f"mine={server.url}")
        run = Running(runner, **REVISION | {"arms": ["mine"]})
        assert "mine failed" in run.go()["message"]
        server.fault = None
        run.post("resume")
        assert column(run.go(), "successes") == [3]


def test_a_gain_over_an_arm_that_never_answered_meets_no_gate(runner, scripted):
    scripted.draft = lambda asked: WORKED_ANSWER if asked["evidence"] and "Room 0" not in asked["question"] else "?"
    gate = {"name": "g", "metric": "primary", "arm": "decision_ledger", "versus": "no_memory", "above": -0.5}
    results = Running(runner, **REVISION | {"arms": ["decision_ledger", "no_memory"], "gates": [gate]}).go()
    assert "No answer under no_memory was well formed" in results["gates"][0]["sentence"]
    assert "Under no_memory, 12 of 12 trials" in runner.get(f"studies/{results['study']}/report/").text
