"""A Hindsight server, through its makers' client."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import aiohttp
from hindsight_client import Hindsight
from hindsight_client_api.exceptions import NotFoundException
from hindsight_client_api.models.create_bank_request import CreateBankRequest
from hindsight_client_api.rest import RESTClientObject

from trials.adapters.calls import secret_of, token_counts, without_secret
from trials.adapters.failures import as_service_error
from trials.adapters.network import trusted_certificates
from trials.core.errors import ServiceError
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.threads import DAY_ZERO, day_number
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.settings import MemorySettings

# The server's language model reads each document, and a whole request must end within the time-out.
_BATCH = 10
# The server cuts at a number of tokens and the bench at a number of words, so more is asked for than can fit.
_TOKENS_A_WORD = 4
# As a limit on their tokens.
_ALL_SOURCE_FACTS = -1
_POLL_SECONDS = 0.5
_MOST_DAYS = 700_000


class _OwnSession(RESTClientObject):
    """The makers' own session takes its proxy, and even a password, from the environment."""

    def __init__(self, configuration: Any, session: aiohttp.ClientSession) -> None:
        super().__init__(configuration)
        self._session = session

    @property
    def pool_manager(self) -> aiohttp.ClientSession:
        return self._session

    @property
    def retry_client(self) -> None:
        return None


class HindsightMemory(OutsideMemory):
    """A space is a bank, and each turn is a document in it, so that a result leads back to its turn."""

    def __init__(self, settings: MemorySettings, proxy: str | None = None, *, traces_observations: bool = False):
        """An observation is drawn from several facts. Unless it is traced back through them, it has no source."""
        super().__init__()
        self._settings = settings
        self._secret = secret_of(settings)
        self._proxy = proxy
        self._traces_observations = traces_observations

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        if space not in self._sent:
            # With nothing to hold it is still made: a search of a missing bank is an error, and must stay one.
            self._call(lambda client: client.banks.create_or_update_bank(space, CreateBankRequest()))
            self._sent[space] = 0
        documents = list(_documents(turns))
        for batch in self._unsent(space, documents, self._settings.batch or _BATCH):
            self._retain(space, list(batch))
        if documents:
            self._wait_until_settled(space)

    def _retain(self, space: str, documents: list[dict[str, Any]]) -> None:
        self._count(space, calls=1)
        reply = self._call(lambda client: client.aretain_batch(space, documents, retain_async=False))
        if not reply.success:
            raise ServiceError("bad_reply", "The server says that it did not store what it was given.")
        if reply.usage:
            self._count(space, **token_counts(reply.usage.input_tokens, reply.usage.output_tokens))

    def _wait_until_settled(self, space: str) -> None:
        """A server with a language model goes on merging facts after it has said that they are stored."""
        pending = None
        while True:
            stats = self._call(lambda client: client.banks.get_agent_stats(space, refresh=True))
            if not stats.total_nodes:
                raise ServiceError("bad_reply", "The server stored nothing of its source. Check its language model.")
            if not stats.pending_consolidation or not self._consolidates:
                return
            if stats.pending_consolidation != pending:
                pending = stats.pending_consolidation
                deadline = time.monotonic() + self._settings.timeout
            if time.monotonic() > deadline:
                raise ServiceError("timeout", f"The server has stopped consolidating, with {pending} facts to go.")
            time.sleep(_POLL_SECONDS)

    @cached_property
    def _consolidates(self) -> bool:
        """A server with no language model counts facts as pending for ever. If it does not say, it is waited for."""
        with suppress(ServiceError):
            return bool(self._call(lambda client: client.aget_version()).features.observations)
        return True

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        options: dict[str, Any] = {"budget": self._settings.budget or "low", "max_tokens": word_cap * _TOKENS_A_WORD}
        if (asked_on := question.date or question.cutoff) is not None:
            options["query_timestamp"] = _date_of(day_number(asked_on), question.time).isoformat()
        if self._traces_observations:
            options |= {"include_source_facts": True, "max_source_facts_tokens": _ALL_SOURCE_FACTS}
        self._count(space, calls=1)
        reply = self._call(lambda client: client.arecall(space, question.text, **options))
        facts = reply.source_facts or {}
        return [Item(without_secret(found.text, self._secret), _documents_of(found, facts)) for found in reply.results]

    def delete(self, space: str) -> None:
        async def unless_gone(client: Hindsight) -> None:
            with suppress(NotFoundException):
                await client.banks.delete_bank(space)

        self._forget(space)
        self._call(unless_gone)

    def _call(self, request: Callable[[Hindsight], Awaitable[Any]]) -> Any:
        """A client belongs to one event loop, so each call has both to itself, in a thread that has no other loop."""
        settings = self._settings

        async def call() -> Any:
            client = Hindsight(settings.base_url or "", api_key=self._secret, timeout=settings.timeout, max_attempts=1)
            routes = client.banks.api_client
            connector = aiohttp.TCPConnector(ssl=trusted_certificates())
            async with aiohttp.ClientSession(connector=connector, proxy=self._proxy) as session:
                routes.rest_client = _OwnSession(routes.configuration, session)
                return await asyncio.wait_for(request(client), settings.timeout)

        with as_service_error(self._secret), ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, call()).result()


def _documents_of(found: Any, facts: Mapping[str, Any]) -> list[str]:
    behind = [facts[fact_id] for fact_id in found.source_fact_ids or () if fact_id in facts]
    return [fact.document_id for fact in (found, *behind) if fact.document_id]


def _documents(turns: Sequence[Turn]) -> Iterator[dict[str, Any]]:
    """With a document id, a second attempt replaces the first. A turn with no time takes that of the one before."""
    latest = next((turn.message.effective_at for turn in turns if turn.message.effective_at is not None), None)
    for turn in turns:
        if turn.message.effective_at is not None:
            latest = turn.message.effective_at
        elif turn.date is not None:
            latest = day_number(turn.date)
        if text := turn.line.strip():
            timestamp = None if latest is None else _date_of(latest, turn.time)
            yield {"content": text, "document_id": turn.key, "timestamp": timestamp}


def _date_of(time_in_history: int, time_of_day: str | None) -> datetime:
    """The server wants dates, so a history's times count as days."""
    day = DAY_ZERO + timedelta(days=max(-_MOST_DAYS, min(_MOST_DAYS, time_in_history)))
    return datetime.fromisoformat(f"{day}T{time_of_day or '00:00'}+00:00")
