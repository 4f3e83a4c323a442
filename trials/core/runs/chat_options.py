"""The defaults of a chat endpoint that depend on other keys, and what is wrong with its options."""

import json
import re
from collections.abc import Iterator

from msgspec.structs import replace

from trials.core.errors import quoted
from trials.core.runs.settings import Chat, ReviewerSettings

MAX_EXTRA_BODY_CHARS = 16_000
_SECRET = re.compile(r'(?i)(api[_-]?key|access[_-]?(key|token)|authorization|password|secret)": "[^"]{8}')
_OWN_KEYS = ("temperature", "max_tokens", "max_completion_tokens", "reasoning_effort")
# With one of these, the report would describe another request than the one that was sent, or publish a secret.
_RESERVED_KEYS = ("model", "models", "messages", "response_format", "stream", "n", "api_key", "api_base", "base_url")


def completed_reviewer(reviewer: ReviewerSettings, model: Chat) -> ReviewerSettings:
    if reviewer.kind == "jev":
        key = reviewer.api_key_env or "TYPESAFE_API_KEY"
        reviewer = replace(reviewer, model_name=reviewer.model_name or "jev-latest", api_key_env=key)
    else:
        reviewer = _inheriting(reviewer, model)
    return replace(reviewer, temperature=reviewer.temperature or 0.0)


def _inheriting(reviewer: ReviewerSettings, model: Chat) -> ReviewerSettings:
    """Any `llm` reviewer gets the model's token limit. The same model also gets what it needs in order to run."""
    if reviewer.base_url is None:
        server = {"endpoint": model.endpoint, "base_url": model.base_url, "api_key_env": model.api_key_env}
        reviewer = replace(reviewer, model_name=reviewer.model_name or model.model_name, **server)
    if reviewer.token_limit is None and reviewer.base_url == model.base_url:
        reviewer = replace(reviewer, max_tokens=model.max_tokens, max_completion_tokens=model.max_completion_tokens)
    elif reviewer.token_limit is None:
        reviewer = replace(reviewer, max_tokens=model.token_limit)
    if (reviewer.base_url, reviewer.model_name) != (model.base_url, model.model_name):
        return reviewer
    if reviewer.temperature is None and model.temperature == "default":
        reviewer = replace(reviewer, temperature="default")
    return replace(
        reviewer,
        reasoning_effort=reviewer.reasoning_effort or model.reasoning_effort,
        extra_body=reviewer.extra_body or model.extra_body,
        price=reviewer.price or model.price,
    )


def chat_faults(chat: Chat) -> Iterator[str]:
    if not (chat.model_name and chat.model_name.isprintable()):
        yield "model: give the model's name."
    if chat.max_tokens and chat.max_completion_tokens:
        yield "max_completion_tokens: give it or max_tokens, and not both."
    for key in chat.extra_body:
        if key in _OWN_KEYS:
            yield f"extra_body: {key} is a key of its own. Write it beside extra_body."
        elif key in _RESERVED_KEYS:
            yield f"extra_body: it may not hold {quoted(key)}, which the bench sets or must control."
    try:
        text = json.dumps(chat.extra_body, allow_nan=False)
        if _SECRET.search(text):
            yield "extra_body: a protocol is published, so it may hold no secret. Name a key's variable in api_key_env."
        if len(text) > MAX_EXTRA_BODY_CHARS:
            yield f"extra_body: it is over the limit of {MAX_EXTRA_BODY_CHARS:,} characters."
    except (TypeError, ValueError, RecursionError):
        yield "extra_body: it holds a value that JSON cannot, such as a date or nan."
