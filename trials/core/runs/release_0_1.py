"""Reads what release 0.1 stored of a run. These tables describe that release, so they never change."""

from typing import Any

# It stored the keys of both tasks in a protocol, and hashed it without these.
_OTHER_TASKS_KEYS = {
    "recall": ("corpus", "arms", "word_cap", "gates"),
    "revision": ("suite", "source", "encoding", "modes", "memory"),
}
_OUTCOMES = ("target", "control", "action_only", "support_in_packet")


def as_hashed(frozen: dict[str, Any]) -> dict[str, Any]:
    unused = _OTHER_TASKS_KEYS[frozen["protocol"]["task"]]
    return frozen | {"protocol": {key: value for key, value in frozen["protocol"].items() if key not in unused}}


def with_metrics(result: dict[str, Any]) -> dict[str, Any]:
    if result["score"] is not None:
        return result | {"metrics": {name: result["score"][name] for name in _OUTCOMES}}
    return result | {"metrics": {"known" if result["known"] else "null": int(result["success"])}}
