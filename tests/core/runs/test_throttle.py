"""On a clock that moves only when a call is sent or waits."""

from contextlib import ExitStack
from threading import Event
from types import SimpleNamespace

import pytest

from trials.core.errors import ServiceError
from trials.core.runs import calling
from trials.core.runs.calling import Caller, StoppedError, Throttle
from trials.core.runs.trace import Call


@pytest.fixture
def clock(monkeypatch):
    """It also stands in for the event that a call waits on."""
    clock = SimpleNamespace(now=1.0)
    clock.monotonic = lambda: clock.now
    clock.wait = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(calling, "time", clock)
    return clock


def call_past(refusals, clock, retry_after=None):
    def send():
        clock.now += 1
        if len(call.failures) < refusals:
            raise ServiceError("rate_limited", "Slow down.", retry_after)

    call = Call("worker", None)
    Caller(0, Throttle(1)).make(call, send, clock)
    return call


def calls_let_through(limiter, monkeypatch):
    stop = Event()
    stop.set()
    monkeypatch.setattr(limiter._changed, "wait", lambda seconds: None)
    with ExitStack() as turns:
        for count in range(100):
            try:
                turns.enter_context(limiter.turn(stop))
            except StoppedError:
                return count
    return None


def limited_while_full(clock):
    limiter = Throttle(16)
    with ExitStack() as turns:
        for _ in range(16):
            turns.enter_context(limiter.turn(Event()))
        for _ in range(10):
            limiter.note_rate_limit(clock.now - 0.1, None)
    return limiter


def test_waits_and_refused_attempts_are_in_no_timing(clock):
    assert call_past(3, clock, retry_after=20).seconds == pytest.approx(1)


def test_a_call_waits_as_long_as_it_was_asked_to(clock):
    assert 20 <= call_past(1, clock, retry_after=20).waited <= 20.1


def test_without_being_told_it_backs_off(clock):
    waits = [failure.waited for failure in call_past(6, clock).failures]
    assert all(0.125 * 2**number <= wait <= 0.25 * 2**number for number, wait in enumerate(waits))


def test_it_gives_up_after_ten_minutes_without_progress(clock):
    with pytest.raises(ServiceError, match="within ten minutes"):
        call_past(10_000, clock)
    assert 570 <= clock.now <= 603


def test_calls_that_are_refused_together_lower_the_concurrency_once(clock, monkeypatch):
    assert calls_let_through(limited_while_full(clock), monkeypatch) == 12


def test_the_concurrency_rises_again_to_the_protocols(clock, monkeypatch):
    limiter = limited_while_full(clock)
    for _ in range(100):
        limiter.note_success()
    assert calls_let_through(limiter, monkeypatch) == 16
