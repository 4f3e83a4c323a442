"""A perfect model is scored as one, or the run says why it could not be."""

import pytest

from tests.providers.shapes import counts, reshape, saying
from tests.support.perfect import is_a_trial
from tests.support.scripted import Raw

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

LLM = {"kind": "llm"}
FAILURES_IN_A_200 = {
    "OpenRouter": saying("", "error") | {"error": {"code": 502, "message": "The upstream went away."}},
    "DeepSeek": saying("", "insufficient_system_resource"),
}


@pytest.mark.parametrize(("shape", "said"), [("OpenRouter", "went away"), ("DeepSeek", "insufficient_system")])
def test_a_failure_inside_a_200_is_an_error_with_its_message(host, provider, shape, said):
    reshape(provider, lambda text: FAILURES_IN_A_200[shape], only=[1])
    results = host.run(worker={"retries": 0})
    assert counts(results)["errors"] == 1
    assert said in results["trials"][0]["error"]["message"]


def test_it_is_retried(host, provider):
    reshape(provider, lambda text: FAILURES_IN_A_200["OpenRouter"], only=[1])
    assert counts(host.run(worker={"retries": 1}))["successes"] == 4


def test_it_can_pause_the_run(host, provider):
    reshape(provider, lambda text: FAILURES_IN_A_200["DeepSeek"])
    assert "failed 5 times in a row" in host.run(repeats=2)["message"]


def test_a_429_inside_a_200_is_waited_out(host, provider):
    reshape(provider, lambda text: Raw(200, {"error": {"code": 429, "message": "Slow down."}}), only=[1])
    own = counts(host.run())
    assert own["successes"] == 4
    assert own["rate_limits"] == 1


def test_the_text_parts_of_a_list_are_joined(host, provider):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Let me see."}]}
    reshape(provider, lambda text: saying([thinking, *({"type": "text", "text": t} for t in (text[:5], text[5:]))]))
    results = host.run()
    assert counts(results)["successes"] == 4
    assert results["trials"][0]["reasoning"] == "Let me see."


def test_a_shape_that_is_not_understood_is_an_error(host, provider):
    reshape(provider, lambda text: saying({"text": text}), only=[1])
    assert host.run(worker={"retries": 0})["trials"][0]["error"]["kind"] == "bad_reply"


def test_a_think_block_with_no_opening_tag_is_unwrapped(host, provider):
    reshape(provider, lambda text: saying(f"Let me look.\n</think>\n\n{text}"))
    assert counts(host.run(unwrap=True))["successes"] == 4


@pytest.mark.parametrize("before", ['Perhaps {"review": 1}.\n</think>\n\n', "Here is my verdict:\n"])
def test_a_reviewers_verdict_is_read_after_its_thoughts_or_its_prose(host, provider, before):
    reshape(provider, lambda text: saying(before + text), "reviewer")
    assert counts(host.run(reviewer=LLM))["successes"] == 4


@pytest.mark.parametrize(
    "refusing",
    [lambda text: saying(None, refusal="I cannot help."), lambda text: saying(text, "content_filter")],
    ids=["refusal", "content_filter"],
)
def test_a_refusal_is_stored_as_a_failure_and_counted_apart(host, provider, refusing):
    reshape(provider, refusing, only=[1])
    results = host.run()
    wanted = {"successes": 3, "refusals": 1, "malformed_drafts": 0, "errors": 0}
    assert counts(results).items() >= wanted.items()
    assert results["trials"][0]["refusal"]


def test_a_draft_cut_off_while_reasoning_keeps_that_and_the_report_warns(host, provider):
    reshape(provider, lambda text: saying("", "length", reasoning_content="First, the"), only=[1])
    assert host.run(worker={"max_tokens": 1024})["trials"][0]["reasoning"] == "First, the"
    assert "In 1 of 4 trials the draft was cut off" in host.text("report.html")


def test_a_warm_up_that_is_cut_off_while_empty_stops_the_run(host, provider):
    provider.reshape = lambda request, reply: reply | {"choices": [saying("", "length", reasoning_content="Hm")]}
    results = host.run()
    assert "Raise max_tokens" in results["message"]
    assert results["trials"] == []


def test_a_reviewer_inherits_the_models_limit(host, provider):
    host.run(worker={"max_tokens": 9000}, reviewer=LLM)
    assert {request.body["max_tokens"] for request in provider.calls_to("reviewer")} == {9000}


def test_a_reviewer_that_is_cut_off_keeps_its_finish_reason_and_the_report_warns(host, provider):
    reshape(provider, lambda text: saying("", "length", reasoning_content="Hm"), "reviewer")
    assert host.run(reviewer=LLM)["trials"][0]["calls"][-1]["reply"]["finish_reason"] == "length"
    assert "replies were cut off at the token limit" in host.text("report.html")


def test_a_truncated_prompt_is_an_error_that_says_so(host, provider):
    usage = {"usage": {"prompt_tokens": 256, "completion_tokens": 3}}
    provider.reshape = lambda request, reply: reply | usage if is_a_trial(request) else reply
    results = host.run()
    assert counts(results)["errors"] == 4
    assert "The prompt was truncated" in results["trials"][0]["error"]["message"]


def test_a_draft_that_is_malformed_in_spite_of_the_schema_is_a_warning(host, provider):
    reshape(provider, lambda text: saying(f"```json\n{text}\n```"))
    cautions = " ".join(host.run(worker={"json_schema": True})["cautions"])
    assert "malformed in spite of the schema" in cautions
    assert "formatting was not measured" not in cautions
