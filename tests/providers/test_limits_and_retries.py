"""A rate limit is never a result, and an error can be tried again."""

import pytest
from django.core.management import call_command

from tests.providers.shapes import counts, drafts_asked_for, reshape
from tests.support.scripted import Raw

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

JEV = {"endpoint": "jev"}
NO_QUOTA = Raw(429, {"error": {"code": "insufficient_quota", "message": "Check your plan."}})


def fail(provider, service, numbers, fault):
    provider.fault = lambda called, number: fault if called == service and number in numbers else None


@pytest.mark.parametrize(("service", "number"), [("worker", 2), ("reviewer", 1)])
def test_a_rate_limit_is_waited_out_in_the_trace_and_outside_the_timings(host, provider, service, number):
    fail(provider, service, [number], Raw(429, {"error": {"message": "Slow down."}}, {"retry-after-ms": "300"}))
    results = host.run(reviewer=JEV)
    assert counts(results)["successes"] == 4
    first = results["trials"][0]
    (limited,) = (call for call in first["calls"] if call["failures"])
    assert limited["waited"] >= 0.3
    assert first["seconds"] == pytest.approx(sum(call["seconds"] for call in first["calls"]))


def test_no_quota_pauses_at_once_and_costs_no_draft(host, provider):
    fail(provider, "reviewer", [2], NO_QUOTA)
    paused = host.run(reviewer=JEV)
    assert "no quota left" in paused["message"]
    assert paused["trials"] == []
    assert counts(host.resume())["successes"] == 4
    assert drafts_asked_for(provider) == 4


def test_a_wait_of_over_ten_minutes_pauses_the_run(host, provider):
    fail(provider, "worker", [2], Raw(429, {}, {"Retry-After": "3600"}))
    paused = host.run()
    assert "a wait of 3,600 seconds" in paused["message"]
    assert paused["trials"] == []


def test_a_408_is_a_time_out(host, provider):
    reshape(provider, lambda text: Raw(408, {}), only=[1])
    assert host.run(worker={"retries": 0})["trials"][0]["error"]["kind"] == "timeout"


def test_a_retry_repeats_only_the_stage_that_failed(host, provider):
    fail(provider, "reviewer", [2], 500)
    assert counts(host.run(reviewer=JEV | {"retries": 0}))["errors"] == 1
    results = host.retry_errors()
    assert counts(results)["successes"] == 4
    assert drafts_asked_for(provider) == 4
    assert len(provider.calls_to("reviewer")) == 9
    assert [attempt["error"]["stage"] for attempt in results["trials"][0]["earlier_attempts"]] == ["review"]


def test_a_retry_of_a_finished_run_is_an_amendment_whose_bundle_verifies(host, provider, tmp_path, capfd):
    fail(provider, "worker", [2], 500)
    host.run(worker={"retries": 0})
    host.retry_errors()
    assert "3/4 (1 error, 0 cut off)" in host.text("report.html")
    (tmp_path / "bundle.zip").write_bytes(host.file("bundle.zip"))
    call_command("verify", tmp_path / "bundle.zip")
    assert "amendments: 1" in capfd.readouterr().out
