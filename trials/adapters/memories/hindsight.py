"""The memory of a Hindsight server, called through its official client."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import aiohttp
from hindsight_client import Hindsight
from hindsight_client_api.api.llm_traces_api import LLMTracesApi
from hindsight_client_api.exceptions import ApiException, NotFoundException
from hindsight_client_api.models.create_bank_request import CreateBankRequest
from hindsight_client_api.rest import RESTClientObject

from trials.adapters.calls import (
    ErrorMap,
    ErrorReply,
    as_service_error,
    secret_of,
    trusted_certificates,
    usage_in,
    without_secret,
)
from trials.core.errors import ServiceError
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import KEEP_IDS, Facts, Session, as_datetime, sessions_of
from trials.core.runs.calling import Caller, Throttle
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.spending import UNREPORTED
from trials.core.runs.trace import Call

# Documents per request. The server's model reads each one, and a whole request must end within the time-out.
_BATCH = 10
# The server limits tokens and the bench limits words, so the bench asks for more than can fit.
_TOKENS_PER_WORD = 4
# The value of `max_source_facts_tokens` that means no limit.
_ALL_SOURCE_FACTS = -1
_POLL_SECONDS = 0.5
# The server holds a call back for half a second before it writes it to its log, and for longer when it is busy.
_LOG_DELAY_SECONDS = 2.0
_MAX_SPEAKERS = 20
_CLIENT_ERRORS: ErrorMap = {
    ApiException: lambda error: ErrorReply(error.status, error.headers, error.body),
    aiohttp.ClientResponseError: lambda error: ErrorReply(error.status, error.headers),
    aiohttp.ClientHttpProxyError: "connection",
    aiohttp.ClientConnectionError: "connection",
    aiohttp.ClientPayloadError: "connection",
}


class _OwnSession(RESTClientObject):
    """Uses the bench's session, since the client's own takes its proxy, and even a password, from the environment."""

    def __init__(self, configuration: Any, session: aiohttp.ClientSession) -> None:
        super().__init__(configuration)
        self._session = session

    @property
    def pool_manager(self) -> aiohttp.ClientSession:
        return self._session

    @property
    def retry_client(self) -> None:
        return None


class _Bank:
    """What the bench knows of one space."""

    def __init__(self, turns: Sequence[Turn], *, by_session: bool) -> None:
        self.by_session = by_session
        self.facts = Facts(turns)
        sessions = sessions_of(turns)
        sessions = sessions if by_session else [alone for session in sessions for alone in _turn_by_turn(session)]
        # Each document's session, by the document's id, which is the key of its first turn.
        self.documents = {session.turns[0].key: session for session in sessions}
        # The keys of each chunk's turns, by chunk id. Searches fill this in as they need it.
        self.chunks: dict[str, list[str]] = {}
        # The tokens charged for this bank so far.
        self.usage = Counter[str]()
        self.has_failed_facts = False


class HindsightMemory(OutsideMemory):
    """Keeps each space in a bank. A document is a session, or a single turn if no model extracts facts."""

    is_elsewhere = True

    def __init__(self, settings: MemorySettings, proxy: str | None = None, *, makes_packets: bool = False):
        """If `makes_packets`, an observation replaces its source facts, and is traced to turns through them."""
        super().__init__()
        self._settings = settings
        self._secret = secret_of(settings)
        self._proxy = proxy
        self._makes_packets = makes_packets
        self._banks: dict[str, _Bank] = {}
        self._follow_up_caller = Caller(0, Throttle(settings.concurrency))

    def batches(self, turns: Sequence[Turn]) -> list[Sequence[Turn]]:
        return [session.turns for session in sessions_of(turns)]

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        if space not in self._banks:
            # Create the bank even if it will be empty, since searching a missing bank must remain an error.
            self._call(lambda client: client.banks.create_or_update_bank(space, CreateBankRequest()))
            self._banks[space] = _Bank(turns, by_session=self._makes_packets and self._extracts(space))
        bank = self._banks[space]
        for batch in self._unsent(space, list(bank.documents.values()), self._settings.batch or _BATCH):
            self._retain(space, [_document(session, has_context=bank.by_session) for session in batch])
        if not bank.documents:
            return
        failed = self._wait_until_settled(space)
        bank.has_failed_facts = bool(failed)
        self._charge_for_consolidation(space)
        if failed:
            message = f"The server failed to consolidate {failed} facts. Check its language model."
            raise ServiceError("server_error", message)

    def _extracts(self, space: str) -> bool:
        """Return whether the server has a language model read each document. Without one, it stores the text as is."""
        if not (self._features and self._features.bank_config_api):
            return self._consolidates
        config = self._follow_up(lambda client: client.banks.get_bank_config(space)).config
        return bool(config.get("retain_extraction_mode") != "chunks")

    def _retain(self, space: str, documents: list[dict[str, Any]]) -> None:
        self._using(space).calls += 1
        reply = self._call(lambda client: client.aretain_batch(space, documents, retain_async=False))
        if reply.usage:
            usage = usage_in(reply.usage.to_dict())
            self._banks[space].usage.update(usage)
            self.charge(space, usage)
        if not reply.success:
            raise ServiceError("bad_reply", "The server says that it did not store what it was given.")

    def _wait_until_settled(self, space: str) -> int:
        """Wait while the server merges the facts that it stored. Return how many it failed to merge."""
        if self._banks[space].has_failed_facts:
            self._follow_up(lambda client: client.banks.recover_consolidation(space))
            self._follow_up(lambda client: client.banks.trigger_consolidation(space))
        pending = None
        while True:
            stats = self._follow_up(lambda client: client.banks.get_agent_stats(space, refresh=True))
            if not stats.total_nodes:
                raise ServiceError("bad_reply", "The server stored nothing of its source. Check its language model.")
            is_working = stats.pending_consolidation or (stats.operations_by_status or {}).get("processing")
            if not is_working or not self._consolidates:
                return stats.failed_consolidation or 0
            if stats.pending_consolidation != pending:
                pending = stats.pending_consolidation
                deadline = time.monotonic() + self._settings.timeout
            if time.monotonic() > deadline:
                raise ServiceError("timeout", f"The server has stopped consolidating, with {pending} facts to go.")
            time.sleep(_POLL_SECONDS)

    def _charge_for_consolidation(self, space: str) -> None:
        """Charge the tokens in the server's log of model calls, since a retain's reply counts only the extraction."""
        charged = self._banks[space].usage
        if not self._features or not (self._consolidates or charged.total()):
            return
        if not self._features.llm_trace:
            self.charge(space, {UNREPORTED: 1} if self._consolidates else {})
            return
        before, logged = None, self._logged_tokens(space)
        while logged != before:
            time.sleep(_LOG_DELAY_SECONDS)
            before, logged = logged, self._logged_tokens(space)
        uncharged = logged - charged
        charged.update(uncharged)
        self.charge(space, uncharged)

    def _logged_tokens(self, space: str) -> Counter[str]:
        log = self._follow_up(
            lambda client: LLMTracesApi(client.banks.api_client).llm_request_stats(space, call_type="llm")
        )
        inputs = sum(bucket.tokens.input for bucket in log.buckets)
        outputs = sum(max(one.tokens.output, one.tokens.total - one.tokens.input) for one in log.buckets)
        return Counter(input_tokens=inputs, output_tokens=outputs)

    @cached_property
    def _features(self) -> Any:
        """The server's feature flags, or None if it does not report them."""
        try:
            return self._follow_up(lambda client: client.aget_version()).features
        except ServiceError as error:
            if error.kind in ("rejected", "bad_reply"):
                return None
            raise

    @property
    def _consolidates(self) -> bool:
        """True unless the server says it has no observations. One with no model counts facts as pending for ever."""
        return self._features is None or bool(self._features.observations)

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        options: dict[str, Any] = {"budget": self._settings.budget or "low", "max_tokens": word_cap * _TOKENS_PER_WORD}
        if (asked_on := question.date or question.cutoff) is not None:
            options["query_timestamp"] = as_datetime(asked_on, question.time).isoformat()
        if self._makes_packets:
            options |= {"include_source_facts": True, "max_source_facts_tokens": _ALL_SOURCE_FACTS}
            options |= {"prefer_observations": True}
        self._using(space).calls += 1
        reply = self._call(lambda client: client.arecall(space, question.text, **options))
        if not self._makes_packets:
            return [Item(without_secret(found.text, self._secret)) for found in reply.results]
        return [self._item(space, found, reply.source_facts or {}) for found in reply.results]

    def _item(self, space: str, found: Any, source_facts: Mapping[str, Any]) -> Item:
        facts = self._banks[space].facts
        behind = [source_facts[fact_id] for fact_id in found.source_fact_ids or () if fact_id in source_facts]
        # An observation may drop the ids that its facts kept, so each of those is traced on its own.
        traced = (facts.item(fact.text, self._turns_behind(space, fact), None) for fact in (found, *behind))
        keys = list(dict.fromkeys(key for item in traced for key in item.sources))
        said, *happened = map(facts.date, (found.mentioned_at, found.occurred_start, found.occurred_end))
        span = " to ".join(dict.fromkeys(filter(None, happened)))
        text = without_secret(found.text, self._secret) + (f" (happened {span})" if span not in ("", said) else "")
        return Item(facts.item(text, keys, found.mentioned_at).text, keys)

    def _turns_behind(self, space: str, fact: Any) -> list[str]:
        """Return the keys of the turns in the chunk that the fact was extracted from."""
        bank = self._banks[space]
        if (session := bank.documents.get(fact.document_id)) is None:
            return [fact.document_id] if fact.document_id else []
        if len(session.turns) > 1 and fact.chunk_id and fact.chunk_id not in bank.chunks:
            chunk = self._follow_up(lambda client: client.documents.get_chunk(fact.chunk_id))
            bank.chunks[fact.chunk_id] = _keys_within(session.turns, chunk.chunk_text)
        return bank.chunks.get(fact.chunk_id) or [turn.key for turn in session.turns]

    def delete(self, space: str) -> None:
        async def unless_gone(client: Hindsight) -> None:
            with suppress(NotFoundException):
                await client.banks.delete_bank(space)

        self._forget(space)
        self._banks.pop(space, None)
        self._call(unless_gone)

    def _follow_up(self, request: Callable[[Hindsight], Awaitable[Any]]) -> Any:
        """Make a later request of a step, waiting out rate limits here. A step restarted for each might never end."""
        return self._follow_up_caller.make(Call("recall", None), lambda: self._call(request), self.stop)

    def _call(self, request: Callable[[Hindsight], Awaitable[Any]]) -> Any:
        """Make one request. A client belongs to one event loop, so each call gets its own client, loop and thread."""
        settings = self._settings

        async def call() -> Any:
            client = Hindsight(settings.base_url or "", api_key=self._secret, timeout=settings.timeout, max_attempts=1)
            routes = client.banks.api_client
            connector = aiohttp.TCPConnector(ssl=trusted_certificates())
            async with aiohttp.ClientSession(connector=connector, proxy=self._proxy) as session:
                routes.rest_client = _OwnSession(routes.configuration, session)
                return await asyncio.wait_for(request(client), settings.timeout)

        with as_service_error(self._secret, _CLIENT_ERRORS), ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, call()).result()


def _turn_by_turn(session: Session) -> Iterator[Session]:
    for turn in session.turns:
        yield Session(as_datetime(turn.date, turn.time) if turn.date else session.start, [turn])


def _document(session: Session, *, has_context: bool) -> dict[str, Any]:
    """Return a session as a document. Its id makes a retry replace the first attempt."""
    document = {"content": _content(session.turns), "document_id": session.turns[0].key, "timestamp": session.start}
    if not has_context:
        return document
    speakers = list(dict.fromkeys(turn.speaker for turn in session.turns if turn.speaker))[:_MAX_SPEAKERS]
    context = f"A conversation between {', '.join(speakers)}." if speakers else "A team's messages about its work."
    return document | {"context": f"{context} {KEEP_IDS}" if any(turn.id for turn in session.turns) else context}


def _content(turns: Sequence[Turn]) -> str:
    return "\n".join(turn.line.strip() for turn in turns)


def _keys_within(turns: Sequence[Turn], chunk: str) -> list[str]:
    """Return the keys of the turns that a chunk of their document overlaps, or none if the server altered the text."""
    start = _content(turns).find(chunk.strip())
    if start < 0:
        return []
    end = start + len(chunk.strip())
    starts = [0, *accumulate(len(turn.line.strip()) + 1 for turn in turns)]
    return [
        turn.key
        for turn, (first, after) in zip(turns, pairwise(starts), strict=True)
        if first < end and after - 1 > start
    ]


def for_packets(settings: MemorySettings) -> HindsightMemory:
    """Return the client for an arm, whose packets are built before the first trial."""
    return HindsightMemory(settings, makes_packets=True)
