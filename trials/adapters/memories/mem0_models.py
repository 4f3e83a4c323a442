"""Stand in for Mem0's own clients of its model and its embedder, so that each call goes through the bench's."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from trials.adapters.calls import model_caller, within
from trials.adapters.failures import as_service_error
from trials.adapters.models.chat import ChatModel, Check, Embedded, Embedder
from trials.adapters.network import proxy_for
from trials.core.errors import ServiceError
from trials.core.formats.text import unwrap
from trials.core.memory.effort import EMBEDDER_PART, MODEL_PART
from trials.core.runs.calling import Caller, ChatMessages, Completion, Exchange
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.settings import HIGHEST_TOKEN_LIMIT, Chat
from trials.core.runs.trace import is_cut_off

# Takes the part, its caller, the request and what sends it. It makes the call for the space that Mem0 is working on.
CallModel = Callable[[str, Caller, Any, Callable[[Exchange], Any]], Any]

_LIMIT_KEYS = ("max_tokens", "max_completion_tokens")
_TEXTS_A_CALL = 100
_DATES = re.compile(r"(?s)(.*\n## Observation Date\n)[\d-]+(\n\n## Current Date\n)[\d-]+")


class Mem0Model:
    """Mem0 still chooses the prompt and the options. A provider other than "openai" keeps its own transport."""

    def __init__(
        self,
        own: Any,
        stated: dict[str, Any],
        settings: MemorySettings,
        call: CallModel,
        date: Callable[[], str | None],
    ) -> None:
        """`own` is Mem0's client, `stated` its part of the config, and `date` gives the day of the turns at hand."""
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
        """Mem0 asks for JSON when it extracts facts, and for a score when it reranks."""
        extracts = response_format is not None
        if extracts and (date := self._date()):
            # The open-source package always gives today's date, against which "yesterday" would then be resolved.
            dated = _DATES.sub(rf"\g<1>{date}\g<2>{date}", messages[-1]["content"], count=1)
            messages = [*messages[:-1], {**messages[-1], "content": dated}]
        check = _require_facts if extracts else _require_an_answer
        if self._chats:
            ask = partial(self._chats[extracts].complete, messages, {}, check=check)
        else:
            ask = partial(Exchange.send, request=partial(self._ask_its_own, messages, response_format, check))
        completion: Completion = self._call(MODEL_PART, self._caller, messages, ask)
        return unwrap(completion.text)

    def _ask_its_own(self, messages: ChatMessages, response_format: Any, check: Check) -> Completion:
        ask = partial(self._own.generate_response, messages=messages, response_format=response_format)
        completion = Completion(str(_through_its_own(ask, self._timeout) or ""), None, None, None, {})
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
    """Mem0 takes a reply that it cannot parse for one that found no facts."""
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


class Mem0Embedder:
    def __init__(self, own: Any, stated: dict[str, Any], settings: MemorySettings, call: CallModel) -> None:
        self.config = own.config
        self._call = call
        self._own = own
        self._timeout = settings.timeout
        self._embedder = None
        proxy = None
        if stated["provider"] == "openai":
            proxy = proxy_for(own.config.openai_base_url)
            # Some servers refuse this key, so Mem0 too sends it only where it was stated.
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
        for start in range(0, len(texts), _TEXTS_A_CALL):
            batch = [text.replace("\n", " ") for text in texts[start : start + _TEXTS_A_CALL]]
            self._call(EMBEDDER_PART, self._caller, batch, partial(self._ask, batch, memory_action, vectors))
        return vectors

    def _ask(self, texts: list[str], action: str | None, vectors: list[Any], exchange: Exchange) -> dict[str, Any]:
        """Adds to `vectors`, and returns the rest of the reply for the trace."""
        if self._embedder:
            embedded = self._embedder.embed(texts, exchange)
        else:
            own = partial(self._own.embed_batch, texts, action)
            embedded = Embedded(exchange.send(partial(_through_its_own, own, self._timeout)), {})
        vectors += embedded.vectors
        return {"usage": {"output_tokens": 0} | embedded.usage}


def _through_its_own(ask: Callable[[], Any], timeout: float) -> Any:
    """Through a provider's SDK, whose error has the status that tells a rate limit from an outage."""

    def with_status() -> Any:
        try:
            return ask()
        except Exception as error:
            if (response := getattr(error, "response", None)) is not None and hasattr(response, "status_code"):
                vars(error).update(status=response.status_code, headers=response.headers)
            raise

    with as_service_error(None):
        return within(timeout, with_status)
