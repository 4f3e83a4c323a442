"""Reads what release 0.1 stored of a run. These tables describe that release, so they never change."""

from typing import Any

from msgspec.structs import replace

from trials.core.runs.protocol import RunProtocol

# Release 0.1 stored both tasks' keys in a protocol, but hashed it without the other task's.
_OTHER_TASKS_KEYS = {
    "recall": ("corpus", "arms", "word_cap", "gates"),
    "revision": ("suite", "source", "encoding", "modes", "memory"),
}
_TOKEN_LIMIT = 1024
_OUTCOMES = ("target", "control", "action_only", "support_in_packet")


def as_hashed(frozen: dict[str, Any]) -> dict[str, Any]:
    unused = _OTHER_TASKS_KEYS[frozen["protocol"]["task"]]
    return frozen | {"protocol": {key: value for key, value in frozen["protocol"].items() if key not in unused}}


def with_metrics(result: dict[str, Any]) -> dict[str, Any]:
    if result["score"] is not None:
        return result | {"metrics": {name: result["score"][name] for name in _OUTCOMES}}
    return result | {"metrics": {"known" if result["known"] else "null": int(result["success"])}}


def with_old_token_limit(today: RunProtocol, frozen: RunProtocol) -> RunProtocol:
    """Restore release 0.1's token limit for an `llm` reviewer, which did not inherit the model's."""
    if not (today.reviewer and frozen.reviewer) or today.reviewer.max_tokens != today.model.max_tokens:
        return today
    limit = _TOKEN_LIMIT if frozen.reviewer.max_tokens == _TOKEN_LIMIT else today.reviewer.max_tokens
    return replace(today, reviewer=replace(today.reviewer, max_tokens=limit))
