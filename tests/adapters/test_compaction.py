"""The rolling summary, behind a scripted model."""

import json

import pytest

from tests.support.samples import sample_corpus
from trials.adapters.memories.sources import outside_arm
from trials.core.memory.arm import ArmError
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.packet_builder import build_packets, reading_of

PUBLIC = sample_corpus().histories[0].public


@pytest.fixture
def arm(scripted):
    scripted.draft = lambda asked: f"{asked['summary']} Read {len(asked['messages'])} [E01]."
    settings = MemorySettings(kind="compaction", base_url=f"{scripted.url}/v1", model_name="m", batch=5, retries=1)
    return outside_arm("summary", settings)


def asked(scripted):
    return [json.loads(request.body["messages"][-1]["content"]) for request in scripted.requests]


def test_the_model_reads_every_message_once_and_in_order(arm, scripted):
    arm.packet_for(PUBLIC, 100)
    lines = [line for one in asked(scripted) for line in one["messages"]]
    assert len(lines) == len(PUBLIC.messages)
    assert all(line.endswith(message.text) for line, message in zip(lines, PUBLIC.messages, strict=True))


def test_it_never_sees_the_question(arm, scripted):
    arm.packet_for(PUBLIC, 100)
    assert PUBLIC.question not in json.dumps([request.body for request in scripted.requests])


def test_the_last_summary_is_the_packet_and_its_ids_may_be_cited(arm, scripted):
    packet = arm.packet_for(PUBLIC, 100)
    assert packet.as_text().count("Read") == len(scripted.requests)
    assert packet.record_ids == {"E01"}


def test_no_more_than_the_cap_is_carried_over(arm, scripted):
    packet = arm.packet_for(PUBLIC, 4)
    assert max(len(one["summary"].split()) for one in asked(scripted)) <= 4
    assert packet.items[0].cut


def test_a_retry_goes_on_from_the_batch_that_failed(arm, scripted):
    scripted.fault = lambda service, number: 500 if number == 2 else None
    arm.packet_for(PUBLIC, 100)
    first, failed, again, *_ = asked(scripted)
    assert first != failed == again


def test_a_model_that_is_cut_off_while_thinking_is_an_error_and_no_empty_summary(arm, scripted):
    scripted.draft = lambda asked: "<think>Let me see what matters here"
    scripted.fault = lambda service, number: "cut_off"
    with pytest.raises(ArmError, match="Raise its token limit"):
        arm.packet_for(PUBLIC, 100)


def test_a_summary_that_is_cut_off_at_every_limit_is_counted(arm, scripted):
    scripted.fault = lambda service, number: "cut_off" if number <= 3 else None
    (built,) = build_packets(arm, reading_of([PUBLIC]), [100])[100]
    assert built.effort.cut_off_replies == 1
