"""The one client of OpenAI-compatible chat and embedding servers, for readers, reviewers and memories alike.

The `openai` package is not used. It adds headers from the environment, and takes in a reply of any shape.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from trials.adapters.failures import refusal, storable
from trials.adapters.json_client import JsonClient, Reply
from trials.adapters.models.chat_replies import FILTERED, counted, is_filtered, read_completion
from trials.adapters.models.truncation import TruncationCheck
from trials.core.errors import ServiceError
from trials.core.formats.text import unwrap
from trials.core.runs.calling import ChatMessages, Completion, Exchange, Learned
from trials.core.runs.settings import FIRST_TOKEN_LIMIT, HIGHEST_TOKEN_LIMIT, Chat
from trials.core.runs.trace import is_cut_off

# Raises `ServiceError` for a reply that its caller cannot use, which is then retried like any other failure.
Check = Callable[[Completion], None]

# For a server's complaint about a key that was sent: what to write in the protocol.
_ADVICE = {
    "max_tokens": "If the model takes no max_tokens, set max_completion_tokens in its place.",
    "max_completion_tokens": "If the server takes no max_completion_tokens, set max_tokens in its place.",
    "temperature": 'To send no temperature, set temperature = "default".',
    "reasoning_effort": "Change reasoning_effort, or leave it out.",
    "response_format": "To send no response_format, set json_schema = false.",
}
_LENGTH_KEYWORDS = ("minItems", "maxItems")
# A token limit is not raised by less than this.
_SMALLEST_STEP = 512
# Of a request that is sent only for its count of tokens. Some servers take no lower limit.
_TOKENS_OF_A_CHECK = 16
# In characters.
_LONGEST_NOTICE = 200


class ChatModel:
    """Unless the settings fix a token limit, a reply that is cut off is asked for again with a higher one."""

    def __init__(
        self,
        settings: Chat,
        proxy: str | None = None,
        *,
        first_limit: int = FIRST_TOKEN_LIMIT,
        limit_key: str = "max_tokens",
        secret: str | None = None,
    ) -> None:
        """`first_limit` and `limit_key` are for settings that fix no limit, and `secret` for those that name no key."""
        self.learned = Learned()
        self._settings = settings
        self._client = JsonClient(settings, proxy, secret)
        self._truncation = TruncationCheck(self.learned)
        self._first_limit = settings.token_limit or first_limit
        self._highest_limit = settings.token_limit or max(first_limit, HIGHEST_TOKEN_LIMIT)
        self._limit_key = "max_completion_tokens" if settings.max_completion_tokens else limit_key
        options = {
            "temperature": None if settings.temperature == "default" else settings.temperature,
            "reasoning_effort": settings.reasoning_effort,
        }
        self._options = {key: value for key, value in options.items() if value is not None} | settings.extra_body

    def complete(
        self,
        messages: ChatMessages,
        schema: Mapping[str, Any],
        exchange: Exchange | None = None,
        check: Check = lambda completion: None,
    ) -> Completion:
        exchange = exchange or Exchange()
        limit = self.learned.token_limit or self._first_limit
        # The highest limit that cut a reply off, with that reply, and the lowest that the server refused.
        reached, cut_off, refused = 0, None, None
        while True:
            try:
                completion = exchange.send(partial(self._ask, messages, schema, limit, exchange, check))
            except ServiceError as error:
                if error.kind not in ("rejected", "too_large") or limit == self._first_limit:
                    raise
                refused = limit  # The prompt and the raised limit may not fit the server's window together.
            else:
                if not is_cut_off(completion.finish_reason) and limit > (self.learned.token_limit or self._first_limit):
                    self.learned.token_limit = limit
                # The highest limit is not what cut off a short reply, so that gets a second try.
                is_worth_a_try = not (cut_off or self._settings.token_limit) and len(completion.text) < limit
                if not is_cut_off(completion.finish_reason) or (limit == self._highest_limit and not is_worth_a_try):
                    return completion
                said = f"The reply was cut off at {limit:,} tokens."
                reached, cut_off = limit, (completion, exchange.set_aside("cut_off", said, completion.usage))
            limit = max(self._first_limit, (reached + refused) // 2) if refused else min(4 * limit, self._highest_limit)
            if refused and cut_off and limit - reached < _SMALLEST_STEP:
                completion, record = cut_off
                check(completion)
                exchange.call.failures.remove(record)
                return completion

    def _ask(
        self, messages: ChatMessages, schema: Mapping[str, Any], limit: int, exchange: Exchange, check: Check
    ) -> Completion:
        def count_tokens(other: ChatMessages) -> int:
            try:
                usage = self._post(other, schema, _TOKENS_OF_A_CHECK).usage
            except ServiceError as error:
                if not error.usage:
                    raise
                usage = error.usage
            exchange.call.check_usage = dict(Counter(exchange.call.check_usage) + Counter(usage))
            return usage.get("input_tokens", 0)

        completion = _marked_if_cut_off(self._post(messages, schema, limit), limit)
        try:
            self._require_its_own_reply(completion)
            self._truncation.require_whole(messages, completion.usage.get("input_tokens", 0), count_tokens)
            if limit == self._highest_limit or not is_cut_off(completion.finish_reason):
                check(completion)
        except ServiceError as error:
            error.usage = completion.usage
            raise
        return completion

    def _require_its_own_reply(self, completion: Completion) -> None:
        """A gateway under load may answer with another model, or with a notice of its own."""
        asked, answered = (_bare(name or "") for name in (self._settings.model_name, completion.model))
        if answered and (asked in answered or answered in asked):
            self.learned.names_its_model = True
        elif answered and self.learned.names_its_model:
            raise ServiceError("bad_reply", storable(f"Another model answered: {completion.model}.", None))
        is_notice = not completion.usage and "{" not in completion.text and len(completion.text) < _LONGEST_NOTICE
        if is_notice and self.learned.prompt_sizes and not (completion.refusal or is_cut_off(completion.finish_reason)):
            raise ServiceError("bad_reply", storable(f"It counted no tokens, and said: {completion.text}", None))

    def _post(self, messages: ChatMessages, schema: Mapping[str, Any], limit: int) -> Completion:
        request = {"model": self._settings.model_name, "messages": messages, self._limit_key: limit, **self._options}
        has_lengths = self._settings.json_schema and not self.learned.refuses_lengths
        if self._settings.json_schema:
            form = {"name": "answer", "strict": True, "schema": schema if has_lengths else _without_lengths(schema)}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        reply = self._client.post("chat/completions", request)
        text = reply.data.decode(errors="replace")
        if 200 <= reply.status < 300:
            return read_completion(text, reply.headers, self._client.secret)
        if reply.status == 400 and is_filtered(text):
            return Completion("", "content_filter", None, None, {"input_tokens": 0, "output_tokens": 0}, None, FILTERED)
        if reply.status == 400 and has_lengths and any(keyword in text for keyword in _LENGTH_KEYWORDS):
            self.learned.refuses_lengths = True  # Azure's strict mode takes fewer keywords than OpenAI's.
            return self._post(messages, schema, limit)
        raise _refusal(reply, request, self._client.secret)


def _marked_if_cut_off(completion: Completion, limit: int) -> Completion:
    """Some servers give "stop" at the token limit, and some give no reason when a stream breaks."""
    is_at_the_limit = completion.usage.get("output_tokens") == limit
    if (is_at_the_limit or completion.finish_reason is None) and not completion.refusal:
        text = unwrap(completion.text)
        if text.count("{") > text.count("}") or (is_at_the_limit and not text.endswith("}")):
            return replace(completion, finish_reason="length")
    return completion


def _bare(name: str) -> str:
    """Such as "gpt4o" for "openai/GPT-4o:free"."""
    return re.sub(r"[\W_]", "", name.rpartition("/")[2].partition(":")[0].casefold())


class Embedded(NamedTuple):
    vectors: list[list[float]]
    usage: dict[str, int]


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]
    usage: Any = None


class Embedder:
    def __init__(self, settings: Chat, proxy: str | None = None, *, secret: str | None = None) -> None:
        self._client = JsonClient(settings, proxy, secret)
        self._options = {"model": settings.model_name, "encoding_format": "float", **settings.extra_body}

    def embed(self, texts: Sequence[str], exchange: Exchange) -> Embedded:
        return exchange.send(partial(self._ask, {"input": texts, **self._options}))

    def _ask(self, request: Mapping[str, Any]) -> Embedded:
        secret = self._client.secret
        reply = self._client.post("embeddings", request)
        if not 200 <= reply.status < 300:
            raise _refusal(reply, request, secret)
        try:
            found = msgspec.json.decode(reply.data, type=_Embeddings)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ServiceError("bad_reply", storable(f"The reply is not understood. {error}", secret)) from None
        vectors = [one.embedding for one in sorted(found.data, key=lambda one: one.index) if one.embedding]
        if len(vectors) != len(request["input"]):
            raise ServiceError("bad_reply", f"It gave {len(vectors)} embeddings for {len(request['input'])} texts.")
        return Embedded(vectors, counted(found.usage))


def _refusal(reply: Reply, request: Mapping[str, Any], secret: str | None) -> ServiceError:
    complaint = reply.data.decode(errors="replace")
    advice = ""
    if reply.status == 404:
        advice = "Check the model's name, and that base_url ends as the server's manual says, often in /v1."
    elif reply.status in (400, 422):
        advice = " ".join(text for key, text in _ADVICE.items() if key in request and key in complaint)
    return refusal(reply.status, f"Status {reply.status}: {complaint}", reply.headers, secret, advice)


def _without_lengths(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {key: _without_lengths(value) for key, value in schema.items() if key not in _LENGTH_KEYWORDS}
