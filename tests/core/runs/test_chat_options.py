import datetime

import pytest
from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.runs.frozen import Frozen
from trials.core.tasks.registry import TASKS, read_run_protocol

MODEL = {"base_url": "http://127.0.0.1:1/v1", "model": "m"}


def completed(worker, reviewer=None, **more):
    document = {"worker": MODEL | worker, "reviewer": {"kind": "llm"} | (reviewer or {})}
    return read_run_protocol(document | more).completed()


@pytest.mark.parametrize(
    ("worker", "fault"),
    [
        ({"max_tokens": 5, "max_completion_tokens": 5}, "not both"),
        ({"temperature": "warm"}, "temperature"),
        ({"extra_body": {"model": "other"}}, 'may not hold "model"'),
        ({"extra_body": {"temperature": 1}}, "a key of its own"),
        ({"extra_body": {"at": datetime.date(2026, 1, 1)}}, "JSON cannot"),
        ({"extra_body": {"long": "x" * 16_000}}, "over the limit"),
    ],
)
def test_options_that_cannot_be_sent_are_refused(worker, fault):
    with pytest.raises(InputError, match=fault):
        completed(worker)


def test_concurrency_goes_up_to_256():
    assert completed({}, concurrency=256).concurrency == 256
    with pytest.raises(InputError, match="256"):
        completed({}, concurrency=257)


def test_a_reviewer_on_another_server_inherits_the_limit_and_nothing_else():
    worker = {"max_completion_tokens": 5000, "temperature": "default", "extra_body": {"seed": 1}}
    reviewer = completed(worker, {"base_url": "http://127.0.0.1:2/v1", "model": "other"}).reviewer
    assert reviewer.max_tokens == 5000
    assert reviewer.temperature == 0
    assert reviewer.extra_body == {}


def test_a_reviewers_own_limit_stands():
    assert completed({"max_completion_tokens": 5000}, {"max_tokens": 64}).reviewer.token_limit == 64


def test_a_run_of_the_first_release_resumes_although_its_reviewer_did_not_inherit():
    today = TASKS["recall"].freeze(completed({"max_tokens": 64}), None)
    released = Frozen(completed({"max_tokens": 64}, {"max_tokens": 1024}), today.prompts, None, 1, "recall", version=1)
    assert released.obstacles_to_resuming(today) == []
    assert replace(released, version=2).obstacles_to_resuming(today) != []
