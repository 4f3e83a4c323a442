"""Makes the clients and pipelines through which a run's conditions call their services."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

import msgspec

from trials.core.formats import jsontext
from trials.core.memory.interface import Memory, Turn
from trials.core.runs.calling import Caller, Clients, Learned, Reviewer, Throttle
from trials.core.runs.frozen import Frozen, Prompt
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.pipeline import (
    NotReadyError,
    Pipeline,
    SearchedSpace,
    delete_spaces,
    ingest,
    require_tool_calls,
    warm_up,
)
from trials.core.runs.protocol import Condition
from trials.core.runs.settings import HOSTED_JEV, MODEL, Chat, ReviewerSettings, Service
from trials.core.runs.spending import SEARCHED, Account
from trials.core.runs.trace import Call
from trials.core.tasks.registry import task_of
from trials.core.tasks.task import no_transcripts
from trials.models import Run
from trials.services.runs import pausing

_in_use = WeakValueDictionary[UUID, "Connection"]()
_connecting = Lock()


def _clients_for(conditions: Iterable[Condition]) -> dict[str, Clients]:
    """Return each condition's clients. Conditions with the same settings for a service share its client."""
    from trials.adapters.calls import proxy_for, without_password

    made: dict[bytes, Any] = {}
    by_condition = {}
    for condition in conditions:
        own: dict[str, Any] = {}
        proxies = {}
        for key, settings in condition.services().items():
            address = settings.base_url or (HOSTED_JEV if key == "reviewer" else None)
            if proxy := proxy_for(address) if address else None:
                proxies[key] = without_password(proxy)
            if (stated := jsontext.encode(settings)) not in made:
                made[stated] = _client(settings, proxy)
            own[key] = made[stated]
        by_condition[condition.name] = Clients(own[MODEL], own.get("memory"), own.get("reviewer"), proxies)
    return by_condition


def _client(settings: Service, proxy: str | None) -> object:
    from trials.adapters.chat import ChatModel

    if isinstance(settings, MemorySettings):
        return _memory(settings, proxy)
    if isinstance(settings, ReviewerSettings):
        return _reviewer(settings, proxy)
    assert isinstance(settings, Chat)
    return ChatModel(settings, proxy)


def _memory(settings: MemorySettings, proxy: str | None) -> Memory:
    """Return the client of a memory that each trial searches."""
    if settings.kind == "hindsight":
        from trials.adapters.memories.hindsight import HindsightMemory

        return HindsightMemory(settings, proxy)
    from trials.core.memory.methods.passages import PassageMemory

    return PassageMemory()


def _reviewer(settings: ReviewerSettings, proxy: str | None) -> Reviewer:
    if settings.kind == "jev":
        from trials.adapters.reviewers.jev import JevReviewer

        return JevReviewer(settings, proxy)
    from trials.adapters.reviewers.llm import LlmReviewer

    return LlmReviewer(settings, proxy)


class Connection:
    """A run's pipelines. The run's jobs in one process share them, and so share one index and one rate limit."""

    def __init__(self, run_id: UUID, frozen: Frozen) -> None:
        task = task_of(frozen)
        task.load_scorer()
        sources = searched_sources(frozen)
        self.pipelines = _pipelines_for(frozen, f"revbench-{run_id.hex[:12]}", sources)
        self._filling = Lock()
        self._account = Account(SEARCHED)
        for pipeline in self.pipelines.values():
            if isinstance(pipeline.clients.memory, OutsideMemory):
                pipeline.clients.memory.account = self._account

    def fill_local_memories(self) -> None:
        """Fill each memory that has no server. Every process must do so, before any trial is timed."""
        with self._filling:
            for pipeline in self.pipelines.values():
                if (memory := pipeline.condition.searched) and memory.base_url is None:
                    ingest(pipeline)

    def save(self, run: Run) -> None:
        """Store the cost of calls made outside trials, and exchange `Learned` server facts with other processes.

        The caller holds the run's lock.
        """
        if probes := _take_probes(self.pipelines.values()):
            pausing.count_calls(run, probes)
        if tokens := self._account.take():
            pausing.count_tokens(run, tokens)
        learned: dict[str, Learned] = {}
        for clients in (pipeline.clients for pipeline in self.pipelines.values()):
            learned[MODEL] = clients.model.learned
            if clients.reviewer:
                learned["reviewer"] = clients.reviewer.learned
        stored = msgspec.convert(run.learned or {}, dict[str, Learned], str_keys=True)
        for service in stored.keys() & learned.keys():
            learned[service].update(stored[service])
        if learned != stored:
            run.learned = msgspec.to_builtins(learned, str_keys=True)
            run.save(update_fields=["learned"])


def searched_sources(frozen: Frozen) -> dict[str, Sequence[Turn]]:
    """Return, by owner, the turns to add to a memory that each trial searches. Empty if the run has no such memory."""
    if not any(condition.searched for condition in frozen.protocol.conditions()):
        return {}
    return {name: source.searched for name, source in task_of(frozen).sources(frozen.dataset, no_transcripts).items()}


def _take_probes(pipelines: Iterable[Pipeline]) -> list[Call]:
    taken = []
    for pipeline in pipelines:
        with suppress(IndexError):  # Another thread may be taking them too.
            while True:
                taken.append(pipeline.probes.pop())
    return taken


def connection_of(run_id: UUID, frozen: Frozen) -> Connection:
    """Return this process's connection for the run, making one if none is in use."""
    with _connecting:
        connection = _in_use[run_id] = _in_use.get(run_id) or Connection(run_id, frozen)
    return connection


def _pipelines_for(frozen: Frozen, prefix: str, sources: Mapping[str, Sequence[Turn]]) -> dict[str, Pipeline]:
    """Return each condition's pipeline. One that searches a memory gets its own space for each owner's source."""
    conditions = frozen.protocol.conditions()
    clients = _clients_for(conditions)
    throttles: dict[tuple[str | None, str | None], Throttle] = {}
    pipelines = {}
    for condition in conditions:
        name = condition.name
        callers = {}
        for key, service in condition.services().items():
            # A model that also reviews has one rate limit for both.
            limited = service.base_url, getattr(service, "model_name", None)
            throttle = throttles.setdefault(limited, Throttle(frozen.protocol.concurrency))
            callers[key] = Caller(service.retries, throttle, clients[name].proxies.get(key))
        numbered = enumerate(sources.items() if condition.searched else ())
        spaces = {owner: SearchedSpace(f"{prefix}-{name}-{number}", turns) for number, (owner, turns) in numbered}
        pipelines[name] = Pipeline(condition, frozen.prompts, clients[name], callers, spaces)
    return pipelines


class Checked(NamedTuple):
    # The error message, or None if the service works.
    problem: str | None
    # The call made to a model or a reviewer, with its reply.
    calls: Sequence[Call] = ()


def check_services(frozen: Frozen, longest: Prompt) -> Iterator[tuple[str, Checked]]:
    """Call each service once, and yield its key with the outcome. Nothing is stored."""
    pipelines = _pipelines_for(frozen, f"revbench-check-{uuid4().hex[:12]}", {"nobody": []}).values()
    for service in frozen.protocol.services():
        to_fill = [pipeline for pipeline in pipelines if pipeline.spaces and service == "memory"][:1]
        try:
            for pipeline in to_fill:
                ingest(pipeline)
            warm_up(pipelines, service, "the check", None if to_fill else longest)
            if service == MODEL:
                require_tool_calls(pipelines, "the check")
            yield service, Checked(None, _take_probes(pipelines))
        except NotReadyError as error:
            yield service, Checked(str(error))
        finally:
            delete_spaces(to_fill)
