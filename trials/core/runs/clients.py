"""What a trial asks of a model and a reviewer. `adapters` has the classes that do it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from trials.core.memory.interface import Memory

Choice = Literal["proceed", "clarify", "review"]
ChatMessages = Sequence[Mapping[str, str]]


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether a reply ended at the token limit, in any provider's word for that."""
    return (finish_reason or "").lower() in ("length", "model_length", "max_tokens")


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
    def complete(self, messages: ChatMessages, schema: Mapping[str, Any]) -> Completion: ...


class Reviewer(Protocol):
    def judge(self, state: Mapping[str, Any], question: ReviewQuestion) -> Verdict: ...


class Clients(NamedTuple):
    """Those of one condition."""

    model: Model
    memory: Memory | None
    reviewer: Reviewer | None
    # For each service that the environment sends through a proxy, the proxy's host.
    proxies: Mapping[str, str]
