"""Carries out one trial: recall, the reviewer's preflight, the worker's draft, and the review."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from trials.adapters import connect
from trials.core.errors import ServiceError
from trials.core.memory.interface import Question, Turn
from trials.core.runs.prompts import Prompts
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.trace import SERVICE_OF, Call, Failure, Stage, Trace

T = TypeVar("T")

_WORTH_RETRYING = ("timeout", "connection", "rate_limited", "server_error")
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 8


class Rig:
    """A run's services. It is given questions and evidence, and never a case, so it cannot leak an answer."""

    def __init__(self, protocol: RunProtocol, prompts: Prompts, already_added: Mapping[str, Sequence[Turn]]) -> None:
        self.protocol, self.prompts = protocol, prompts
        self.worker = connect.worker(protocol.worker)
        self.memory = connect.memory(protocol.memory, already_added) if protocol.memory_modes else None
        self.reviewer = connect.reviewer(protocol.reviewer) if protocol.reviewer else None

    def run(self, question: str, *, reviewed: bool, bank: str | None = None, evidence: Sequence[str] = ()) -> Trace:
        """A failed call ends the trial with the disposition "error". It never raises."""
        trace, started = Trace(evidence=list(evidence)), time.perf_counter()
        try:
            if bank is not None:
                self.recall(trace, bank, question)
            if not reviewed or self.passes(trace, "preflight", question):
                self.draft(trace, question)
                if not reviewed or self.passes(trace, "review", question):
                    trace.disposition = "answered"
        except ServiceError:
            trace.error = trace.calls[-1].failures[-1]
        trace.seconds = time.perf_counter() - started
        return trace

    def recall(self, trace: Trace, bank: str, question: str) -> None:
        memory = self.memory
        assert memory is not None
        cap = 300 if self.protocol.memory.kind == "hindsight" else 900
        request = {"bank": bank, "query": question}
        trace.evidence = self._call(
            trace, "recall", request, lambda: [item.text for item in memory.search(bank, Question(question), cap)]
        )

    def draft(self, trace: Trace, question: str) -> None:
        messages = self.prompts.for_worker(question, trace.evidence)
        reply = self._call(trace, "worker", messages, lambda: self.worker.draft(messages, self.prompts.answer_schema))
        trace.draft, trace.finish_reason = reply.text, reply.finish_reason

    def passes(self, trace: Trace, gate: Stage, question: str) -> bool:
        reviewer, settings = self.reviewer, self.protocol.reviewer
        assert reviewer is not None
        assert settings is not None
        state = self.prompts.for_reviewer(question, trace.evidence, trace.draft)
        verdict = self._call(trace, gate, state, lambda: reviewer.judge(state, self.prompts.review))
        choice = verdict.choice if verdict.confidence >= settings.threshold else "review"
        if choice != "proceed":
            trace.disposition, trace.stopped_at = choice, gate
        return choice == "proceed"

    def _call(self, trace: Trace, stage: Stage, request: Any, send: Callable[[], T]) -> T:
        call, started = Call(stage, request), time.perf_counter()
        trace.calls.append(call)
        try:
            reply = self.with_retries(
                SERVICE_OF[stage], send, lambda e: call.failures.append(Failure(stage, e.kind, str(e)))
            )
        finally:
            call.seconds = time.perf_counter() - started
        call.reply = msgspec.to_builtins(reply)
        return reply

    def with_retries(self, service: str, send: Callable[[], T], note: Callable[[ServiceError], None]) -> T:
        retries, attempt = self.protocol.services()[service].retries, 0
        while True:
            try:
                return send()
            except ServiceError as error:
                note(error)
                if attempt == retries or error.kind not in _WORTH_RETRYING:
                    raise
            time.sleep(min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT))
            attempt += 1
