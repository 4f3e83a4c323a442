"""What a recall run does about its memory's faults, and about its banks."""

import pytest

from tests.support.people import run_jobs
from tests.support.runs import Running, column
from tests.support.scripted import Raw

ONE_PASS = {"modes": ["memory"], "repeats": 1}


@pytest.fixture
def paused(runner, scripted):
    scripted.fault = lambda service, number: 500 if service == "worker" and number > 2 else None
    run = Running(runner, **ONE_PASS)
    assert run.go()["status"] == "paused"
    scripted.fault = lambda service, number: None
    return run


def test_a_source_of_which_nothing_was_stored_pauses_the_run(runner, scripted):
    scripted.bank_stats = lambda bank: {"total_nodes": 0}
    assert "stored nothing" in Running(runner, **ONE_PASS).go()["message"]


def test_empty_recalls_of_a_source_are_reported(runner, scripted):
    scripted.fault = lambda service, number: (
        Raw(200, {"results": []}) if "recall" in scripted.requests[-1].path else None
    )
    run = Running(runner, **ONE_PASS)
    assert column(run.go(), "empty_recalls") == [7]
    assert "In 7 trials the recall was empty" in run.page("REPORT.md")


def test_a_memorys_rate_limit_is_waited_out(runner, scripted):
    limit = Raw(429, {}, {"Retry-After": "0.01"})
    scripted.fault = lambda service, number: limit if service == "memory" and number % 2 else None
    assert column(Running(runner, **ONE_PASS).go(), "successes") == [8]
    assert scripted.banks == {}


def test_cancelling_deletes_the_banks(paused, scripted):
    assert len(scripted.banks) == 2
    paused.post("cancel")
    run_jobs()
    assert scripted.banks == {}


def test_a_cancelled_run_fills_them_again_when_it_is_resumed(paused):
    paused.post("cancel")
    run_jobs()
    paused.post("resume")
    assert column(paused.go(), "successes") == [8]


def test_banks_that_could_not_be_deleted_are_named(paused, scripted):
    scripted.fault = lambda service, number: 500
    paused.post("cancel")
    assert next(iter(scripted.banks)) in paused.go()["message"]


def test_a_recall_that_failed_is_retried_on_banks_that_are_filled_again(runner, scripted):
    scripted.fault = lambda service, number: 400 if (service, number) == ("memory", 7) else None
    run = Running(runner, **ONE_PASS)
    assert column(run.go(), "errors") == [1]
    run.post("retry-errors")
    assert column(run.go(), "successes") == [8]
    assert scripted.banks == {}
