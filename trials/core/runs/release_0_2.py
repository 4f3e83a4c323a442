"""Reads the runs that releases 0.2 and 0.1 stored, and resumes them with the defaults of their time."""

from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import fields, replace

from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.protocol import RunProtocol

# The old and the current default, by key.
_CHANGED_DEFAULTS = {"retries": (0, 2), "unwrap": (False, True), "max_tokens": (1024, None), "batch": (1, 20)}
_RENAMED_METRICS = {"known": "known_successes", "null": "null_successes"}


def with_old_defaults(today: Any, frozen: Any, key: str = "") -> Any:
    """Return `today` with each changed default put back wherever the frozen protocol has the old value."""
    if isinstance(today, MemorySettings) and isinstance(frozen, MemorySettings) and today.kind == "builtin":
        today = replace(today, api_key_env=frozen.api_key_env)  # Release 0.2 allowed this key, and ignored it.
    if isinstance(today, msgspec.Struct) and type(today) is type(frozen):
        names = (field.name for field in fields(today))
        return replace(today, **{n: with_old_defaults(getattr(today, n), getattr(frozen, n), n) for n in names})
    if key == "memories":
        return {name: with_old_defaults(memory, frozen.get(name)) for name, memory in today.items()}
    return frozen if _CHANGED_DEFAULTS.get(key) == (frozen, today) else today


def without_newer_keys(today: RunProtocol) -> RunProtocol:
    """Unset the keys that release 0.2 lacked, and that a run gets today even if its protocol does not state them.

    A freeze fills in `search`, and a migration has added `shows_originals` to some endpoints.
    """
    memories = {
        name: replace(memory, shows_originals=UNSET) if memory.endpoint else memory
        for name, memory in today.memories.items()
    }
    return replace(today, memories=memories, search=None)


def as_todays_summary(summary: dict[str, Any]) -> dict[str, Any]:
    return {"spaces_left" if key == "banks_left" else key: value for key, value in summary.items()}


def as_todays_estimates(estimates: dict[str, Any]) -> dict[str, Any]:
    """Rename the metrics in a recall run's report.json. A bundle may hold anything, so odd shapes pass unchanged."""
    arms = estimates.get("arms")
    for arm in arms if isinstance(arms, list) else ():
        if isinstance(arm, dict) and isinstance(outcomes := arm.get("outcomes"), dict):
            arm["outcomes"] = {_RENAMED_METRICS.get(name, name): rate for name, rate in outcomes.items()}
    return estimates
