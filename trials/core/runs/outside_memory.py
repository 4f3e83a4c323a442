"""The base class of outside memories. It handles their model calls, their usage, and resuming a long `add`."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any, TypeVar

import msgspec

from trials.core.errors import ServiceError
from trials.core.memory.effort import MODEL_PART, ModelCall
from trials.core.memory.interface import Item, Question, Turn
from trials.core.runs.calling import Caller, Exchange, StoppedError
from trials.core.runs.settings import MODEL
from trials.core.runs.spending import UNREPORTED, Account, Tokens, added, usage_of
from trials.core.runs.trace import Call

T = TypeVar("T")


@dataclass
class Used:
    """The time, calls and tokens that one step of the work on a space took."""

    seconds: float = 0.0
    calls: int = 0
    cut_off_replies: int = 0
    # By part of the memory, such as its model or its embedder.
    tokens: Tokens = field(default_factory=dict)
    model_calls: list[ModelCall] = field(default_factory=list)
    # How many searches ended in each way: "found", "empty" or "failed".
    searches: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Used") -> "Used":
        return Used(
            self.seconds + other.seconds,
            self.calls + other.calls,
            self.cut_off_replies + other.cut_off_replies,
            added(self.tokens, other.tokens),
            self.model_calls + other.model_calls,
            self.searches + other.searches,
        )


def in_batches(turns: Sequence[Turn], size: int) -> list[Sequence[Turn]]:
    return [turns[start : start + size] for start in range(0, len(turns), size)]


class OutsideMemory(ABC):
    """A `Memory` whose calls raise `ServiceError`. A call is tried once, and its caller may repeat it."""

    # True if the memory may call models out of the bench's sight. Its cost is then unknown unless it reports tokens.
    is_elsewhere = False

    def __init__(self) -> None:
        # `OutsideArm` replaces these three with its own.
        self.account = Account()
        self.stop = Event()
        self.withdrawn = Event()
        # These three are by space, and need no lock, since only one thread works on a space at a time.
        self._used: dict[str, Used] = {}
        self._sent: dict[str, int] = {}
        self._most_sent: dict[str, int] = {}

    def batches(self, turns: Sequence[Turn]) -> Sequence[Sequence[Turn]]:
        """Split the turns into the groups that the memory's model reads together."""
        return [turns]

    @abstractmethod
    def add(self, space: str, turns: Sequence[Turn]) -> None: ...

    def read_for_cap(self, space: str, word_cap: int) -> None:
        """Finish ingestion, for a memory that needs the cap to do so."""
        return

    @abstractmethod
    def search(self, space: str, question: Question, word_cap: int) -> Sequence[Item]: ...

    @abstractmethod
    def delete(self, space: str) -> None: ...

    def close(self) -> None:
        """Release any files and threads."""
        return

    def take_used(self, space: str) -> Used:
        """Return the space's usage since the last call, and reset it."""
        return self._used.pop(space, Used())

    def progress(self, space: str) -> int:
        """Return the furthest point that any attempt at `add` has reached in the space."""
        return self._most_sent.get(space, 0)

    def _using(self, space: str) -> Used:
        return self._used.setdefault(space, Used())

    def charge(self, space: str, usage: Mapping[str, float], part: str = MODEL_PART) -> None:
        if usage:
            used = self._using(space)
            used.tokens = added(used.tokens, {part: usage})
            self.account.charge({part: usage})

    def unreported(self) -> Tokens:
        """Charge for work that reported no tokens, and return the charge: unknown if `is_elsewhere`, or else none."""
        tokens = {MODEL_PART: {UNREPORTED: 1}} if self.is_elsewhere else {}
        self.account.charge(tokens)
        return tokens

    def require_going_on(self) -> None:
        """Raise `StoppedError` if withdrawn or over budget. Call this before sending text or spending money."""
        if self.withdrawn.is_set():
            raise StoppedError
        self.account.require_funds()

    def _call_model(self, space: str, part: str, caller: Caller, request: Any, ask: Callable[[Exchange], T]) -> T:
        """Call the memory's own model or embedder, with the same waits, retries, tracing and cost as for a reader."""
        self.require_going_on()
        call = Call(MODEL, request)
        try:
            reply = ask(Exchange(caller, call, self.stop))
            call.reply = msgspec.to_builtins(reply)
        except ServiceError as error:
            failed = ServiceError(error.kind, f"Its {part} failed. {error}")
            failed.is_final = True
            raise failed from None
        finally:
            usage = usage_of(call)
            self.charge(space, usage, part)
            self._using(space).model_calls.append(_traced(part, call, usage))
        return reply

    def _unsent(self, space: str, parts: Sequence[T], size: int) -> Iterator[Sequence[T]]:
        """Yield batches from where the last attempt failed. Restarting after every rate limit might never finish."""
        for start in range(self._sent.get(space, 0), len(parts), size):
            self.require_going_on()
            yield parts[start : start + size]
            self._sent[space] = start + size
            self._most_sent[space] = max(self.progress(space), start + size)

    def _forget(self, space: str) -> None:
        for by_space in (self._sent, self._most_sent, self._used):
            by_space.pop(space, None)


def _traced(part: str, call: Call, usage: Mapping[str, int]) -> ModelCall:
    reply = call.reply or {}
    return ModelCall(
        part=part,
        model=reply.get("model"),
        request_id=reply.get("request_id"),
        input_tokens=usage.get("input_tokens", 0),
        output_tokens=usage.get("output_tokens", 0),
        seconds=round(call.seconds, 3),
        waited=round(call.waited, 3),
        proxy=call.proxy,
        failures=tuple(f"{failure.kind}: {failure.message}" for failure in call.failures),
    )
