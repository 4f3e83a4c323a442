"""Experiments that workers carry out, through the API and the pages."""

from io import StringIO

import pandas as pd
import pytest

from tests.support.experiments import trial_calls
from tests.support.people import Person, body_of, run_jobs
from tests.support.runs import REVISION, Running, register
from tests.support.samples import WORKED_ANSWER
from trials.models import Run
from trials.services.runs import catalogue

SWEEP = REVISION | {"worker": {"endpoint": "chat"}, "word_cap": [60, 512]}
# Each scripted call costs 1.
PRICE = {"input": 100_000, "output": 0}


@pytest.fixture(autouse=True)
def endpoints(private, scripted):
    register(scripted)
    address = f"{scripted.url}/v1"
    catalogue.save_endpoint(actor=None, name="paid", kind="chat", model="m", base_url=address, options={"price": PRICE})
    scripted.draft = lambda asked: WORKED_ANSWER


@pytest.fixture
def start(coordinator):
    """Returns the experiment's route."""

    def start(**keys):
        reply = coordinator.post("experiments/", SWEEP | keys)
        assert reply.status_code == 202, reply.text
        return f"experiments/{reply.json()['id']}/"

    return start


def statuses(person, route):
    return [run["status"] for run in person.get(route).json()["runs"]]


def table(person, route):
    return pd.read_csv(StringIO(body_of(person.get(route))))


def test_its_runs_take_turns(coordinator, start):
    route = start()
    assert statuses(coordinator, route) == ["running", "waiting"]
    run_jobs()
    assert statuses(coordinator, route) == ["finished", "finished"]


def test_it_has_no_figures_until_it_has_finished(coordinator, start):
    assert coordinator.get(f"{start()}summary.csv").status_code == 409


def test_a_cancelled_one_makes_no_call_and_can_be_resumed(coordinator, start, scripted):
    route = start()
    coordinator.post(f"{route}cancel/")
    run_jobs()
    assert scripted.requests == []
    coordinator.post(f"{route}resume/")
    run_jobs()
    assert len(table(coordinator, f"{route}trials.csv")) == 24


def test_a_waiting_run_cannot_be_made_to_go_before_its_turn(coordinator, start):
    route = start()
    coordinator.post(f"runs/{Run.objects.latest('pk').uuid}/resume/")
    assert statuses(coordinator, route) == ["running", "waiting"]


def test_it_pauses_at_max_cost_over_all_its_shares(coordinator, start, scripted):
    route = start(worker={"endpoint": "paid"}, max_cost=17, concurrency=4)
    run_jobs()
    assert statuses(coordinator, route) == ["finished", "paused"]
    assert 17 <= len(scripted.requests) < 17 + 4


def test_a_warm_up_in_a_worker_counts_toward_max_cost(start, scripted):
    start(worker={"endpoint": "paid"}, max_cost=17)
    run_jobs()
    assert len(scripted.requests) == 17


def test_it_goes_on_with_a_higher_max_cost_and_says_so(coordinator, start, scripted):
    route = start(worker={"endpoint": "paid"}, max_cost=17)
    run_jobs()
    coordinator.post(f"{route}resume/", {"max_cost": 100})
    run_jobs()
    assert set(table(coordinator, f"{route}summary.csv")["flags"]) == {"repriced"}
    assert len(trial_calls(scripted)) == 24


@pytest.mark.parametrize("max_cost", [0, -1, "much"])
def test_a_bad_max_cost_is_refused(coordinator, start, max_cost):
    route = start(worker={"endpoint": "paid"}, max_cost=17)
    assert coordinator.post(f"{route}resume/", {"max_cost": max_cost}).status_code == 400


def test_the_errors_of_all_its_runs_are_tried_again_in_turn(coordinator, start, scripted):
    scripted.fault = lambda service, number: 400 if number in (3, 18) else None
    route = start()
    run_jobs()
    coordinator.post(f"{route}retry-errors/")
    assert statuses(coordinator, route) == ["running", "waiting"]
    run_jobs()
    assert set(table(coordinator, f"{route}trials.csv").disposition) == {"answered"}


def test_an_exclusion_reaches_the_tidy_files(coordinator):
    run = Running(coordinator, **REVISION)
    exclusion = {"kind": "exclusion", "history": "fam0-cc-1", "text": "It is ambiguous."}
    assert coordinator.post(f"studies/{run.go()['study']}/amendments/", exclusion).status_code == 201
    assert coordinator.get(f"runs/{run.id}/summary.csv").status_code == 202
    run_jobs()
    excluded = table(coordinator, f"runs/{run.id}/trials.csv").query("disposition == 'excluded'")
    assert list(excluded.history) == ["fam0-cc-1"]
    assert table(coordinator, f"runs/{run.id}/summary.csv").n[0] == 11


def test_a_sweep_sent_as_a_run_is_pointed_to_experiments(coordinator):
    assert "experiments/" in coordinator.post("runs/", SWEEP).text


def test_a_request_cannot_name_an_instructions_file(coordinator):
    assert "only `revbench run` takes it" in coordinator.post("experiments/", SWEEP | {"instructions": "a.txt"}).text


def test_no_model_in_a_list_may_have_an_address(coordinator, scripted):
    models = [{"endpoint": "chat"}, {"endpoint": "paid", "base_url": scripted.url}]
    assert "only an admin sets this" in coordinator.post("experiments/", SWEEP | {"worker": models}).text


def test_another_coordinator_does_not_find_it(start):
    assert Person("rival", "coordinator").get(start()).status_code == 404


def test_the_lists_show_it_once(coordinator, start):
    start()
    assert coordinator.get("experiments/").json()["count"] == 1
    assert len(coordinator.browser.get("/runs/").context["listed"]) == 1


@pytest.mark.parametrize("typed", ["512 2048", "512, 2048", "512,2048", "2,048; 512"])
def test_the_form_takes_caps_as_people_type_them(coordinator, typed):
    form = coordinator.browser.get("/runs/new/?task=revision").context["form"]
    fields = {name: field.initial for name, field in form.fields.items() if field.initial is not None}
    coordinator.browser.post("/runs/new/?task=revision", fields | {"corpus": "private", "word_cap": typed})
    assert [run.study.protocol.word_cap for run in Run.objects.order_by("pk")] == [512, 2048]
