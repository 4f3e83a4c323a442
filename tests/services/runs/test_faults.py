"""What a run makes of services that fail."""

import time

import pytest
import tenacity

from tests.support.runs import SECRET, Running, column
from trials.adapters.calls import as_service_error, call_with_timeout
from trials.core.errors import ServiceError
from trials.core.runs import calling
from trials.models import Endpoint
from trials.services.runs import trial_loop

pytestmark = pytest.mark.slow

ONE_PASS = {"modes": ["combined"], "repeats": 1}
# The call that each service gets in the first trial, after ingestion and warm-up.
FIRST_TRIAL = {"memory": 7, "reviewer": 1, "worker": 2}
NO_RETRIES = {"endpoint": "chat", "retries": 0}
ENDPOINT = {"memory": "hindsight", "reviewer": "jev", "worker": "chat"}


def fail_once(scripted, service, fault):
    scripted.fault = lambda called, number: fault if (called, number) == (service, FIRST_TRIAL[service]) else None


@pytest.mark.parametrize("service", FIRST_TRIAL)
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        pytest.param("hang", "timeout", marks=pytest.mark.slow),
        (408, "timeout"),
        (500, "server_error"),
        (401, "rejected"),
        ("drop", "connection"),
        ("not_json", "bad_reply"),
    ],
)
def test_a_failed_call_is_recorded_and_stays_in_the_denominator(runner, scripted, service, fault, kind):
    fail_once(scripted, service, fault)
    run = Running(runner, **ONE_PASS, **{service: {"endpoint": ENDPOINT[service], "timeout": 1.5, "retries": 0}})
    results = run.go()
    first = results["trials"][0]
    stage = {"memory": "recall", "reviewer": "preflight"}.get(service, service)
    assert first["disposition"] == "error"
    assert first["error"]["stage"] == stage
    assert first["error"]["kind"] == kind
    assert [column(results, name) for name in ("trials", "errors", "successes", "retries")] == [[8], [1], [6], [0]]
    assert SECRET not in run.page("results.json") + run.page("trials/1/")


@pytest.mark.parametrize(("fault", "cut_off"), [("cut_off", 1), ("echo", 0)])
def test_an_unusable_draft_is_a_malformed_answer(runner, scripted, fault, cut_off):
    fail_once(scripted, "worker", fault)
    results = Running(runner, modes=["memory"], repeats=1, worker={"endpoint": "chat", "max_tokens": 1024}).go()
    figures = ("successes", "accepted_non_successes", "malformed_drafts", "cut_off_drafts")
    assert [column(results, name) for name in figures] == [[7], [1], [1], [cut_off]]
    assert SECRET not in str(results)


def test_a_missing_request_id_is_recorded_as_missing(runner, scripted):
    fail_once(scripted, "reviewer", "no_request_id")
    first = Running(runner, **ONE_PASS).go()["trials"][0]
    replies = [call["reply"] for call in first["calls"] if call["stage"] in ("preflight", "review")]
    assert first["success"] is True
    assert [reply["request_id"] for reply in replies] == [None, "request-1"]


def test_an_llm_reviewer_that_gives_no_probabilities_withholds(runner, scripted):
    fail_once(scripted, "reviewer", "cut_off")
    results = Running(runner, **ONE_PASS, reviewer={"endpoint": "chat", "max_tokens": 1024}).go()
    assert results["trials"][0]["disposition"] == "review"
    assert column(results, "unusable_verdicts") == [1]


def test_a_retry_is_recorded(runner, scripted, monkeypatch):
    monkeypatch.setattr(calling, "_WAIT", tenacity.wait_none())
    fail_once(scripted, "worker", 503)
    results = Running(runner, **ONE_PASS).go()
    assert [column(results, name) for name in ("successes", "errors", "retries")] == [[7], [0], [1]]


@pytest.mark.parametrize(("down_from", "failed"), [(4, 5), (8, 2)], ids=["midway", "in the last trials"])
def test_an_outage_pauses_and_is_never_a_score(runner, scripted, down_from, failed):
    scripted.fault = lambda service, number: 500 if service == "worker" and number >= down_from else None
    run = Running(runner, modes=["memory"], repeats=1, worker=NO_RETRIES)
    paused = run.go()
    assert paused["status"] == "paused"
    assert paused["summary"] is None
    assert "The model failed" in paused["message"]
    assert "It has no result" in run.page("REPORT.md")
    scripted.fault = lambda service, number: None
    assert run.post("resume").status_code == 202
    results = run.go()
    assert [column(results, name) for name in ("successes", "errors", "attempts_repeated")] == [[8], [0], [failed]]
    assert [a["error"]["kind"] for t in results["trials"] for a in t["earlier_attempts"]] == ["server_error"] * failed


@pytest.mark.parametrize(("service", "name"), [("memory", "memory"), ("worker", "model")])
def test_a_service_that_is_down_at_the_start_gives_no_result(runner, scripted, service, name):
    scripted.fault = lambda called, number: "drop" if called == service else None
    results = Running(runner).go()
    assert results["status"] == "paused"
    assert results["trials"] == []
    assert scripted.banks == {}
    assert f"The {name} failed" in results["message"]


def test_a_key_that_the_workers_lack_pauses_the_run(runner, monkeypatch):
    monkeypatch.delenv("SCRIPTED_KEY")
    assert "SCRIPTED_KEY is not set" in Running(runner).go()["message"]


def test_a_run_does_not_resume_on_an_endpoint_that_has_changed(runner):
    run = Running(runner)
    assert run.post("cancel").json()["status"] == "cancelled"
    assert run.go()["trials"] == []
    Endpoint.objects.filter(name="chat").update(model="better")
    assert 'worker.model: "scripted" became "better"' in run.post("resume").json()["detail"]


def test_an_outage_during_which_the_run_is_cancelled_is_not_scored(runner, scripted, monkeypatch):
    def cancel_before_the_fifth_is_saved(run, batch, shortened):
        if batch[0].trial.position == 5:
            running.post("cancel")
            run.refresh_from_db()
        return save(run, batch, shortened)

    running = Running(runner, modes=["memory"], repeats=1, worker=NO_RETRIES)
    save = trial_loop._save_results
    scripted.fault = lambda service, number: 500 if service == "worker" and 2 <= number <= 6 else None
    with monkeypatch.context() as patch:
        patch.setattr(trial_loop, "_save_results", cancel_before_the_fifth_is_saved)
        assert running.go()["status"] == "cancelled"
    running.post("resume")
    assert [column(running.go(), name) for name in ("successes", "attempts_repeated")] == [[8], [5]]


def test_trials_that_a_healthy_service_always_rejects_do_not_stop_a_run_for_ever(runner, scripted):
    scripted.fault = lambda service, number: (
        400 if service == "worker" and "weather" not in str(scripted.requests[-1].body) else None
    )
    run = Running(runner, modes=["baseline"], repeats=1)
    assert run.go()["status"] == "paused"
    run.post("resume")
    assert column(run.go(), "errors") == [8]


def test_a_key_that_a_client_cut_short_is_still_removed():
    with pytest.raises(ServiceError, match=r"Refused \[secret\]…"), as_service_error(SECRET):
        raise ValueError(f"Refused {SECRET[:-4]}…")


def test_a_time_out_is_for_the_whole_call():
    with pytest.raises(ServiceError, match="no whole reply"):
        call_with_timeout(0.01, lambda: time.sleep(2))
