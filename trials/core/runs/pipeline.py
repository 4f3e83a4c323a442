"""Carries out one trial: recall, the reviewer's screening, the model's draft, and the review."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from trials.core.errors import ServiceError
from trials.core.memory.interface import Memory, Question, Turn
from trials.core.runs.calling import LIMITS, Caller, Exchange
from trials.core.runs.clients import Clients, Completion, Verdict
from trials.core.runs.conditions import Condition
from trials.core.runs.prompts import Prompt, Prompts
from trials.core.runs.throttle import StoppedError
from trials.core.runs.trace import SERVICE_OF, Call, Failure, Stage, Trace

T = TypeVar("T")


class SearchedSpace(NamedTuple):
    """Where a memory holds one owner's source."""

    name: str
    turns: Sequence[Turn]


@dataclass
class Pipeline:
    """One condition's services. It is given prompts and never a sample, so it cannot leak an answer."""

    condition: Condition
    prompts: Prompts
    clients: Clients
    # By service.
    callers: Mapping[str, Caller]
    # By owner. Empty unless the condition searches a memory.
    spaces: Mapping[str, SearchedSpace]
    # The calls that were made outside any trial, and that have yet to be counted as spent.
    probes: list[Call] = field(default_factory=list)

    @property
    def memory(self) -> Memory:
        assert self.clients.memory is not None
        return self.clients.memory


@dataclass
class Attempt:
    """One attempt at a trial."""

    pipeline: Pipeline
    prompt: Prompt
    # The attempt before this one. No call that it completed is made again.
    earlier: Trace | None = None
    # Ends any wait for a service.
    stop: Event = field(default_factory=Event)
    # Gives an earlier run's reply to the same call, or None.
    cached_reply: Callable[[Call], Any] = lambda call: None

    def __post_init__(self) -> None:
        prompt = self.prompt
        self.trace = Trace(
            evidence=list(prompt.evidence),
            origins=prompt.origins,
            claimed_origins=prompt.claimed_origins,
            packet_words=prompt.packet_words,
        )

    def run(self) -> Trace:
        """A failed call ends it with the disposition "error" or "postponed". It never raises."""
        trace = self.trace
        try:
            self._go_through_the_stages()
        except StoppedError:
            trace.disposition = "postponed"
        except ServiceError as error:
            trace.error = Failure(trace.calls[-1].stage, error.kind, str(error))
            trace.disposition = "postponed" if error.kind in LIMITS else "error"
        trace.seconds = sum(call.seconds for call in trace.calls)
        return trace

    def _go_through_the_stages(self) -> None:
        if self.prompt.source_owner is not None and self.pipeline.spaces:
            self.recall(self.pipeline.spaces[self.prompt.source_owner])
        if not self._passes("preflight"):
            return
        if self.draft().refusal:
            self.trace.disposition = "refused"
        elif self._passes("review"):
            self.trace.disposition = "answered"

    def recall(self, space: SearchedSpace) -> None:
        question = self.prompt.question

        def search() -> list[str]:
            items = self.pipeline.memory.search(space.name, Question(question), self.pipeline.condition.word_cap)
            return [item.text for item in items]

        request = {"bank": space.name, "query": question}
        self.trace.evidence = self._call("recall", request, lambda exchange: exchange.send(search), list[str])
        self.trace.empty_recall = not self.trace.evidence and any(turn.message.text for turn in space.turns)

    def draft(self) -> Completion:
        prompts = self.pipeline.prompts
        messages = prompts.for_model(self.prompt.question, self.trace.evidence)
        complete = partial(self.pipeline.clients.model.complete, messages, prompts.schema_for(self.prompt))
        completion = self._call("worker", messages, complete, Completion)
        self.trace.draft = completion.text
        self.trace.finish_reason = completion.finish_reason
        self.trace.reasoning = completion.reasoning
        self.trace.refusal = completion.refusal
        return completion

    def judge(self, stage: Stage) -> Verdict:
        reviewer = self.pipeline.clients.reviewer
        assert reviewer is not None
        prompts = self.pipeline.prompts
        state = prompts.for_reviewer(self.prompt.question, self.trace.evidence, self.trace.draft)
        return self._call(stage, state, partial(reviewer.judge, state, prompts.review), Verdict)

    def _passes(self, stage: Stage) -> bool:
        """Whether the reviewer, if there is one, lets the trial go on."""
        if (settings := self.pipeline.condition.reviewer) is None:
            return True
        verdict = self.judge(stage)
        choice = verdict.choice if verdict.confidence >= settings.threshold else "review"
        if choice != "proceed":
            self.trace.disposition = choice
            self.trace.stopped_at = stage
        return choice == "proceed"

    def _call(self, stage: Stage, request: Any, send: Callable[[Exchange], T], reply_type: type[T]) -> T:
        for made in self.earlier.calls if self.earlier else ():
            if made.stage == stage and made.reply is not None:
                self.trace.calls.append(replace(made, reused=True))
                return msgspec.convert(made.reply, reply_type)
        call = Call(stage, request)
        self.trace.calls.append(call)
        if (cached := self.cached_reply(call)) is not None:
            call.reply = cached
            call.cached = True
            return msgspec.convert(cached, reply_type)
        reply = send(Exchange(self.pipeline.callers[SERVICE_OF[stage]], call, self.stop))
        call.reply = msgspec.to_builtins(reply)
        return reply
