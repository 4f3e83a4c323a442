"""Any OpenAI-compatible chat endpoint, through OpenAI's client."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import openai

from trials.adapters.calls import as_service_error, optional_text, secret_of, token_counts, within
from trials.core.errors import ServiceError
from trials.core.runs.clients import ChatMessages, Completion
from trials.core.runs.settings import Chat


@lru_cache(maxsize=8)
def _client(base_url: str | None, secret: str | None, timeout: float) -> openai.OpenAI:
    # Left unset, the key and the account's ids would be read from OPENAI_* and sent to whatever address this is.
    no_account = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
    options: dict[str, Any] = {"timeout": timeout, "max_retries": 0, "default_headers": no_account}
    return openai.OpenAI(base_url=base_url, api_key=secret or "none", **options)


class ChatModel:
    def __init__(self, settings: Chat) -> None:
        self._settings = settings
        self._secret = secret_of(settings)
        # Built here, so that its cost is in no trial's time.
        self._completions = _client(settings.base_url, self._secret, settings.timeout).chat.completions

    def complete(self, messages: ChatMessages, schema: Mapping[str, Any]) -> Completion:
        settings = self._settings
        secret = self._secret
        request: dict[str, Any] = {"temperature": settings.temperature, "max_tokens": settings.max_tokens}
        if settings.json_schema:
            form = {"name": "answer", "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        with as_service_error(secret):
            request |= {"model": settings.model_name, "messages": list(messages)}
            reply = within(settings.timeout, lambda: self._completions.create(**request))
            if not getattr(reply, "choices", None):
                raise ServiceError("bad_reply", "The reply holds no choices. Does base_url end in /v1?")
            choice = reply.choices[0]
            usage = reply.usage
            return Completion(
                text=optional_text(choice.message.content, secret) or "",
                finish_reason=optional_text(choice.finish_reason, secret),
                model=optional_text(reply.model, secret),
                request_id=optional_text(getattr(reply, "_request_id", None), secret),
                usage=token_counts(getattr(usage, "prompt_tokens", None), getattr(usage, "completion_tokens", None)),
            )
