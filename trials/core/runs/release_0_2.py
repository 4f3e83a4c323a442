"""Lets a run that release 0.2 or 0.1 froze resume with the defaults of its time. These tables never change."""

from typing import Any

import msgspec
from msgspec.structs import fields, replace

# By key: the default then, and the default since.
_CHANGED_DEFAULTS = {"retries": (0, 2), "unwrap": (False, True), "max_tokens": (1024, None), "batch": (1, 20)}


def with_its_defaults(today: Any, frozen: Any, key: str = "") -> Any:
    """Today's reading of a protocol, with each changed default put back wherever the frozen protocol has it."""
    if isinstance(today, msgspec.Struct) and type(today) is type(frozen):
        names = (field.name for field in fields(today))
        return replace(today, **{n: with_its_defaults(getattr(today, n), getattr(frozen, n), n) for n in names})
    if key == "memories":
        return {name: with_its_defaults(memory, frozen.get(name)) for name, memory in today.items()}
    return frozen if _CHANGED_DEFAULTS.get(key) == (frozen, today) else today
