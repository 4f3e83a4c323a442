"""Mem0, run in this process through its official package and given a session at a time.

Its model and its embedder are wrapped, so that their calls are retried, traced and priced like the bench's own.
"""

import json
import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from trials.adapters.calls import (
    COMMON_CLIENT_ERRORS,
    HTTPX_PACKAGES,
    MODEL_SDKS,
    ErrorMap,
    ErrorReply,
    as_service_error,
    call_with_timeout,
    model_caller,
    proxy_for,
    storable,
    without_secret,
)
from trials.adapters.chat import ChatModel, Check, Embedded, Embedder
from trials.adapters.memories import mem0_setup
from trials.core.errors import InputError, ServiceError, as_question_marks
from trials.core.formats.text import unwrap
from trials.core.memory.effort import EMBEDDER_PART, MODEL_PART
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import KEEP_IDS, Facts, Session, sessions_of
from trials.core.runs.calling import Caller, ChatMessages, Completion, Exchange, StoppedError
from trials.core.runs.memory_kinds import LOCAL_EMBEDDERS, MemorySettings
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.settings import HIGHEST_TOKEN_LIMIT, Chat
from trials.core.runs.spending import UNREPORTED
from trials.core.runs.trace import is_cut_off

T = TypeVar("T")
# Makes a model or embedder call for the space that Mem0 is working on. It takes the part's name, its `Caller`, the
# request, and a function that sends the request.
_CallModel = Callable[[str, Caller, Any, Callable[[Exchange], Any]], Any]

_LIMIT_KEYS = ("max_tokens", "max_completion_tokens")
_TEXTS_PER_CALL = 100
_DATES = re.compile(r"(?s)(.*\n## Observation Date\n)[\d-]+(\n\n## Current Date\n)[\d-]+")

# Mem0 limits the number of memories, and the bench the number of words. Few memories have fewer words than this.
_MIN_WORDS_PER_MEMORY = 3
# Mem0 embeds a whole batch at once, and OpenAI's embedders take about 8,000 tokens.
_MAX_BATCH_CHARS = 20_000
_HOSTED_RERANKERS = ("cohere", "zero_entropy")


class _Mem0Model:
    """Replaces Mem0's model client. Mem0 still chooses the prompt and the options.

    Only the provider "openai" goes through `ChatModel`. Any other keeps its own SDK.
    """

    def __init__(
        self,
        own: Any,
        stated: dict[str, Any],
        settings: MemorySettings,
        call: _CallModel,
        date: Callable[[], str | None],
    ) -> None:
        """`own` is Mem0's client, `stated` is its part of the config, and `date` gives the current turns' date."""
        self.config = own.config
        self._call = call
        self._date = date
        self._own = own
        self._timeout = settings.timeout
        self._chats: dict[bool, ChatModel] = {}
        proxy = None
        if stated["provider"] == "openai":
            proxy = proxy_for(own.config.openai_base_url)
            self._chats = {as_json: _chat(own, stated["config"], settings, proxy, as_json) for as_json in (False, True)}
        self._caller = model_caller(settings, proxy)

    def generate_response(self, messages: ChatMessages, response_format: Any = None) -> str:
        """Answer one of Mem0's prompts. It asks for JSON when it extracts facts, and for a score when it reranks."""
        extracts = response_format is not None
        if extracts and (date := self._date()):
            # The open-source package always gives today's date, against which "yesterday" would then be resolved.
            dated = _DATES.sub(rf"\g<1>{date}\g<2>{date}", messages[-1]["content"], count=1)
            messages = [*messages[:-1], {**messages[-1], "content": dated}]
        check = _require_facts if extracts else _require_an_answer
        if self._chats:
            ask = partial(self._chats[extracts].complete, messages, {}, check=check)
        else:
            ask = partial(Exchange.send, request=partial(self._ask_provider, messages, response_format, check))
        completion: Completion = self._call(MODEL_PART, self._caller, messages, ask)
        return unwrap(completion.text)

    def _ask_provider(self, messages: ChatMessages, response_format: Any, check: Check) -> Completion:
        ask = partial(self._own.generate_response, messages=messages, response_format=response_format)
        completion = Completion(str(_call_provider(ask, self._timeout) or ""), None, None, None, {})
        check(completion)
        return completion


def _chat(own: Any, stated: dict[str, Any], settings: MemorySettings, proxy: str | None, as_json: bool) -> ChatModel:
    options = own._get_supported_params()
    options |= {"response_format": {"type": "json_object"}} if as_json else {}
    options |= {} if own.config.store is None else {"store": own.config.store}
    limit_key = next((key for key in _LIMIT_KEYS if key in options), "max_completion_tokens")
    first_limit = options.pop(limit_key, None) or HIGHEST_TOKEN_LIMIT
    limit: dict[str, Any] = {limit_key: stated.get("max_tokens")}
    chat = Chat(
        base_url=own.config.openai_base_url,
        model_name=own.config.model,
        timeout=settings.timeout,
        temperature="default",
        extra_body=options,
        **limit,
    )
    return ChatModel(chat, proxy, first_limit=first_limit, limit_key=limit_key, secret=own.config.api_key)


def _require_an_answer(completion: Completion) -> None:
    if completion.refusal:
        raise ServiceError("rejected", "It refused, or a filter stopped it.")
    if is_cut_off(completion.finish_reason):
        raise ServiceError("bad_reply", "Its reply was cut off at the token limit. Raise max_tokens in Mem0's config.")


def _require_facts(completion: Completion) -> None:
    """Reject a reply that Mem0 cannot parse, since Mem0 would take it to mean that there are no facts."""
    _require_an_answer(completion)
    text = unwrap(completion.text)
    for candidate in (text, import_module("mem0.memory.utils").extract_json(text)):
        try:
            facts = json.loads(candidate, strict=False)["memory"]
            if all(isinstance(fact["text"], str) for fact in facts) and isinstance(facts, list):
                return
        except (ValueError, TypeError, KeyError, RecursionError):
            continue
    raise ServiceError("bad_reply", 'Its reply is not the JSON that Mem0 asks for: {"memory": [{"text": "…"}]}.')


class _Mem0Embedder:
    def __init__(self, own: Any, stated: dict[str, Any], settings: MemorySettings, call: _CallModel) -> None:
        self.config = own.config
        self._call = call
        self._own = own
        self._timeout = settings.timeout
        self._embedder = None
        proxy = None
        if stated["provider"] == "openai":
            proxy = proxy_for(own.config.openai_base_url)
            # Some servers refuse this key, so, like Mem0, send it only if the config states it.
            sizes = {"dimensions": size} if (size := stated["config"].get("embedding_dims")) else {}
            server = Chat(
                base_url=own.config.openai_base_url,
                model_name=own.config.model,
                timeout=settings.timeout,
                extra_body=sizes,
            )
            self._embedder = Embedder(server, proxy, secret=own.config.api_key)
        self._caller = model_caller(settings, proxy)

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.embed_batch([text], memory_action)[0]

    def embed_batch(self, texts: Sequence[str], memory_action: str | None = "add") -> list[list[float]]:
        vectors: list[list[float]] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            batch = [text.replace("\n", " ") for text in texts[start : start + _TEXTS_PER_CALL]]
            self._call(EMBEDDER_PART, self._caller, batch, partial(self._ask, batch, memory_action, vectors))
        return vectors

    def _ask(self, texts: list[str], action: str | None, vectors: list[Any], exchange: Exchange) -> dict[str, Any]:
        """Append the embeddings to `vectors`, and return the rest of the reply for the trace."""
        if self._embedder:
            embedded = self._embedder.embed(texts, exchange)
        else:
            ask = partial(self._own.embed_batch, texts, action)
            embedded = Embedded(exchange.send(partial(_call_provider, ask, self._timeout)), {})
        vectors += embedded.vectors
        return {"usage": {"output_tokens": 0} | embedded.usage}


def _reply_in(error: Any) -> ErrorReply:
    response = error.response
    return ErrorReply(None, None) if response is None else ErrorReply(response.status_code, response.headers)


# The reply's status is needed to tell a rate limit from an outage.
_PROVIDER_ERRORS: ErrorMap = {
    **{f"{sdk}.APIStatusError": _reply_in for sdk in MODEL_SDKS},
    **{f"{package}.HTTPStatusError": _reply_in for package in HTTPX_PACKAGES},
    "requests.HTTPError": _reply_in,
    "google.genai.errors.APIError": _reply_in,
    "huggingface_hub.errors.HfHubHTTPError": _reply_in,
    **COMMON_CLIENT_ERRORS,
}


def _call_provider(ask: Callable[[], Any], timeout: float) -> Any:
    """Make a call through a provider's SDK."""
    with as_service_error(None, _PROVIDER_ERRORS):
        return call_with_timeout(timeout, ask)


class _Escape(BaseException):
    """Carries a failure out through Mem0, which would log an `Exception` and continue without the lost work."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _ThreadState(threading.local):
    """What Mem0 is working on in this thread."""

    space = ""
    date: str | None = None
    # The failures that Mem0 has logged. None between calls.
    logged: list[str] | None = None


class _LoggedFailures(logging.Handler):
    """Collects Mem0's warnings, since Mem0 only logs a failure of its store or its reranker."""

    def __init__(self, state: _ThreadState) -> None:
        super().__init__(logging.WARNING)
        self._state = state

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        is_missing_ranker = record.name.endswith("spacy_models")  # The rankers are frozen with the run.
        if self._state.logged is not None and "fail" in message.lower() and not is_missing_ranker:
            self._state.logged.append(message)


class Mem0Memory(OutsideMemory):
    """Keeps each space as a Mem0 user. Each memory carries the keys and the date of the turns that it came from."""

    def __init__(self, settings: MemorySettings) -> None:
        super().__init__()
        self._settings = settings
        self._secrets: list[str] = []
        self._state = _ThreadState()
        self._stored: dict[str, int] = {}
        self._facts: dict[str, Facts] = {}
        config = mem0_setup.completed_config(settings, self._secrets)
        self._has_hosted_reranker = config.get("reranker", {}).get("provider") in _HOSTED_RERANKERS
        with self._as_service_error():
            self._mem0 = mem0_setup.package().Memory.from_config(config)
        self._wrap_clients(config)
        store = config["vector_store"]
        if store["provider"] == "qdrant":
            self._use_frozen_keyword_model()
        # A store in this process, unlike a server, cannot be used by two threads at once.
        self._lock: AbstractContextManager[Any] = threading.Lock() if store["config"].get("path") else nullcontext()
        self._log = _LoggedFailures(self._state)
        logging.getLogger("mem0").addHandler(self._log)

    def _wrap_clients(self, config: dict[str, Any]) -> None:
        mem0 = self._mem0
        model = partial(_Mem0Model, settings=self._settings, call=self._call_for_mem0, date=lambda: self._state.date)
        mem0.llm = model(mem0.llm, config["llm"])
        if hasattr(mem0.reranker, "llm"):
            mem0.reranker.llm = model(mem0.reranker.llm, config["reranker"]["config"]["llm"])
        if config["embedder"]["provider"] not in LOCAL_EMBEDDERS:
            own = mem0.embedding_model
            mem0.embedding_model = _Mem0Embedder(own, config["embedder"], self._settings, self._call_for_mem0)

    def _use_frozen_keyword_model(self) -> None:
        store = self._mem0.vector_store
        store._bm25_encoder = mem0_setup.keyword_model() or False
        if store._bm25_encoder and not store._has_bm25_slot:
            self._close_stores()
            raise InputError("Its Qdrant collection is too old to rank by keywords. Give another collection_name.")

    def batches(self, turns: Sequence[Turn]) -> list[Sequence[Turn]]:
        return [batch.turns for batch in self._dated_batches(turns)]

    def _dated_batches(self, turns: Sequence[Turn]) -> list[Session]:
        batches: list[Session] = []
        for session in sessions_of(turns):
            characters = 0
            for index, turn in enumerate(session.turns):
                characters += len(turn.line)
                if not index or len(batches[-1].turns) == self._settings.batch or characters > _MAX_BATCH_CHARS:
                    batches.append(Session(session.start, []))
                    characters = len(turn.line)
                batches[-1].turns.append(turn)
        return batches

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        self._facts[space] = Facts(turns)
        batches = self._dated_batches(turns)
        for ((start, batch),) in self._unsent(space, batches, 1):
            self._stored[space] = self._stored.get(space, 0) + self._add_batch(space, start, batch)
        if batches and not self._stored[space]:
            raise ServiceError("bad_reply", "Mem0 stored nothing of its source. Check its language model.")

    def _add_batch(self, space: str, start: datetime | None, turns: Sequence[Turn]) -> int:
        """Add one batch of turns, and return the number of memories that Mem0 stored."""
        date = start.date().isoformat() if start else None
        metadata = {"sources": [turn.key for turn in turns]} | ({"created_at": start.isoformat()} if start else {})
        messages = [
            {"role": "assistant" if turn.speaker == "assistant" else "user", "content": as_question_marks(turn.line)}
            for turn in turns
        ]
        # Mem0 takes this prompt in place of the config's own instructions, so those are repeated.
        instructions = [
            self._mem0.custom_instructions,
            date and f"These messages were written on {date}, which is the Observation Date.",
            KEEP_IDS if any(turn.id for turn in turns) else None,
        ]
        options = {"metadata": metadata, "infer": self._settings.infer, "prompt": "\n".join(filter(None, instructions))}
        self._using(space).calls += 1
        return len(self._call(space, partial(self._mem0.add, messages, user_id=space, **options), date)["results"])

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        options = {"filters": {"user_id": space}, "top_k": word_cap // _MIN_WORDS_PER_MEMORY + 1, "threshold": 0}
        self._using(space).calls += 1
        reply = self._call(space, partial(self._mem0.search, as_question_marks(question.text), rerank=True, **options))
        if self._has_hosted_reranker:
            self.charge(space, {UNREPORTED: 1}, "reranker")
        facts = self._facts[space]
        return [
            facts.item(found["memory"], (found.get("metadata") or {}).get("sources", ()), found.get("created_at"))
            for found in reply["results"]
        ]

    def delete(self, space: str) -> None:
        self._call(space, partial(self._mem0.delete_all, user_id=space))
        self._stored.pop(space, None)
        self._facts.pop(space, None)
        self._forget(space)

    def close(self) -> None:
        logging.getLogger("mem0").removeHandler(self._log)
        self._close_stores()

    def _close_stores(self) -> None:
        self._mem0.close()
        # A store on disk stays locked until its client is closed.
        if close := getattr(getattr(self._mem0.vector_store, "client", None), "close", None):
            close()

    def _call(self, space: str, request: Callable[[], T], date: str | None = None) -> T:
        state = self._state
        logged: list[str] = []
        state.space, state.date, state.logged = space, date, logged
        try:
            with self._lock, self._as_service_error():
                reply = request()
                if logged:
                    raise ServiceError("server_error", storable(f"Mem0 went on after this: {logged[0]}", None))
        finally:
            state.logged = None
        return reply

    def _call_for_mem0(self, part: str, caller: Caller, request: Any, ask: Callable[[Exchange], T]) -> T:
        try:
            return self._call_model(self._state.space, part, caller, request, ask)
        except (ServiceError, StoppedError) as error:
            raise _Escape(error) from None

    @contextmanager
    def _as_service_error(self) -> Iterator[None]:
        try:
            try:
                with as_service_error(None, COMMON_CLIENT_ERRORS):
                    yield
            except _Escape as carrier:
                raise carrier.error from None
        except ServiceError as error:
            for secret in self._secrets:
                error.args = (without_secret(str(error), secret),)
            raise
