"""A fault between the bench and a model is never scored as the model's."""

import json
import threading
from collections import Counter

import pytest

from tests.support.perfect import PROTOCOLS, SUITE, is_a_trial, perfect_draft
from tests.support.samples import CORPUS_PATH, sample_corpus
from tests.support.scripted import Raw
from tests.support.tokens import Meter, tokens_in

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

AT_ONCE = {"Retry-After": "0.001"}


@pytest.fixture(params=PROTOCOLS)
def task(request):
    return request.param


@pytest.fixture
def perfect(run, saved, scripted):
    """Runs four trials on a model that knows every answer."""
    scripted.draft = perfect_draft
    material = {"recall": {"suite": saved("ports.json", SUITE)}, "revision": {"corpus": str(CORPUS_PATH)}}
    return lambda task="recall", **keys: run(**PROTOCOLS[task] | material[task] | keys)


def with_message(reply, finish_reason="stop", **message):
    return reply | {"choices": [{"message": message, "finish_reason": finish_reason}]}


def content_of(reply):
    return reply["choices"][0]["message"]["content"]


def thinks_for(tokens):
    def reshape(request, reply):
        limit = request.body["max_tokens"]
        return with_message(reply, "length", content="<think>Let me see") if limit < tokens else reply

    return reshape


def on_one_trial(instead):
    return lambda request, reply: instead(reply) if "service2 use" in json.dumps(request.body) else reply


def dispositions(folder):
    return Counter(folder.table("trials").disposition)


@pytest.mark.parametrize("status", [503, 529])
def test_a_server_that_fails_every_fourth_call_costs_nothing(perfect, scripted, task, status):
    scripted.fault = lambda service, number: None if number % 4 else Raw(status, {}, AT_ONCE)
    assert perfect(task).count("successes") == 4


@pytest.mark.parametrize("wrapping", ["```json\n%s\n```", "<think>Hm.</think>%s", "Hm.</think>\n%s"])
def test_a_wrapped_answer_is_right(perfect, scripted, task, wrapping):
    scripted.reshape = lambda request, reply: with_message(reply, content=wrapping % content_of(reply))
    assert perfect(task).count("successes") == 4


def test_a_limit_that_nobody_set_is_raised_once_and_kept(perfect, scripted):
    scripted.reshape = thinks_for(5000)
    assert perfect().count("successes") == 4
    assert [request.body["max_tokens"] for request in scripted.requests] == [1024, 4096, *[16_384] * 5]


def test_a_short_cut_at_the_highest_limit_is_asked_for_again(perfect, scripted):
    scripted.reshape = thinks_for(5000)
    scripted.fault = lambda service, number: "cut_off" if number == 5 else None
    assert perfect().count("successes") == 4


def test_a_limit_that_was_set_is_never_raised(perfect, scripted):
    scripted.reshape = lambda request, reply: thinks_for(2000)(request, reply) if is_a_trial(request) else reply
    assert perfect(model={"max_tokens": 1024}).count("successes") == 0
    assert {request.body["max_tokens"] for request in scripted.requests} == {1024}


def test_a_raised_limit_that_the_server_refuses_is_lowered(perfect, scripted):
    too_high = Raw(400, {"error": {"message": "max_tokens is too large."}})
    scripted.reshape = lambda ask, reply: too_high if ask.body["max_tokens"] > 3000 else thinks_for(2000)(ask, reply)
    assert perfect().count("successes") == 4


def test_reasoning_with_no_answer_is_an_error(perfect, scripted):
    scripted.reshape = on_one_trial(lambda reply: with_message(reply, content=None, reasoning="Hm."))
    assert dispositions(perfect(model={"retries": 0})) == {"answered": 3, "error": 1}


def test_an_arm_with_many_errors_takes_no_rank(perfect, scripted):
    def reshape(request, reply):
        return Raw(400, {}) if "service2 is" in json.dumps(request.body) and "service2 use" in str(request) else reply

    scripted.reshape = reshape
    summary = perfect(modes=["memory", "baseline"]).table("summary").query("metric == 'success'").set_index("arm")
    assert summary.best_rank.isna()["memory"]


def test_a_prompt_that_is_cut_to_half_a_window_is_truncated(perfect, scripted):
    def reshape(request, reply):
        tokens = sum(tokens_in(message["content"]) for message in request.body["messages"])
        return reply | {"usage": {"prompt_tokens": min(tokens, 1026), "completion_tokens": 5}}

    scripted.reshape = reshape
    folder = perfect()
    assert {trial["error"]["kind"] for trial in folder.results["trials"]} == {"truncated"}


@pytest.mark.parametrize("constant", [1, 100, 1000])
def test_a_gateway_that_reports_a_constant_is_no_truncation(perfect, scripted, constant):
    scripted.reshape = lambda request, reply: reply | {"usage": {"prompt_tokens": constant, "completion_tokens": 5}}
    assert perfect().count("successes") == 4


def test_a_request_that_is_too_large_is_one_error_and_no_pause(perfect, scripted):
    said = "Request too large for m on tokens per min: Limit 30000, Requested 40000. The input must be reduced."
    scripted.reshape = on_one_trial(lambda reply: Raw(429, {"error": {"message": said}}))
    folder = perfect()
    assert (folder.status, dispositions(folder)) == ("finished", {"answered": 3, "error": 1})


def test_azures_filter_is_a_refusal(perfect, scripted):
    scripted.reshape = on_one_trial(lambda reply: Raw(400, {"error": {"code": "content_filter", "message": "No."}}))
    assert dispositions(perfect()) == {"answered": 3, "refused": 1}


def test_the_schema_lists_the_prompts_ids_and_asks_for_its_decisions(perfect, scripted):
    perfect("revision", model={"json_schema": True})
    request = scripted.requests[-1].body
    decisions = request["response_format"]["json_schema"]["schema"]["properties"]["decisions"]
    members = decisions["items"]["properties"]
    shown = [line[1:].partition("]")[0] for line in json.loads(request["messages"][-1]["content"])["evidence"]]
    assert (decisions["minItems"], decisions["maxItems"], len(members["decision_id"]["enum"])) == (2, 2, 2)
    assert members["evidence_ids"]["items"]["enum"] == sorted(shown)


def test_the_warm_ups_schema_bounds_its_answer_too(perfect, scripted):
    perfect("revision", model={"json_schema": True})
    schema = scripted.requests[0].body["response_format"]["json_schema"]["schema"]
    members = schema["properties"]["decisions"]["items"]["properties"].values()
    assert all("enum" in member or member["maxItems"] == 1 for member in members)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_perfect_model_scores_all_behind_every_fault_at_once(perfect, scripted, task, concurrency):
    """Each call meets two faults in a row, and then needs more tokens than it was given, and is wrapped twice."""
    faults = [
        lambda reply: Raw(529, {}, AT_ONCE),
        lambda reply: with_message(reply, content=None, reasoning="Hm."),
        lambda reply: Raw(429, {}, AT_ONCE),
        lambda reply: Raw(503, {}, AT_ONCE),
        lambda reply: {"error": {"code": 502}},
    ]
    met, seen, meter, lock = Counter(), Counter(), Meter(), threading.Lock()

    def reshape(request, reply):
        with lock:
            seen[prompt := json.dumps(request.body)] += 1
            if seen[prompt] <= 2:
                met[fault := met.total() % len(faults)] += 1
                return faults[fault](reply)
        reply = with_message(reply, content=f"<think>Hm.</think>\n```json\n{content_of(reply)}\n```")
        return meter.reshape(request, thinks_for(2000)(request, reply) if is_a_trial(request) else reply)

    scripted.reshape = reshape
    folder = perfect(task, repeats=2, concurrency=concurrency)
    assert (folder.count("successes"), len(met)) == (8, len(faults))


@pytest.mark.parametrize(
    "wrapping",
    [
        "[THINK]Hm.[/THINK]%s",
        "<thought>Hm.</thought>%s",
        "<reasoning>Hm.</reasoning>\n%s",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>%s<|return|>",
        "\ufeff%s",
        "%s<|im_end|>",
    ],
)
def test_what_a_server_leaves_of_its_template_is_not_graded(perfect, scripted, wrapping):
    scripted.reshape = lambda request, reply: with_message(reply, content=wrapping % content_of(reply))
    assert perfect().count("successes") == 4


PASSING_FAULTS = {
    "another model": lambda reply: with_message(reply, content='{"answer": null}') | {"model": "fallback"},
    "a broken stream": lambda reply: with_message(reply, None, content='{"answ'),
    "stop at the limit": lambda reply: with_message(reply, content="So") | {"usage": {"completion_tokens": 1024}},
    "cut off by the host": lambda reply: (
        reply
        | {"choices": [{"message": {"content": "So"}, "finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"}]}
    ),
    "unended thinking": lambda reply: with_message(reply, content="<think>Let me see"),
    "a notice": lambda reply: with_message(reply, content="The server is busy.") | {"usage": {"prompt_tokens": 0}},
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_reply_that_is_not_the_models_whole_answer_is_asked_for_again(perfect, scripted, fault):
    scripted.reshape = lambda request, reply: PASSING_FAULTS[fault](reply) if len(scripted.requests) == 3 else reply
    assert perfect().count("successes") == 4


def test_a_router_that_never_gives_the_name_asked_for_is_believed(perfect, scripted):
    scripted.reshape = lambda request, reply: reply | {"model": f"host-{len(scripted.requests)}"}
    assert perfect().count("successes") == 4


def test_an_arm_that_a_filter_often_stops_takes_no_rank(perfect, scripted):
    scripted.reshape = on_one_trial(lambda reply: Raw(400, {"error": {"code": "content_filter"}}))
    assert perfect(modes=["memory", "baseline"]).table("summary").best_rank.isna().all()


@pytest.mark.parametrize("code", ["context_length_exceeded", "content_filter"])
def test_a_gate_is_not_settled_by_the_other_arms_errors(perfect, scripted, code):
    lengths = {len(history.public.messages) for history in sample_corpus().histories}

    def reshape(request, reply):
        is_whole = len(json.loads(request.body["messages"][-1]["content"])["evidence"]) in lengths
        return Raw(400, {"error": {"code": code}}) if is_whole and len(scripted.requests) % 3 else reply

    scripted.reshape = reshape
    gate = {"name": "g", "metric": "primary", "arm": "decision_ledger", "versus": "full_history", "above": 0}
    (judged,) = perfect("revision", arms=["decision_ledger", "full_history"], gates=[gate]).results["gates"]
    assert (judged["verdict"], "under full_history were errors or refusals" in judged["reason"]) == (
        "INCONCLUSIVE",
        True,
    )
