"""What a trial asks of a model and a reviewer. `adapters` has the classes that do it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from trials.core.memory.interface import Memory

Choice = Literal["proceed", "clarify", "review"]
ChatMessages = Sequence[Mapping[str, str]]


class Completion(msgspec.Struct, frozen=True):
    text: str
    finish_reason: str | None
    model: str | None
    request_id: str | None
    usage: dict[str, int]


class Verdict(msgspec.Struct, frozen=True):
    choice: Choice
    confidence: float
    probabilities: dict[str, float]
    model: str | None
    request_id: str | None
    usage: dict[str, int]
    # An `llm` reviewer's own words. If they hold no probabilities, the choice is "review".
    text: str | None = None


class ReviewQuestion(msgspec.Struct, frozen=True):
    instructions: str
    criteria: dict[str, str]
    # How a chat model is to reply. Jev needs no telling.
    reply_form: str


class Model(Protocol):
    def complete(self, messages: ChatMessages, schema: Mapping[str, Any]) -> Completion: ...


class Reviewer(Protocol):
    def judge(self, state: Mapping[str, Any], question: ReviewQuestion) -> Verdict: ...


class Clients(NamedTuple):
    """Those of one condition."""

    model: Model
    memory: Memory | None
    reviewer: Reviewer | None
