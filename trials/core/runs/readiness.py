"""What happens around the trials: ingestion, warm-up, probes and tidying up."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import msgspec

from trials.core.errors import ServiceError
from trials.core.runs.pipeline import Pipeline
from trials.core.runs.settings import MODEL, SERVICE_NAMES
from trials.core.runs.trace import Failure, Trace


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


def ingest(pipeline: Pipeline) -> Ingestion:
    started = time.perf_counter()
    failures: list[Failure] = []
    with _naming("memory", "during ingestion"):
        for space in pipeline.spaces.values():
            pipeline.with_retries("recall", partial(pipeline.memory.add, *space), failures)
    return Ingestion(pipeline.condition.name, len(pipeline.spaces), time.perf_counter() - started, len(failures))


def probe(pipelines: Iterable[Pipeline], service: str, doing: str) -> None:
    """Ask a service a question that is in no sample, through the first pipeline that has it."""
    pipeline = next(pipeline for pipeline in pipelines if service in pipeline.condition.services())
    question = pipeline.prompts.warm_up
    with _naming(service, doing):
        if service == MODEL:
            pipeline.draft(Trace(), question)
        elif service == "reviewer":
            pipeline.passes(Trace(), "preflight", question)
        else:
            pipeline.recall(Trace(), next(iter(pipeline.spaces.values())), question)


def make_ready(pipelines: Collection[Pipeline]) -> list[Ingestion]:
    """Fill every space and warm up. After a failure, no space is left behind."""
    with_memory = [pipeline for pipeline in pipelines if pipeline.spaces]
    try:
        ingestions = list(map(ingest, with_memory))
        for pipeline in with_memory:
            probe([pipeline], "memory", "at warm-up")
        probe(pipelines, MODEL, "at warm-up")
    except NotReadyError:
        delete_spaces(pipelines)
        raise
    return ingestions


def delete_spaces(pipelines: Iterable[Pipeline]) -> list[str]:
    """Returns those that could not be deleted."""
    spaces = [(pipeline.memory, space.name) for pipeline in pipelines for space in pipeline.spaces.values()]
    for index, (memory, name) in enumerate(spaces):
        try:
            memory.delete(name)
        except ServiceError:  # Waiting out a time-out for each of the others would hold up the result.
            return [name for _, name in spaces[index:]]
    return []


def tidy_up(pipelines: Collection[Pipeline]) -> list[str]:
    """At the end of a run. Returns the spaces that stay on a server, by request or by a failure."""
    kept = [p for p in pipelines if (memory := p.condition.searched) and memory.keep_banks and memory.base_url]
    names = [space.name for pipeline in kept for space in pipeline.spaces.values()]
    return names + delete_spaces(pipeline for pipeline in pipelines if pipeline not in kept)
