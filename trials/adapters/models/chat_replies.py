"""Reads a chat server's reply of status 200. What is not understood is an error, and never an empty draft."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from trials.adapters.calls import optional_text, token_counts, without_secret
from trials.adapters.failures import refusal, storable
from trials.core.errors import ServiceError
from trials.core.runs.clients import ChatMessages, Completion

# Gateways and overloaded servers report their own failures as the model's reason to stop.
_FAILED = ("error", "insufficient_system_resource", "network_error", "abort")
_FILTERED = ("content_filter", "refusal", "safety")
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
# No context window is this small, so a lower count leaves out a cached part, or is a placeholder.
_SMALLEST_WINDOW = 256
# Tokenizers first split text into runs of letters, of digits and of signs.
_PIECE = re.compile(r"[^\W\d_]+|\d+|[^\w\s]+")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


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
    tool_calls: Any = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Reply(msgspec.Struct):
    choices: list[_Choice] | None = None
    error: Any = None
    model: Any = None
    usage: Any = None


def read_completion(text: str, headers: Mapping[str, str], sent: ChatMessages, secret: str | None) -> Completion:
    try:
        reply = msgspec.convert(json.loads(text), _Reply)
    except msgspec.ValidationError as error:
        raise ServiceError("bad_reply", storable(f"The reply is not understood. {error}: {text}", secret)) from None
    except (ValueError, RecursionError):
        raise ServiceError("bad_reply", "The reply is not JSON. Does base_url end in /v1?") from None
    choice = reply.choices[0] if reply.choices else _Choice()
    if failure := reply.error or choice.error:
        raise refusal(
            _status_in(failure), f"Error inside a reply of status 200: {json.dumps(failure)}", headers, secret
        )
    if choice.finish_reason in _FAILED:
        raise ServiceError("server_error", f'The server gave up, with the finish reason "{choice.finish_reason}".')
    filtered = (choice.finish_reason or "").lower().startswith(_FILTERED)
    message = choice.message or _Message()
    if not (choice.message or filtered) or (message.tool_calls and not message.content):
        raise ServiceError("bad_reply", storable(f"The reply holds no answer: {text}", secret))
    usage = reply.usage if isinstance(reply.usage, dict) else {}
    _require_whole_prompt(usage, sent)
    answer, reasoning, refused = _texts_of(message, secret)
    return Completion(
        text=without_secret(answer, secret),
        finish_reason=optional_text(choice.finish_reason, secret),
        model=optional_text(reply.model, secret),
        request_id=optional_text(headers.get("x-request-id") or headers.get("request-id"), secret),
        usage=token_counts(usage.get("prompt_tokens"), usage.get("completion_tokens")),
        reasoning=optional_text(reasoning or None, secret),
        refusal=optional_text(refused or ("The provider's filter stopped the reply." if filtered else None), secret),
    )


def _status_in(failure: Any) -> int:
    fields = failure if isinstance(failure, dict) else {}
    names = [str(fields.get(key)) for key in ("code", "status", "type")]
    if status := next((name for name in names if re.fullmatch(r"[45][0-9][0-9]", name)), None):
        return int(status)
    return 429 if any("rate_limit" in name for name in names) else 502


def _texts_of(message: _Message, secret: str | None) -> tuple[str, str, str]:
    """The answer, the reasoning and the refusal."""
    answer = ""
    reasoning = next((text for text in (message.reasoning_content, message.reasoning) if isinstance(text, str)), "")
    refused = message.refusal or ""
    for part in _as_parts(message.content):
        if part.type in ("text", "output_text") and part.text is not None:
            answer += part.text
        elif part.type in _THOUGHTS:
            reasoning += "".join(thought.text or "" for thought in _as_parts(part.thinking or part.text))
        elif part.type == "refusal" and part.refusal:
            refused += part.refusal
        else:
            raise ServiceError("bad_reply", storable(f'A part of type "{part.type}" is not understood.', secret))
    return answer, reasoning, refused


def _as_parts(content: str | list[_Part] | None) -> list[_Part]:
    return [_Part("text", content)] if isinstance(content, str) else content or []


def _require_whole_prompt(usage: dict[str, Any], sent: ChatMessages) -> None:
    """Some servers, such as Ollama, drop the start of a long prompt and answer all the same."""
    tokens = _prompt_tokens(usage)
    if tokens < _SMALLEST_WINDOW:
        return
    words = sum(_fewest_tokens(message["content"]) for message in sent)
    # A count that is exactly a usual size of window is suspect, so a closer estimate is then trusted.
    fills_a_window = tokens % 1024 == 0 and tokens < sum(len(_PIECE.findall(message["content"])) for message in sent)
    is_too_few = tokens < 0.9 * words
    if is_too_few or fills_a_window:
        why = "" if is_too_few else ", which is just the size of a context window"
        raise ServiceError(
            "truncated",
            f"The prompt was truncated: it has {words:,} words, and the server read {tokens:,} tokens{why}. "
            "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH) to avoid the truncation.",
        )


def _fewest_tokens(text: str) -> int:
    """A word is at least one token. So are four characters of a script that has no spaces."""
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 4)


def _prompt_tokens(usage: dict[str, Any]) -> int:
    """With any that the server took from its cache, and counted apart."""

    def count(counts: Any, key: str) -> int:
        found = counts.get(key) if isinstance(counts, dict) else None
        return found if isinstance(found, int) else 0

    tokens = count(usage, "prompt_tokens")
    cached = max(count(usage.get("prompt_tokens_details"), "cached_tokens"), count(usage, "prompt_cache_hit_tokens"))
    if cached > tokens:  # Most servers include these, and then there cannot be more of them.
        tokens += cached
    return tokens + count(usage, "cache_read_input_tokens") + count(usage, "cache_creation_input_tokens")
