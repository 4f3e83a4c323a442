"""The client of OpenAI-compatible chat and embedding servers, for readers, reviewers and memories.

It parses replies strictly, detects truncated prompts, and raises the token limit when a reply is cut off. The `openai`
package is not used, because it adds headers from the environment and accepts a reply of any shape.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from trials.adapters.calls import optional_text, status_error, storable, usage_in, without_secret
from trials.adapters.json_client import JsonClient, Reply
from trials.adapters.truncation import TruncationCheck
from trials.core.errors import ServiceError
from trials.core.formats.text import is_still_thinking, unwrap
from trials.core.runs.calling import ChatMessages, Completion, Exchange, Learned, Tools
from trials.core.runs.settings import FIRST_TOKEN_LIMIT, HIGHEST_TOKEN_LIMIT, Chat
from trials.core.runs.trace import is_cut_off

# Gateways and overloaded servers report their own failures with these finish reasons.
_FAILED_REASONS = ("error", "insufficient_system_resource", "network_error", "abort")
_FILTERED_REASONS = ("content_filter", "refusal", "safety")
_REASONING_PARTS = ("thinking", "reasoning", "redacted_thinking")
# What a server leaves in the content when it does not parse its model's template.
_RAW_REASONING = re.compile(
    r"\s*(?:\[THINK\].*?\[/THINK\]|<(thought|thinking|reasoning)>.*?</\1>|<\|.*<\|channel\|>final<\|message\|>)",
    re.DOTALL,
)
_RAW_END = re.compile(r"(<\|(im_end|eot_id|end|return|endoftext)\|>|<end_of_turn>|</s>)\s*$")
_FILTER_MESSAGE = "The provider's filter stopped the reply."

# Raises `ServiceError` for a reply that the caller cannot use. The call is then retried like any other failure.
Check = Callable[[Completion], None]
# Sends messages with a token limit.
_Post = Callable[[ChatMessages, int], Completion]

# What to change in the protocol, by the request key that a server complains about.
_ADVICE = {
    "max_tokens": "If the model takes no max_tokens, set max_completion_tokens in its place.",
    "max_completion_tokens": "If the server takes no max_completion_tokens, set max_tokens in its place.",
    "temperature": 'To send no temperature, set temperature = "default".',
    "reasoning_effort": "Change reasoning_effort, or leave it out.",
    "response_format": "To send no response_format, set json_schema = false.",
    "tools": 'search = "agent" needs a model and a server that take tools.',
}
_LENGTH_KEYWORDS = ("minItems", "maxItems")
# The token limit is never raised by less than this.
_SMALLEST_STEP = 512
# The token limit of a request that is sent only to count its prompt's tokens. Some servers accept no lower limit.
_COUNTING_TOKEN_LIMIT = 16
# A gateway's own notice has fewer characters than this.
_LONGEST_NOTICE = 200


class _Part(msgspec.Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    tool_calls: list[dict[str, Any]] | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    # From a gateway, the reason that the host gave.
    native_finish_reason: Any = None
    error: Any = None


class _Reply(msgspec.Struct):
    choices: list[_Choice] | None = None
    error: Any = None
    model: Any = None
    usage: Any = None


def read_completion(
    text: str, headers: Mapping[str, str], secret: str | None, *, has_tools: bool = False
) -> Completion:
    """Parse a chat reply of status 200. A reply that is not understood is an error, and never an empty draft."""
    try:
        reply = msgspec.convert(content := json.loads(text), _Reply)
    except msgspec.ValidationError as error:
        raise ServiceError("bad_reply", storable(f"The reply is not understood. {error}: {text}", secret)) from None
    except (ValueError, RecursionError):
        raise ServiceError("bad_reply", "The reply is not JSON. Does base_url end in /v1?") from None
    try:
        if not (has_tools and reply.choices and reply.choices[0].message and reply.choices[0].message.tool_calls):
            return _completion_in(reply, text, headers, secret, UNSET)
        content = json.loads(without_secret(text, secret)) if secret else content
        return _completion_in(reply, text, headers, secret, {"role": "assistant"} | content["choices"][0]["message"])
    except ServiceError as error:
        error.usage = _token_usage(reply.usage)
        raise


def _token_usage(usage: Any) -> dict[str, int]:
    """Return the token counts, or none if the server reports 0 input tokens, which means that it did not count."""
    counts = usage_in(usage)
    return {} if counts.get("input_tokens") == 0 else counts


def _is_filtered(body: str) -> bool:
    """Return whether an error's body says that a content filter stopped the prompt, as Azure's does."""
    return bool(re.search(r'"code"\s*:\s*"(content_filter|content_policy_violation)"', body))


def _completion_in(
    reply: _Reply, text: str, headers: Mapping[str, str], secret: str | None, with_calls: dict[str, Any] | UnsetType
) -> Completion:
    choice = reply.choices[0] if reply.choices else _Choice()
    if is_cut_off(str(choice.native_finish_reason)):
        choice.finish_reason = "length"
    failure = reply.error or choice.error
    filtered = (choice.finish_reason or "").lower().startswith(_FILTERED_REASONS) or _is_filtered(json.dumps(failure))
    if failure and not filtered:
        raise status_error(
            _status_in(failure), f"Error inside a reply of status 200: {json.dumps(failure)}", headers, secret
        )
    if choice.finish_reason in _FAILED_REASONS and not filtered:
        raise ServiceError("server_error", f'The server gave up, with the finish reason "{choice.finish_reason}".')
    answer, reasoning, refused = _texts_of(choice.message or _Message(), secret)
    has_answer = unwrap(answer) and not is_still_thinking(answer)
    if not (has_answer or with_calls or refused or filtered or is_cut_off(choice.finish_reason)):
        raise ServiceError("bad_reply", storable(f"The reply holds no answer: {text}", secret))
    return Completion(
        text=without_secret(answer, secret),
        finish_reason=optional_text(choice.finish_reason, secret),
        model=optional_text(reply.model, secret),
        request_id=optional_text(headers.get("x-request-id") or headers.get("request-id"), secret),
        usage=_token_usage(reply.usage),
        reasoning=optional_text(reasoning or None, secret),
        refusal=optional_text(refused or (_FILTER_MESSAGE if filtered else None), secret),
        message=UNSET if refused or filtered else with_calls,
    )


def _status_in(failure: Any) -> int:
    fields = failure if isinstance(failure, dict) else {}
    names = [str(fields.get(key)) for key in ("code", "status", "type")]
    if status := next((name for name in names if re.fullmatch(r"[45][0-9][0-9]", name)), None):
        return int(status)
    return 429 if any("rate_limit" in name for name in names) else 502


def _texts_of(message: _Message, secret: str | None) -> tuple[str, str, str]:
    """Split a message into its answer, its reasoning and its refusal."""
    answer = ""
    reasoning = next((text for text in (message.reasoning_content, message.reasoning) if isinstance(text, str)), "")
    refused = message.refusal or ""
    for part in _as_parts(message.content):
        if part.type in ("text", "output_text") and part.text is not None:
            answer += part.text
        elif part.type in _REASONING_PARTS:
            reasoning += "".join(thought.text or "" for thought in _as_parts(part.thinking or part.text))
        elif part.type == "refusal" and part.refusal:
            refused += part.refusal
        else:
            raise ServiceError("bad_reply", storable(f'A part of type "{part.type}" is not understood.', secret))
    answer = _RAW_END.sub("", answer.removeprefix("\ufeff"))
    if thought := _RAW_REASONING.match(answer):
        return answer[thought.end() :], reasoning + thought[0], refused
    return answer, reasoning, refused


def _as_parts(content: str | list[_Part] | None) -> list[_Part]:
    return [_Part("text", content)] if isinstance(content, str) else content or []


def _options_of(settings: Chat) -> dict[str, Any]:
    options = {
        "temperature": None if settings.temperature == "default" else settings.temperature,
        "reasoning_effort": settings.reasoning_effort,
    }
    return {key: value for key, value in options.items() if value is not None} | settings.extra_body


def _format_of(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}


def batch_line(name: str, settings: Chat, messages: ChatMessages, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return a request as a line of a file for OpenAI's batch API."""
    limits = {"max_tokens": settings.max_tokens, "max_completion_tokens": settings.max_completion_tokens}
    body = {"model": settings.model_name, "messages": messages, **_options_of(settings)}
    body |= {key: limit for key, limit in limits.items() if limit}
    body |= {"response_format": _format_of(schema)} if settings.json_schema else {}
    return {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}


class _BatchResponse(msgspec.Struct):
    body: Any
    status_code: int = 200


class BatchReply(msgspec.Struct):
    """A line of a file that OpenAI's batch API gives back."""

    custom_id: str
    response: _BatchResponse | None = None
    error: Any = None

    def completion(self) -> Completion:
        if self.error or self.response is None or self.response.status_code != 200:
            said = json.dumps(self.error or (self.response and self.response.body))
            raise ServiceError("server_error", storable(f"The request failed: {said}", None))
        return read_completion(json.dumps(self.response.body), {}, None)


class ChatModel:
    """A chat model. Unless the settings fix a token limit, a reply that is cut off is retried with a higher one."""

    def __init__(
        self,
        settings: Chat,
        proxy: str | None = None,
        *,
        first_limit: int = FIRST_TOKEN_LIMIT,
        limit_key: str = "max_tokens",
        secret: str | None = None,
    ) -> None:
        """`first_limit` and `limit_key` apply if the settings fix no token limit. `secret` overrides their API key."""
        self.learned = Learned()
        self._settings = settings
        self._client = JsonClient(settings, proxy, secret)
        self._truncation = TruncationCheck(self.learned)
        self._first_limit = settings.token_limit or first_limit
        self._highest_limit = settings.token_limit or max(first_limit, HIGHEST_TOKEN_LIMIT)
        self._limit_key = "max_completion_tokens" if settings.max_completion_tokens else limit_key
        self._options = _options_of(settings)

    def complete(
        self,
        messages: ChatMessages,
        schema: Mapping[str, Any],
        exchange: Exchange | None = None,
        check: Check = lambda completion: None,
        *,
        tools: Tools | None = None,
    ) -> Completion:
        """With `tools`, an empty `schema` is not sent."""
        exchange = exchange or Exchange()
        post = partial(self._post, schema, tools)
        limit = self.learned.token_limit or self._first_limit
        # The highest limit that cut a reply off, with that reply, and the lowest that the server refused.
        reached, cut_off, refused = 0, None, None
        while True:
            try:
                completion = exchange.send(partial(self._ask, messages, post, limit, exchange, check))
            except ServiceError as error:
                if error.kind not in ("rejected", "too_large") or limit == self._first_limit:
                    raise
                refused = limit  # The prompt and the raised limit may not fit the server's window together.
            else:
                if not is_cut_off(completion.finish_reason) and limit > (self.learned.token_limit or self._first_limit):
                    self.learned.token_limit = limit
                # A short reply was not cut off by the token limit, so it gets a second try even at the highest limit.
                may_retry = not (cut_off or self._settings.token_limit) and len(completion.text) < limit
                if not is_cut_off(completion.finish_reason) or (limit == self._highest_limit and not may_retry):
                    return completion
                said = f"The reply was cut off at {limit:,} tokens."
                reached, cut_off = limit, (completion, exchange.set_aside("cut_off", said, completion.usage))
            limit = max(self._first_limit, (reached + refused) // 2) if refused else min(4 * limit, self._highest_limit)
            if refused and cut_off and limit - reached < _SMALLEST_STEP:
                completion, record = cut_off
                check(completion)
                exchange.call.failures.remove(record)
                return completion

    def _ask(self, messages: ChatMessages, post: _Post, limit: int, exchange: Exchange, check: Check) -> Completion:
        def count_tokens(other: ChatMessages) -> int:
            try:
                usage = post(other, _COUNTING_TOKEN_LIMIT).usage
            except ServiceError as error:
                if not error.usage:
                    raise
                usage = error.usage
            exchange.call.check_usage = dict(Counter(exchange.call.check_usage) + Counter(usage))
            return usage.get("input_tokens", 0)

        completion = _marked_if_cut_off(post(messages, limit), limit)
        try:
            self._require_requested_model(completion)
            self._truncation.require_whole(messages, completion.usage.get("input_tokens", 0), count_tokens)
            if limit == self._highest_limit or not is_cut_off(completion.finish_reason):
                check(completion)
        except ServiceError as error:
            error.usage = completion.usage
            raise
        return completion

    def _require_requested_model(self, completion: Completion) -> None:
        """Reject a reply from another model, or a gateway's own notice. A gateway under load may send either."""
        asked, answered = (_bare_name(name or "") for name in (self._settings.model_name, completion.model))
        if answered and (asked in answered or answered in asked):
            self.learned.names_its_model = True
        elif answered and self.learned.names_its_model:
            raise ServiceError("bad_reply", storable(f"Another model answered: {completion.model}.", None))
        is_notice = (
            not (completion.usage or completion.message or "{" in completion.text)
            and len(completion.text) < _LONGEST_NOTICE
        )
        if is_notice and self.learned.prompt_sizes and not (completion.refusal or is_cut_off(completion.finish_reason)):
            raise ServiceError("bad_reply", storable(f"It counted no tokens, and said: {completion.text}", None))

    def _post(self, schema: Mapping[str, Any], tools: Tools | None, messages: ChatMessages, limit: int) -> Completion:
        request = {"model": self._settings.model_name, "messages": messages, self._limit_key: limit, **self._options}
        has_lengths = self._settings.json_schema and not self.learned.refuses_lengths
        if tools:  # `extra_body` may make a weak model use every search.
            choice = request.get("tool_choice", tools.choice) if tools.choice == "auto" else tools.choice
            request |= {"tools": tools.offered, "tool_choice": choice}
        elif "tools" not in request:
            request.pop("tool_choice", None)
        if self._settings.json_schema and (schema or not tools):
            request["response_format"] = _format_of(schema if has_lengths else _without_lengths(schema))
        reply = self._client.post("chat/completions", request)
        text = reply.data.decode(errors="replace")
        if 200 <= reply.status < 300:
            return read_completion(text, reply.headers, self._client.secret, has_tools=bool(tools))
        if reply.status == 400 and _is_filtered(text):
            return Completion(
                "", "content_filter", None, None, {"input_tokens": 0, "output_tokens": 0}, None, _FILTER_MESSAGE
            )
        if reply.status == 400 and has_lengths and any(keyword in text for keyword in _LENGTH_KEYWORDS):
            self.learned.refuses_lengths = True  # Azure's strict mode takes fewer keywords than OpenAI's.
            return self._post(schema, tools, messages, limit)
        raise _error_for(reply, request, self._client.secret)


def _marked_if_cut_off(completion: Completion, limit: int) -> Completion:
    """Mark unfinished JSON as cut off. Some servers say "stop" at the limit, or nothing when a stream breaks."""
    is_at_limit = completion.usage.get("output_tokens") == limit
    if (is_at_limit or completion.finish_reason is None) and not (completion.refusal or completion.message):
        text = unwrap(completion.text)
        if text.count("{") > text.count("}") or (is_at_limit and not text.endswith("}")):
            return replace(completion, finish_reason="length")
    return completion


def _bare_name(name: str) -> str:
    """Normalise a model's name for comparison, such as "openai/GPT-4o:free" to "gpt4o"."""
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
            raise _error_for(reply, request, secret)
        try:
            found = msgspec.json.decode(reply.data, type=_Embeddings)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ServiceError("bad_reply", storable(f"The reply is not understood. {error}", secret)) from None
        vectors = [one.embedding for one in sorted(found.data, key=lambda one: one.index) if one.embedding]
        if len(vectors) != len(request["input"]):
            raise ServiceError("bad_reply", f"It gave {len(vectors)} embeddings for {len(request['input'])} texts.")
        return Embedded(vectors, _token_usage(found.usage))


def _error_for(reply: Reply, request: Mapping[str, Any], secret: str | None) -> ServiceError:
    complaint = reply.data.decode(errors="replace")
    advice = ""
    if reply.status == 404:
        advice = "Check the model's name, and that base_url ends as the server's manual says, often in /v1."
    elif reply.status in (400, 422):
        advice = " ".join(text for key, text in _ADVICE.items() if key in request and key in complaint)
    return status_error(reply.status, f"Status {reply.status}: {complaint}", reply.headers, secret, advice)


def _without_lengths(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {key: _without_lengths(value) for key, value in schema.items() if key not in _LENGTH_KEYWORDS}
