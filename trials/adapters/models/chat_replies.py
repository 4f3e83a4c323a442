"""Reads a chat server's reply of status 200. What is not understood is an error, and never an empty draft."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from trials.adapters.calls import optional_text, usage_in, without_secret
from trials.adapters.failures import refusal, storable
from trials.core.errors import ServiceError
from trials.core.formats.text import is_still_thinking, unwrap
from trials.core.runs.calling import Completion
from trials.core.runs.trace import is_cut_off

# Gateways and overloaded servers report their own failures as the model's reason to stop.
_FAILED = ("error", "insufficient_system_resource", "network_error", "abort")
_FILTERED = ("content_filter", "refusal", "safety")
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
# What a server leaves in the content when it does not parse its model's template.
_RAW_REASONING = re.compile(
    r"\s*(?:\[THINK\].*?\[/THINK\]|<(thought|thinking|reasoning)>.*?</\1>|<\|.*<\|channel\|>final<\|message\|>)",
    re.DOTALL,
)
_RAW_END = re.compile(r"(<\|(im_end|eot_id|end|return|endoftext)\|>|<end_of_turn>|</s>)\s*$")
FILTERED = "The provider's filter stopped the reply."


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


def read_completion(text: str, headers: Mapping[str, str], secret: str | None) -> Completion:
    try:
        reply = msgspec.convert(json.loads(text), _Reply)
    except msgspec.ValidationError as error:
        raise ServiceError("bad_reply", storable(f"The reply is not understood. {error}: {text}", secret)) from None
    except (ValueError, RecursionError):
        raise ServiceError("bad_reply", "The reply is not JSON. Does base_url end in /v1?") from None
    try:
        return _completion_in(reply, text, headers, secret)
    except ServiceError as error:
        error.usage = counted(reply.usage)
        raise


def counted(usage: Any) -> dict[str, int]:
    """No prompt has 0 tokens, so a server that says so has not counted."""
    counts = usage_in(usage)
    return {} if counts.get("input_tokens") == 0 else counts


def is_filtered(body: str) -> bool:
    """Whether an error's body says that a content filter stopped the prompt, as Azure's does."""
    return bool(re.search(r'"code"\s*:\s*"(content_filter|content_policy_violation)"', body))


def _completion_in(reply: _Reply, text: str, headers: Mapping[str, str], secret: str | None) -> Completion:
    choice = reply.choices[0] if reply.choices else _Choice()
    if is_cut_off(str(choice.native_finish_reason)):
        choice.finish_reason = "length"
    failure = reply.error or choice.error
    filtered = (choice.finish_reason or "").lower().startswith(_FILTERED) or is_filtered(json.dumps(failure))
    if failure and not filtered:
        raise refusal(
            _status_in(failure), f"Error inside a reply of status 200: {json.dumps(failure)}", headers, secret
        )
    if choice.finish_reason in _FAILED and not filtered:
        raise ServiceError("server_error", f'The server gave up, with the finish reason "{choice.finish_reason}".')
    answer, reasoning, refused = _texts_of(choice.message or _Message(), secret)
    has_answer = unwrap(answer) and not is_still_thinking(answer)
    if not (has_answer or refused or filtered or is_cut_off(choice.finish_reason)):
        raise ServiceError("bad_reply", storable(f"The reply holds no answer: {text}", secret))
    return Completion(
        text=without_secret(answer, secret),
        finish_reason=optional_text(choice.finish_reason, secret),
        model=optional_text(reply.model, secret),
        request_id=optional_text(headers.get("x-request-id") or headers.get("request-id"), secret),
        usage=counted(reply.usage),
        reasoning=optional_text(reasoning or None, secret),
        refusal=optional_text(refused or (FILTERED if filtered else None), secret),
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
    answer = _RAW_END.sub("", answer.removeprefix("\ufeff"))
    if thought := _RAW_REASONING.match(answer):
        return answer[thought.end() :], reasoning + thought[0], refused
    return answer, reasoning, refused


def _as_parts(content: str | list[_Part] | None) -> list[_Part]:
    return [_Part("text", content)] if isinstance(content, str) else content or []
