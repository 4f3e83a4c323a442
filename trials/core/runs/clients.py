"""What a trial asks of a model and a reviewer. `adapters` has the classes that do it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from trials.core.memory.interface import Memory
from trials.core.runs.calling import Exchange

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
