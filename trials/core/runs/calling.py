"""Calls to a service: what a model and a reviewer are asked, rate limits, and retries."""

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


class DaemonPool:
    """With the standard library's pool, Ctrl-C would have to wait for a slow server."""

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
                except BaseException as error:  # Someone else's code may even call sys.exit.
                    outcome.set_exception(error)


PATIENCE_SECONDS = 600

# With two, one call can go on while the other waits as the server asked.
_FEWEST_CALLS = 2
_CUT = 0.75
# After this long without a rate limit, the number of calls doubles in each round, where it had grown by one.
_CALM_SECONDS = 5
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 30


class StoppedError(Exception):
    """The run was told to stop while a call was waiting."""


class Throttle:
    """One for each service, which all of a run's threads in a process share."""

    def __init__(self, most_calls: int) -> None:
        self._most_calls = most_calls
        self._allowed = float(most_calls)
        self._under_way = 0
        self._changed = Condition()
        self._last_cut = -float("inf")
        # These two start afresh whenever a call gets through.
        self._backoff = _FIRST_WAIT / 2
        self._limited_since: float | None = None

    @contextmanager
    def turn(self, stop: Event) -> Iterator[float]:
        """Yields the seconds that the call had to wait for it."""
        asked = time.monotonic()
        waited = 0.0
        with self._changed:
            while self._under_way >= int(self._allowed):
                self._changed.wait(0.5)
                waited = time.monotonic() - asked
                if stop.is_set():
                    raise StoppedError
            self._under_way += 1
        try:
            yield waited
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify(max(0, int(self._allowed) - self._under_way))

    def note_success(self) -> None:
        with self._changed:
            is_calm = time.monotonic() - self._last_cut > _CALM_SECONDS
            self._allowed = min(self._most_calls, self._allowed + (1 if is_calm else 1 / self._allowed))
            self._backoff = _FIRST_WAIT / 2
            self._limited_since = None

    def note_rate_limit(self, sent_at: float, retry_after: float | None) -> float | None:
        """The seconds to wait. None if no call would then have got through for `PATIENCE_SECONDS`."""
        with self._changed:
            now = time.monotonic()
            if sent_at > self._last_cut:  # Calls that were sent together count as one.
                self._last_cut = now
                self._allowed = max(_FEWEST_CALLS, min(self._allowed, self._under_way) * _CUT)
                self._backoff = min(_LONGEST_WAIT, self._backoff * 2)
            self._limited_since = self._limited_since or now
            # Jitter keeps the calls that were refused together from coming back together.
            if retry_after is None:
                wait = self._backoff * random.uniform(0.5, 1)
            else:
                wait = retry_after + random.uniform(0, min(retry_after, 1) / 10)
            return wait if now + wait - self._limited_since <= PATIENCE_SECONDS else None


# Makes one call to a service. It waits out rate limits, retries as the protocol allows, and records both.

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


# What a trial asks of a model and a reviewer. `adapters` has the classes that do it.

Choice = Literal["proceed", "clarify", "review"]
ChatMessages = Sequence[Mapping[str, str]]


class Learned(msgspec.Struct):
    """What a run has found out about a model's server. It is stored, so that a resumed run and each worker know it."""

    # The raised token limit that let a reply end.
    token_limit: int | None = None
    # Some prompts that the server read whole: the tokens that it counted, and their characters.
    prompt_sizes: dict[int, int] = {}
    # It takes no bounds on the length of a list in a schema.
    refuses_lengths: bool = False
    # Its replies have borne the name of the model that was asked for.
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


class Verdict(msgspec.Struct, frozen=True):
    choice: Choice
    confidence: float
    probabilities: dict[str, float]
    model: str | None
    request_id: str | None
    usage: dict[str, int]
    # An `llm` reviewer's own words. If they hold no probabilities, the choice is "review".
    text: str | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    refusal: str | None = None


class ReviewQuestion(msgspec.Struct, frozen=True):
    instructions: str
    criteria: dict[str, str]
    # How a chat model is to reply. Jev needs no telling.
    reply_form: str


class Model(Protocol):
    learned: Learned

    def complete(self, messages: ChatMessages, schema: Mapping[str, Any], exchange: Exchange) -> Completion: ...


class Reviewer(Protocol):
    learned: Learned

    def judge(self, state: Mapping[str, Any], question: ReviewQuestion, exchange: Exchange) -> Verdict: ...


class Clients(NamedTuple):
    """Those of one condition."""

    model: Model
    memory: Memory | None
    reviewer: Reviewer | None
    # For each service that the environment sends through a proxy, the proxy's host.
    proxies: Mapping[str, str]
