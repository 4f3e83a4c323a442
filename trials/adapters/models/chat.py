"""Any OpenAI-compatible chat endpoint.

The `openai` package is not used. It adds headers from the environment, and takes in a reply of any shape.
"""

from collections.abc import Mapping
from typing import Any

from trials.adapters.failures import refusal
from trials.adapters.json_client import JsonClient
from trials.adapters.models.chat_replies import read_completion
from trials.core.runs.clients import ChatMessages, Completion
from trials.core.runs.settings import Chat

# For a server's complaint about a key that was sent: what to write in the protocol.
_ADVICE = {
    "max_tokens": "If the model takes no max_tokens, set max_completion_tokens in its place.",
    "max_completion_tokens": "If the server takes no max_completion_tokens, set max_tokens in its place.",
    "temperature": 'To send no temperature, set temperature = "default".',
    "reasoning_effort": "Change reasoning_effort, or leave it out.",
    "response_format": "To send no response_format, set json_schema = false.",
}


class ChatModel:
    def __init__(self, settings: Chat, proxy: str | None = None) -> None:
        self._settings = settings
        self._client = JsonClient(settings, proxy)
        options = {
            "temperature": None if settings.temperature == "default" else settings.temperature,
            "max_tokens": settings.max_tokens,
            "max_completion_tokens": settings.max_completion_tokens,
            "reasoning_effort": settings.reasoning_effort,
        }
        self._options = {key: value for key, value in options.items() if value is not None} | settings.extra_body

    def complete(self, messages: ChatMessages, schema: Mapping[str, Any]) -> Completion:
        request = {"model": self._settings.model_name, "messages": messages, **self._options}
        if self._settings.json_schema:
            form = {"name": "answer", "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        reply = self._client.post("chat/completions", request)
        text = reply.data.decode(errors="replace")
        if not 200 <= reply.status < 300:
            advice = _advice(reply.status, text, request)
            raise refusal(reply.status, f"Status {reply.status}: {text}", reply.headers, self._client.secret, advice)
        return read_completion(text, reply.headers, messages, self._client.secret)


def _advice(status: int, complaint: str, request: Mapping[str, Any]) -> str:
    if status == 404:
        return "Check the model's name, and that base_url ends as the server's manual says, often in /v1."
    named = [advice for key, advice in _ADVICE.items() if key in request and key in complaint]
    return " ".join(named) if status in (400, 422) else ""
