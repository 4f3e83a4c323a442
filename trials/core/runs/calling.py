"""Calling outside services: rate limits, retries, and the interfaces that the classes in `adapters` implement."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from threading import Condition, Event, Thread
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec
import tenacity

from trials.core.errors import FailureKind, ServiceError
from trials.core.memory.interface import Memory
from trials.core.runs.settings import MODEL
from trials.core.runs.trace import Call, Failure

T = TypeVar("T")
Choice = Literal["proceed", "clarify", "review"]
ChatMessages = Sequence[Mapping[str, Any]]

# How long a rate limit may block every call before the caller gives up.
_PATIENCE_SECONDS = 600
# With two calls, one can proceed while the other waits as the server asked.
_MIN_CALLS = 2
_CUT_FACTOR = 0.75
# After this long without a rate limit, concurrency doubles each round instead of growing by one.
_CALM_SECONDS = 5
_FIRST_WAIT = 0.25
_MAX_WAIT = 30

# Failures that say nothing about the trial. They postpone it, and are never its result.
LIMITS = ("rate_limited", "no_quota")
_WAIT = tenacity.wait_exponential(multiplier=0.5, max=8)


class DaemonPool:
    """A pool of daemon threads. With `ThreadPoolExecutor`, Ctrl-C would have to wait for a slow server."""

    def __init__(self, size: int) -> None:
        self._size = size
        # None tells a thread to end.
        self._waiting = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        for _ in range(size):
            Thread(target=self._work, daemon=True).start()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        outcome = Future[T]()
        self._waiting.put((outcome, call))
        return outcome

    def close(self) -> None:
        for _ in range(self._size):
            self._waiting.put(None)

    def _work(self) -> None:
        while taken := self._waiting.get():
            outcome, call = taken
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(call())
                except BaseException as error:  # Third-party code may even call sys.exit.
                    outcome.set_exception(error)


class StoppedError(Exception):
    """The run was told to stop while a call was waiting."""


class Throttle:
    """Adapts the number of concurrent calls to one service's rate limit. A run's threads in a process share it."""

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._allowed = float(max_calls)
        self._in_flight = 0
        self._changed = Condition()
        self._last_cut = -float("inf")
        # These two are reset by every successful call.
        self._backoff = _FIRST_WAIT / 2
        self._limited_since: float | None = None

    @contextmanager
    def turn(self, stop: Event) -> Iterator[float]:
        """Wait for a free slot and hold it. Yield the seconds spent waiting."""
        asked = time.monotonic()
        waited = 0.0
        with self._changed:
            while self._in_flight >= int(self._allowed):
                self._changed.wait(0.5)
                waited = time.monotonic() - asked
                if stop.is_set():
                    raise StoppedError
            self._in_flight += 1
        try:
            yield waited
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(max(0, int(self._allowed) - self._in_flight))

    def note_success(self) -> None:
        with self._changed:
            is_calm = time.monotonic() - self._last_cut > _CALM_SECONDS
            self._allowed = min(self._max_calls, self._allowed + (1 if is_calm else 1 / self._allowed))
            self._backoff = _FIRST_WAIT / 2
            self._limited_since = None

    def note_rate_limit(self, sent_at: float, retry_after: float | None) -> float | None:
        """Cut concurrency and return the seconds to wait, or None if that would outlast `_PATIENCE_SECONDS`."""
        with self._changed:
            now = time.monotonic()
            if sent_at > self._last_cut:  # Calls that were sent together count as one.
                self._last_cut = now
                self._allowed = max(_MIN_CALLS, min(self._allowed, self._in_flight) * _CUT_FACTOR)
                self._backoff = min(_MAX_WAIT, self._backoff * 2)
            self._limited_since = self._limited_since or now
            # Jitter keeps calls that were refused together from retrying together.
            if retry_after is None:
                wait = self._backoff * random.uniform(0.5, 1)
            else:
                wait = retry_after + random.uniform(0, min(retry_after, 1) / 10)
            return wait if now + wait - self._limited_since <= _PATIENCE_SECONDS else None


@dataclass
class Caller:
    retries: int
    throttle: Throttle
    proxy: str | None = None

    def make(self, call: Call, send: Callable[[], T], stop: Event) -> T:
        """Call `send`, waiting out rate limits and retrying transient failures. Record both in `call`.

        Raises the last attempt's `ServiceError`, or `StoppedError` if `stop` is set during a wait.
        """
        call.proxy = self.proxy
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, ServiceError) and e.is_transient),
            stop=tenacity.stop_after_attempt(1 + self.retries),
            wait=_retry_delay,
            sleep=partial(_wait, call, stop),
            reraise=True,
        )
        return retrying(lambda: self._send_past_rate_limits(call, send, stop))

    def _send_past_rate_limits(self, call: Call, send: Callable[[], T], stop: Event) -> T:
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
                    _wait(call, stop, wait)  # Hold the slot, so that no other call takes it at once.
                else:
                    call.seconds += time.monotonic() - sent_at
                    self.throttle.note_success()
                    return reply


@dataclass
class Exchange:
    """A call in progress, which may take a client several requests. With no `caller`, each is tried once."""

    caller: Caller | None = None
    call: Call = field(default_factory=lambda: Call(MODEL, None))
    stop: Event = field(default_factory=Event)

    def send(self, request: Callable[[], T]) -> T:
        return self.caller.make(self.call, request, self.stop) if self.caller else request()

    def set_aside(self, kind: FailureKind, message: str, usage: dict[str, int]) -> Failure:
        """Record a reply that was paid for but not used."""
        self.call.failures.append(Failure(self.call.stage, kind, message, usage=usage))
        return self.call.failures[-1]


def _retry_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, ServiceError) else None
    return min(asked, _PATIENCE_SECONDS) if asked else _WAIT(state)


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


class Learned(msgspec.Struct):
    """What a run has found out about a model's server. It is stored, so that a resumed run and each worker know it."""

    # The raised token limit under which a reply finished.
    token_limit: int | None = None
    # Token count to character count, for some prompts that the server did not truncate.
    prompt_sizes: dict[int, int] = {}
    # The server rejects a schema that bounds the length of a list.
    refuses_lengths: bool = False
    # The server's replies have named the model that was requested.
    names_its_model: bool = False

    def update(self, other: "Learned") -> None:
        self.token_limit = max(self.token_limit or 0, other.token_limit or 0) or None
        self.prompt_sizes = other.prompt_sizes | self.prompt_sizes
        self.refuses_lengths |= other.refuses_lengths
        self.names_its_model |= other.names_its_model


class Completion(msgspec.Struct, frozen=True):
    text: str
    finish_reason: str | None
    model: str | None
    request_id: str | None
    usage: dict[str, int]
    # What the server sent apart from the answer. It is stored, and never graded.
    reasoning: str | None = None
    # Why the model, or its provider's filter, would not answer.
    refusal: str | None = None
    # If the model called tools: its whole message, which goes back to the server unchanged.
    message: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        return self.message["tool_calls"] if self.message else []


class Tools(NamedTuple):
    """The tools that a request offers, in OpenAI's format."""

    offered: Sequence[Mapping[str, Any]]
    choice: Literal["auto", "none", "required"] = "auto"


class Verdict(msgspec.Struct, frozen=True):
    choice: Choice
    confidence: float
    probabilities: dict[str, float]
    model: str | None
    request_id: str | None
    usage: dict[str, int]
    # An `llm` reviewer's raw reply. If it holds no probabilities, the choice is "review".
    text: str | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    refusal: str | None = None


class ReviewQuestion(msgspec.Struct, frozen=True):
    instructions: str
    criteria: dict[str, str]
    # The reply format for a chat model. Jev does not need one.
    reply_form: str


class Model(Protocol):
    learned: Learned

    def complete(
        self, messages: ChatMessages, schema: Mapping[str, Any], exchange: Exchange, *, tools: Tools | None = None
    ) -> Completion: ...


class Reviewer(Protocol):
    learned: Learned

    def judge(self, state: Mapping[str, Any], question: ReviewQuestion, exchange: Exchange) -> Verdict: ...


class Clients(NamedTuple):
    """The clients that one condition uses."""

    model: Model
    memory: Memory | None
    reviewer: Reviewer | None
    # The proxy's host, for each service that the environment routes through one.
    proxies: Mapping[str, str]
