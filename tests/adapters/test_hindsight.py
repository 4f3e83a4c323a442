"""The Hindsight adapter, behind its real client, on faults that a real server cannot be made to show at will."""

import pytest

from trials.adapters.memories import hindsight
from trials.core.errors import ServiceError
from trials.core.memory.history import Message
from trials.core.memory.interface import Turn
from trials.core.runs.memory_kinds import MemorySettings

TURNS = [Turn(f"k{n}", Message(type="chatter", text=f"Text {n}", effective_at=n if n % 2 else None)) for n in range(25)]


@pytest.fixture
def memory(scripted, monkeypatch):
    monkeypatch.setattr(hindsight, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(hindsight, "_LOG_DELAY_SECONDS", 0.01)
    return hindsight.HindsightMemory(MemorySettings(kind="hindsight", base_url=scripted.url, timeout=5))


def batches_sent(scripted):
    return [request.body["items"] for request in scripted.requests if "items" in request.body]


def test_adding_ends_only_when_nothing_is_left_to_consolidate(memory, scripted):
    pending = [0, 1, 3]
    scripted.bank_stats = lambda bank: {"pending_consolidation": pending.pop()}
    memory.add("bank", TURNS)
    assert pending == []


def test_adding_ends_only_when_the_server_has_stopped_working(memory, scripted):
    working = [0, 1]
    scripted.bank_stats = lambda bank: {"operations_by_status": {"processing": working.pop()}}
    memory.add("bank", TURNS)
    assert working == []


def input_charged(memory):
    return memory.take_used("bank").tokens["model"]["input_tokens"]


def test_calls_that_reach_the_servers_log_late_are_charged(memory, scripted):
    scripted.logged_tokens = [90, 90, 70, 40].pop
    memory.add("bank", TURNS)
    assert input_charged(memory) == 90


def test_a_consolidation_that_failed_is_charged(memory, scripted):
    scripted.logged_tokens = lambda: 90
    scripted.bank_stats = lambda bank: {"failed_consolidation": 2}
    with pytest.raises(ServiceError, match="failed to consolidate 2 facts"):
        memory.add("bank", TURNS)
    assert input_charged(memory) == 90


def test_consolidation_that_has_stopped_is_a_time_out(memory, scripted, monkeypatch):
    seconds = iter(range(0, 1000, 2))
    monkeypatch.setattr(hindsight, "time", type("Clock", (), {"monotonic": lambda: next(seconds), "sleep": id}))
    scripted.bank_stats = lambda bank: {"pending_consolidation": 3}
    with pytest.raises(ServiceError, match="stopped consolidating"):
        memory.add("bank", TURNS)


def test_messages_go_in_small_batches(memory, scripted):
    memory.add("bank", TURNS)
    assert list(map(len, batches_sent(scripted))) == [10, 10, 5]


def test_each_message_has_its_own_time_or_that_of_the_one_before(memory, scripted):
    memory.add("bank", TURNS[:4])
    assert [item["timestamp"][:10] for item in batches_sent(scripted)[0]] == [*["2000-01-02"] * 3, "2000-01-04"]


def test_adding_goes_on_after_a_rate_limit_from_where_it_was(memory, scripted):
    scripted.fault = lambda service, number: 429 if number == 3 else None
    with pytest.raises(ServiceError):
        memory.add("bank", TURNS)
    memory.add("bank", TURNS)
    assert [batch[0]["document_id"] for batch in batches_sent(scripted)] == ["k0", "k10", "k10", "k20"]
