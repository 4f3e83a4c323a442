"""What is sent is what the frozen protocol says."""

import json

import pytest

from tests.providers.shapes import counts
from tests.support.runs import SECRET
from tests.support.scripted import Raw

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

REASONING = {
    "max_completion_tokens": 4000,
    "temperature": "default",
    "reasoning_effort": "low",
    "extra_body": {"seed": 7},
}


def as_a_reasoning_model(request, reply):
    for key in ("max_tokens", "temperature"):
        if key in request.body:
            return Raw(400, {"error": {"message": f"This model does not support '{key}'.", "param": key}})
    return reply


def test_a_reasoning_model_runs_and_reviews_with_keys_that_are_frozen(host, provider):
    provider.reshape = as_a_reasoning_model
    results = host.run(worker=REASONING, reviewer={"kind": "llm"})
    assert counts(results)["successes"] == 4
    assert results["protocol"]["worker"].items() >= REASONING.items()
    sent = {"max_completion_tokens": 4000, "reasoning_effort": "low", "seed": 7}
    assert all(request.body.items() >= sent.items() for request in provider.requests)


@pytest.mark.parametrize(
    ("worker", "advice"),
    [({}, "set max_completion_tokens"), ({"max_completion_tokens": 99}, 'set temperature = "default"')],
)
def test_its_400_says_which_key_to_set(host, provider, worker, advice):
    provider.reshape = as_a_reasoning_model
    assert advice in host.run(worker=worker)["message"]


def test_a_key_of_the_schema_that_azure_refuses_is_left_out_from_then_on(host, provider):
    refusal = Raw(400, {"error": {"message": "Invalid schema: 'minItems' is not permitted."}})
    provider.reshape = lambda request, reply: refusal if "Items" in json.dumps(request.body) else reply
    results = host.run(worker={"json_schema": True}, reviewer={"kind": "llm", "json_schema": True})
    assert [counts["successes"] for counts in results["summary"].values()] == [4]
    assert sum("Items" in json.dumps(request.body) for request in provider.requests) <= 1


def test_the_environment_changes_no_request(host, provider, bystander, task):
    memory = {"memory": {"endpoint": "hindsight"}} if task == "recall" else {}
    assert counts(host.run(reviewer={"endpoint": "jev"}, **memory))["successes"] == 4
    assert bystander.requests == []
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {SECRET}"}
    assert "meddling" not in json.dumps([request.headers for request in provider.requests])
