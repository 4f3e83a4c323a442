"""Carries out one trial: recall, the reviewer's screening, the model's draft, and the review."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
import tenacity

from trials.core.errors import ServiceError
from trials.core.memory.interface import Memory, Question, Turn
from trials.core.runs.clients import Clients
from trials.core.runs.conditions import Condition
from trials.core.runs.prompts import Prompt, Prompts
from trials.core.runs.trace import SERVICE_OF, Call, Failure, Stage, Trace

T = TypeVar("T")

_WORTH_RETRYING = ("timeout", "connection", "rate_limited", "server_error")
_WAIT = tenacity.wait_exponential(multiplier=0.5, max=8)


class Space(NamedTuple):
    """Where a memory holds one owner's source."""

    name: str
    turns: Sequence[Turn]


@dataclass
class Pipeline:
    """One condition's services. It is given prompts and never a sample, so it cannot leak an answer."""

    condition: Condition
    prompts: Prompts
    clients: Clients
    # By owner. Empty unless the condition searches a memory.
    spaces: Mapping[str, Space]

    def run(self, prompt: Prompt) -> Trace:
        """A failed call ends the trial with the disposition "error". It never raises."""
        trace = Trace(evidence=list(prompt.evidence))
        started = time.perf_counter()
        try:
            if prompt.source_owner is not None and self.spaces:
                self.recall(trace, self.spaces[prompt.source_owner], prompt.question)
            if self.passes(trace, "preflight", prompt.question):
                self.draft(trace, prompt.question)
                if self.passes(trace, "review", prompt.question):
                    trace.disposition = "answered"
        except ServiceError:
            trace.error = trace.calls[-1].failures[-1]
        trace.seconds = time.perf_counter() - started
        return trace

    @property
    def memory(self) -> Memory:
        assert self.clients.memory is not None
        return self.clients.memory

    def recall(self, trace: Trace, space: Space, question: str) -> None:
        def search() -> list[str]:
            return [item.text for item in self.memory.search(space.name, Question(question), self.condition.word_cap)]

        trace.evidence = self._call(trace, "recall", {"bank": space.name, "query": question}, search)

    def draft(self, trace: Trace, question: str) -> None:
        messages = self.prompts.for_model(question, trace.evidence)
        complete = partial(self.clients.model.complete, messages, self.prompts.answer_schema)
        completion = self._call(trace, "worker", messages, complete)
        trace.draft = completion.text
        trace.finish_reason = completion.finish_reason

    def passes(self, trace: Trace, stage: Stage, question: str) -> bool:
        """Whether the reviewer, if there is one, lets the trial go on."""
        if self.clients.reviewer is None or self.condition.reviewer is None:
            return True
        state = self.prompts.for_reviewer(question, trace.evidence, trace.draft)
        verdict = self._call(trace, stage, state, partial(self.clients.reviewer.judge, state, self.prompts.review))
        choice = verdict.choice if verdict.confidence >= self.condition.reviewer.threshold else "review"
        if choice != "proceed":
            trace.disposition = choice
            trace.stopped_at = stage
        return choice == "proceed"

    def _call(self, trace: Trace, stage: Stage, request: Any, send: Callable[[], T]) -> T:
        call = Call(stage, request)
        trace.calls.append(call)
        started = time.perf_counter()
        try:
            reply = self.with_retries(stage, send, call.failures)
        finally:
            call.seconds = time.perf_counter() - started
        call.reply = msgspec.to_builtins(reply)
        return reply

    def with_retries(self, stage: Stage, send: Callable[[], T], failures: list[Failure]) -> T:
        """Each attempt that fails is added to `failures`."""

        def attempt() -> T:
            try:
                return send()
            except ServiceError as error:
                failures.append(Failure(stage, error.kind, str(error)))
                raise

        retries = self.condition.services()[SERVICE_OF[stage]].retries
        passing = tenacity.retry_if_exception(lambda e: isinstance(e, ServiceError) and e.kind in _WORTH_RETRYING)
        stop = tenacity.stop_after_attempt(1 + retries)
        return tenacity.Retrying(stop=stop, wait=_WAIT, retry=passing, reraise=True)(attempt)
