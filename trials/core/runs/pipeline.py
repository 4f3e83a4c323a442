"""Runs one trial (searches, screening, draft and review), and the ingestion, warm-up and clean-up around trials."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from threading import Event
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from trials.core.errors import ServiceError
from trials.core.formats import jsontext
from trials.core.formats.text import is_still_thinking
from trials.core.memory.arm import ArmError
from trials.core.memory.interface import Memory, Question, Turn
from trials.core.runs.agent import TOOL_CHECK, Searcher
from trials.core.runs.calling import (
    LIMITS,
    Caller,
    ChatMessages,
    Clients,
    Completion,
    DaemonPool,
    Exchange,
    StoppedError,
    Tools,
    Verdict,
)
from trials.core.runs.frozen import Prompt, Prompts
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.protocol import Condition
from trials.core.runs.settings import MODEL, SERVICE_NAMES
from trials.core.runs.spending import Tokens, added
from trials.core.runs.trace import DRAFT, SCREENING, SERVICE_OF, Call, Failure, Stage, Trace, is_cut_off

T = TypeVar("T")

# Settings that change neither where a request goes nor what it holds.
_NOT_SENT = ("endpoint", "api_key_env", "timeout", "retries", "price", "name", "threshold")
# A model that can search no more has this many turns in which to answer.
LAST_TURNS = 2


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
    # Calls made outside any trial, whose cost has not been counted yet.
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
    # The previous attempt. Its completed calls are reused.
    earlier: Trace | None = None
    # When set, any wait for a service ends.
    stop: Event = field(default_factory=Event)
    # Returns an earlier run's reply to the same call, or None.
    cached_reply: Callable[[Call], Any] = lambda call: None
    # Set if the model searches for itself.
    searcher: Searcher | None = None

    def __post_init__(self) -> None:
        self.trace = Trace()
        self._show(self.prompt)

    def _show(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.trace.evidence = list(prompt.evidence)
        self.trace.origins = prompt.origins
        self.trace.claimed_origins = prompt.claimed_origins
        self.trace.packet_words = prompt.packet_words

    def run(self) -> Trace:
        """Run the trial and return its trace. A failed call does not raise: it ends as "error" or "postponed"."""
        trace = self.trace
        try:
            self._run_stages()
        except StoppedError:
            trace.disposition = "postponed"
        except ArmError as error:  # Its space may be gone with it, so no trial can go on.
            trace.error = Failure("recall", error.kind, str(error))
            trace.disposition = "postponed"
        except ServiceError as error:
            trace.error = Failure(trace.calls[-1].stage, error.kind, str(error))
            trace.disposition = "postponed" if error.kind in LIMITS else "error"
        trace.seconds = sum(call.seconds for call in trace.calls)
        return trace

    def _run_stages(self) -> None:
        if self.prompt.source_owner is not None and self.pipeline.spaces:
            self.recall(self.pipeline.spaces[self.prompt.source_owner])
        if not (self.searcher or self._passes(SCREENING)):  # Before any search, there is nothing to screen.
            return
        if self._keep(self._search_and_draft(self.searcher) if self.searcher else self.draft()).refusal:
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
        return self._call(DRAFT, messages, complete, Completion)

    def _search_and_draft(self, searcher: Searcher) -> Completion:
        """Answer the model's tool calls until it drafts an answer."""
        told = self.pipeline.prompts.searching
        assert told
        messages = self.pipeline.prompts.for_model(
            self.prompt.question, (), how_to_search=told.how_to_search, **searcher.left
        )
        self.trace.searches = 0
        last_turns = 0
        while True:
            must_answer = searcher.is_spent or last_turns > 0
            if must_answer:
                self._show(searcher.prompt_of(searcher.packet()))  # The schema lists the ids that were shown.
            completion = self.turn(messages, Tools([told.tool], "none" if must_answer else "auto"))
            last_turns += must_answer
            if completion.message and last_turns < LAST_TURNS:
                messages += [completion.message, *(self._result(searcher, one) for one in completion.tool_calls)]
            elif self.pipeline.condition.model.json_schema and not (must_answer or completion.refusal):
                last_turns = 1  # On most servers a schema rules out tool calls, so only a last turn can have one.
            else:
                self._show(searcher.prompt_of(searcher.packet()))
                return completion

    def turn(self, messages: ChatMessages, tools: Tools) -> Completion:
        """Ask a model that has tools. A later turn repeats what the trace holds, so only its hash and size are kept."""
        request: dict[str, Any] = {"messages": list(messages), "tools": tools.offered, "tool_choice": tools.choice}
        if self.trace.searches:
            sent = jsontext.encode(request)
            request = {"sha256": sha256(sent).hexdigest(), "bytes": len(sent)}
        schema = self.pipeline.prompts.schema_for(self.prompt) if tools.choice == "none" else {}
        complete = partial(self.pipeline.clients.model.complete, messages, schema, tools=tools)
        return self._call(DRAFT, request, complete, Completion)

    def _result(self, searcher: Searcher, tool_call: Mapping[str, Any]) -> dict[str, Any]:
        if self.stop.is_set():
            raise StoppedError
        told = self.pipeline.prompts.searching
        assert told
        result: dict[str, Any] = {}
        if not searcher.is_spent:
            self.trace.calls.append(call := Call("recall", None))
            call.reply = result = searcher.answer(tool_call, call)
            self.trace.searches = searcher.count
        if searcher.is_spent:
            result["next"] = told.answer_now
        return {"role": "tool", "tool_call_id": tool_call.get("id") or "", "content": jsontext.on_one_line(result)}

    def _keep(self, completion: Completion) -> Completion:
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
        """Ask the reviewer, if there is one, and return whether the trial may continue."""
        if (settings := self.pipeline.condition.reviewer) is None:
            return True
        verdict = self.judge(stage)
        choice = verdict.choice if verdict.confidence >= settings.threshold else "review"
        if choice != "proceed":
            self.trace.disposition = choice
            self.trace.stopped_at = stage
        return choice == "proceed"

    def _call(self, stage: Stage, request: Any, send: Callable[[Exchange], T], reply_type: type[T]) -> T:
        """Make and trace a call, unless the previous attempt or the cache has its reply."""
        for made in self.earlier.calls if self.earlier else ():
            # After a search that gave something else this time, the conversation is another one.
            if made.stage == stage and made.reply is not None and (not self.searcher or made.request == request):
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


# Around the trials: ingestion, warm-up, probes and clean-up.


class NotReadyError(Exception):
    """A service failed outside a trial. The message names it."""


@contextmanager
def _as_not_ready(service: str, doing: str) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise NotReadyError(f"The {SERVICE_NAMES[service]} failed {doing} ({error.kind}): {error}") from None


class Ingestion(msgspec.Struct, frozen=True):
    condition: str = msgspec.field(name="mode")
    spaces: int = msgspec.field(name="banks")
    seconds: float
    retries: int
    # The tokens that a memory on a server reported, by part. Release 0.2 stored none.
    usage: Tokens | None = None


def ingest(pipeline: Pipeline) -> Ingestion:
    """Add each owner's source to the memory that the condition searches."""
    memory = pipeline.condition.searched
    assert memory is not None
    caller = pipeline.callers["memory"]
    calls = [Call("recall", None) for _ in pipeline.spaces]
    with _as_not_ready("memory", "during ingestion"), closing(DaemonPool(memory.concurrency)) as pool:
        adds = [partial(pipeline.memory.add, *space) for space in pipeline.spaces.values()]
        for start in range(0, len(adds), memory.concurrency):
            together = slice(start, start + memory.concurrency)
            paired = zip(calls[together], adds[together], strict=True)
            for outcome in wait([pool.submit(partial(caller.make, call, add, Event())) for call, add in paired]).done:
                outcome.result()
    retries = sum(failure.kind not in LIMITS for call in calls for failure in call.failures)
    seconds = sum(call.seconds for call in calls)
    return Ingestion(pipeline.condition.name, len(calls), seconds, retries, _usage_of(pipeline))


def _usage_of(pipeline: Pipeline) -> Tokens:
    memory = pipeline.memory
    if not isinstance(memory, OutsideMemory):
        return {}
    return added(*(memory.take_used(space.name).tokens for space in pipeline.spaces.values())) or memory.unreported()


def probe(pipelines: Iterable[Pipeline], service: str, doing: str, prompt: Prompt | None = None) -> bool:
    """Send a service a prompt, by default the warm-up question, through the first pipeline that uses the service.

    Returns false if a chat model hit its token limit before writing any answer. `doing` goes in an error's message.
    """
    pipeline = next(pipeline for pipeline in pipelines if service in pipeline.condition.services())
    attempt = Attempt(pipeline, prompt or Prompt(pipeline.prompts.warm_up))
    with _as_not_ready(service, doing):
        if service == "memory":
            attempt.recall(next(iter(pipeline.spaces.values())))
            return True
        reply = attempt.draft() if service == MODEL else attempt.judge(SCREENING)
    pipeline.probes += attempt.trace.calls
    text = reply.text or ""
    return not is_cut_off(reply.finish_reason) or (bool(text.strip()) and not is_still_thinking(text))


def warm_up(pipelines: Iterable[Pipeline], service: str, doing: str, prompt: Prompt | None = None) -> None:
    if not probe(pipelines, service, doing, prompt):
        raise NotReadyError(
            f"The {SERVICE_NAMES[service]} failed {doing}: it was cut off at its token limit before any answer, "
            "as happens when a model reasons first. Raise max_tokens or max_completion_tokens, and start a new run."
        )


def require_tool_calls(pipelines: Iterable[Pipeline], doing: str) -> None:
    """If the model is to search for itself, have it call the tool. Some servers silently drop a request's tools."""
    pipeline = next(iter(pipelines))
    if not (told := pipeline.prompts.searching):
        return
    attempt = Attempt(pipeline, Prompt(pipeline.prompts.warm_up))
    messages = pipeline.prompts.for_model(attempt.prompt.question, (), how_to_search=TOOL_CHECK)
    try:
        with _as_not_ready(MODEL, f"{doing}, when it was offered a tool"):
            if (
                attempt.turn(messages, Tools([told.tool])).message
                or attempt.turn(messages, Tools([told.tool], "required")).message
            ):
                return
    finally:
        pipeline.probes += attempt.trace.calls
    raise NotReadyError(
        f"The model failed {doing}: it made no tool call, even when one was required. "
        'search = "agent" needs a model and a server that take tools. llama.cpp takes them with --jinja.'
    )


def make_ready(pipelines: Collection[Pipeline], *, warm_the_model: bool = True) -> list[Ingestion]:
    """Fill every space and warm up. After a failure, no space is left behind."""
    with_memory = [pipeline for pipeline in pipelines if pipeline.spaces]
    try:
        ingestions = list(map(ingest, with_memory))
        for pipeline in with_memory:
            warm_up([pipeline], "memory", "at warm-up")
        if warm_the_model:
            warm_up(pipelines, MODEL, "at warm-up")
            require_tool_calls(pipelines, "at warm-up")
    except NotReadyError:
        delete_spaces(pipelines)
        raise
    return ingestions


def delete_spaces(pipelines: Iterable[Pipeline]) -> list[str]:
    """Delete the pipelines' spaces, and return the names of those that remain."""
    spaces = [(pipeline, space.name) for pipeline in pipelines for space in pipeline.spaces.values()]
    for index, (pipeline, name) in enumerate(spaces):
        try:
            pipeline.callers["memory"].make(Call("recall", None), partial(pipeline.memory.delete, name), Event())
        except ServiceError:  # Give up on the rest: a timeout for each would delay the result.
            return [name for _, name in spaces[index:]]
    return []


def tidy_up(pipelines: Collection[Pipeline]) -> list[str]:
    """Delete a finished run's spaces, and return those left on a server, whether by request or by failure."""
    kept = [p for p in pipelines if (memory := p.condition.searched) and memory.keep_banks and memory.base_url]
    names = [space.name for pipeline in kept for space in pipeline.spaces.values()]
    return names + delete_spaces(pipeline for pipeline in pipelines if pipeline not in kept)


def reply_key(call: Call, condition: Condition, prompts: Prompts, repeat: int) -> str | None:
    """Return a reply's cache key: a hash of the address, model, request and repeat. A memory's search has none."""
    service = SERVICE_OF[call.stage]
    if service == "memory":
        return None
    settings = msgspec.to_builtins(condition.services()[service])
    sent = {key: value for key, value in settings.items() if key not in _NOT_SENT}
    also_sent = (settings["json_schema"] and prompts.answer_schema) if service == MODEL else prompts.review
    return jsontext.digest([sent, also_sent, call.request, repeat])
