"""Makes one call to a service. It waits out rate limits, retries as the protocol allows, and records both."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import TypeVar

import tenacity

from trials.core.errors import FailureKind, ServiceError
from trials.core.runs.settings import MODEL
from trials.core.runs.throttle import PATIENCE_SECONDS, StoppedError, Throttle
from trials.core.runs.trace import Call, Failure

T = TypeVar("T")

# These say nothing of the trial, so they are never its result.
LIMITS = ("rate_limited", "no_quota")
_WAIT = tenacity.wait_exponential(multiplier=0.5, max=8)


@dataclass
class Caller:
    retries: int
    throttle: Throttle
    proxy: str | None = None

    def make(self, call: Call, send: Callable[[], T], stop: Event) -> T:
        """Raises the last attempt's `ServiceError`, or `StoppedError` if `stop` is set during a wait."""
        call.proxy = self.proxy
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, ServiceError) and e.is_transient),
            stop=tenacity.stop_after_attempt(1 + self.retries),
            wait=_before_a_retry,
            sleep=partial(_wait, call, stop),
            reraise=True,
        )
        return retrying(lambda: self._past_rate_limits(call, send, stop))

    def _past_rate_limits(self, call: Call, send: Callable[[], T], stop: Event) -> T:
        while True:
            with self.throttle.turn(stop) as waited:
                call.waited += waited
                sent_at = time.monotonic()
                try:
                    reply = send()
                except ServiceError as error:
                    call.failures.append(Failure(call.stage, error.kind, str(error), usage=error.usage))
                    if error.kind != "rate_limited" or error.is_final:
                        call.seconds += time.monotonic() - sent_at
                        raise
                    if (wait := self.throttle.note_rate_limit(sent_at, error.retry_after)) is None:
                        raise _out_of_patience(error) from None
                    _wait(call, stop, wait)  # It keeps its turn, so that no other call takes its place at once.
                else:
                    call.seconds += time.monotonic() - sent_at
                    self.throttle.note_success()
                    return reply


@dataclass
class Exchange:
    """One call under way, for a client that may need several requests to complete it. By default each is tried once."""

    caller: Caller | None = None
    call: Call = field(default_factory=lambda: Call(MODEL, None))
    stop: Event = field(default_factory=Event)

    def send(self, request: Callable[[], T]) -> T:
        return self.caller.make(self.call, request, self.stop) if self.caller else request()

    def set_aside(self, kind: FailureKind, message: str, usage: dict[str, int]) -> Failure:
        """Records a reply that was paid for and not used."""
        self.call.failures.append(Failure(self.call.stage, kind, message, usage=usage))
        return self.call.failures[-1]


def _before_a_retry(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, ServiceError) else None
    return min(asked, PATIENCE_SECONDS) if asked else _WAIT(state)


def _wait(call: Call, stop: Event, seconds: float) -> None:
    started = time.monotonic()
    stopped = stop.wait(seconds)
    call.failures[-1].waited = time.monotonic() - started
    call.waited += call.failures[-1].waited
    if stopped:
        raise StoppedError


def _out_of_patience(error: ServiceError) -> ServiceError:
    asked = f" It asks for a wait of {error.retry_after:,.0f} seconds." if error.retry_after else ""
    return ServiceError(error.kind, f"Its rate limit lets no call through within ten minutes.{asked} {error}")
