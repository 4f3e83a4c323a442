"""A sweep is a protocol that lists several models or caps. It expands into an ordinary protocol for each pair."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any

import msgspec
from msgspec.structs import fields

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.memory.packet import MAX_WORD_CAP
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import MODEL, ModelSettings
from trials.core.tasks.registry import protocol_of_any_task, read_run_protocol

MOST_LISTED = 20
MOST_RUNS = 100
_CAP = "word_cap"
_LISTED = msgspec.Meta(min_length=1, max_length=MOST_LISTED)
_Cap = Annotated[int, msgspec.Meta(ge=1, le=MAX_WORD_CAP)]
_Models = Annotated[list[ModelSettings], _LISTED]
_Caps = Annotated[list[_Cap], _LISTED]


def read_sweep(document: Any) -> list[RunProtocol]:
    """Model by model as listed, and for each from the smallest cap up. A plain protocol gives one."""
    swept: dict[str, list[Any]] = {}
    if isinstance(document, dict) and isinstance(models := document.get(MODEL), list):
        jsontext.convert(models, _Models, f"$.{MODEL}")  # So that a fault is named with its place in the list.
        swept[MODEL] = models
    if isinstance(document, dict) and isinstance(caps := document.get(_CAP), list):
        swept[_CAP] = sorted(jsontext.convert(caps, _Caps, f"$.{_CAP}"))
        if len(set(caps)) < len(caps):
            raise InputError(f"$.{_CAP}: a cap is listed twice.")
    settings = [dict(zip(swept, values, strict=True)) for values in product(*swept.values())]
    if len(settings) > MOST_RUNS:
        raise InputError(f"Those models and caps make {len(settings)} runs. The limit is {MOST_RUNS}.")
    return [read_run_protocol(document | setting if setting else document) for setting in settings]


def require_comparable(protocols: Sequence[RunProtocol]) -> None:
    """Of a sweep's completed protocols."""
    seen = set()
    for protocol in protocols:
        place = protocol.model.shown_name, protocol.cap
        if place in seen:
            raise InputError(f"$.{MODEL}: two models are called {quoted(place[0])}. Give each a name of its own.")
        seen.add(place)
        for name, memory in protocol.outside_memories().items():
            if memory != protocols[0].outside_memories()[name]:
                raise InputError(
                    f"The memory {name} would use each model in turn, so the models would not read the same packets. "
                    "Give it a base_url and a model of its own."
                )


def sweep_of_any_task(name: str = "Sweep") -> type[Any]:
    """For a schema."""
    widened = {MODEL: ModelSettings | _Models, _CAP: _Cap | _Caps}
    return protocol_of_any_task(name, widened)


def what_differs(protocol: RunProtocol, other: RunProtocol) -> dict[str, Any]:
    """The values that `protocol` has and `other` has not, by attribute."""
    names = (field.name for field in fields(protocol))
    return {name: getattr(protocol, name) for name in names if getattr(protocol, name) != getattr(other, name)}
