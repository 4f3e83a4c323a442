"""What happens around the trials: ingestion, warm-up, probes and tidying up."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager
from functools import partial
from threading import Event

import msgspec

from trials.core.errors import ServiceError
from trials.core.formats.text import is_still_thinking
from trials.core.runs.calling import LIMITS
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.pipeline import Attempt, Pipeline
from trials.core.runs.prompts import Prompt
from trials.core.runs.settings import MODEL, SERVICE_NAMES
from trials.core.runs.spending import Tokens, added
from trials.core.runs.threads import DaemonPool
from trials.core.runs.trace import Call, is_cut_off


class NotReadyError(Exception):
    """A service failed outside a trial. The message names it."""


@contextmanager
def _naming(service: str, doing: str) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise NotReadyError(f"The {SERVICE_NAMES[service]} failed {doing} ({error.kind}): {error}") from None


class Ingestion(msgspec.Struct, frozen=True):
    condition: str = msgspec.field(name="mode")
    spaces: int = msgspec.field(name="banks")
    seconds: float
    retries: int
    # By part, the tokens that a memory on a server reported. Release 0.2 stored none.
    usage: Tokens | None = None


def ingest(pipeline: Pipeline) -> Ingestion:
    memory = pipeline.condition.searched
    assert memory is not None
    caller = pipeline.callers["memory"]
    calls = [Call("recall", None) for _ in pipeline.spaces]
    with _naming("memory", "during ingestion"), closing(DaemonPool(memory.concurrency)) as pool:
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
    """Ask a service a question, through the first pipeline that has it. By default it is one that is in no sample.

    Returns false if a chat model used up its token limit before it wrote any of its answer.
    """
    pipeline = next(pipeline for pipeline in pipelines if service in pipeline.condition.services())
    attempt = Attempt(pipeline, prompt or Prompt(pipeline.prompts.warm_up))
    with _naming(service, doing):
        if service == "memory":
            attempt.recall(next(iter(pipeline.spaces.values())))
            return True
        reply = attempt.draft() if service == MODEL else attempt.judge("preflight")
    pipeline.probes += attempt.trace.calls
    text = reply.text or ""
    return not is_cut_off(reply.finish_reason) or (bool(text.strip()) and not is_still_thinking(text))


def warm_up(pipelines: Iterable[Pipeline], service: str, doing: str, prompt: Prompt | None = None) -> None:
    if not probe(pipelines, service, doing, prompt):
        raise NotReadyError(
            f"The {SERVICE_NAMES[service]} failed {doing}: it was cut off at its token limit before any answer, "
            "as happens when a model reasons first. Raise max_tokens or max_completion_tokens, and start a new run."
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
    except NotReadyError:
        delete_spaces(pipelines)
        raise
    return ingestions


def delete_spaces(pipelines: Iterable[Pipeline]) -> list[str]:
    """Returns those that could not be deleted."""
    spaces = [(pipeline, space.name) for pipeline in pipelines for space in pipeline.spaces.values()]
    for index, (pipeline, name) in enumerate(spaces):
        try:
            pipeline.callers["memory"].make(Call("recall", None), partial(pipeline.memory.delete, name), Event())
        except ServiceError:  # Waiting out a time-out for each of the others would hold up the result.
            return [name for _, name in spaces[index:]]
    return []


def tidy_up(pipelines: Collection[Pipeline]) -> list[str]:
    """At the end of a run. Returns the spaces that stay on a server, by request or by a failure."""
    kept = [p for p in pipelines if (memory := p.condition.searched) and memory.keep_banks and memory.base_url]
    names = [space.name for pipeline in kept for space in pipeline.spaces.values()]
    return names + delete_spaces(pipeline for pipeline in pipelines if pipeline not in kept)
