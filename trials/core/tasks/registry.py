"""The registry of tasks, and parsers for the documents whose type depends on the task.

Those are protocols, frozen runs and sweeps. A sweep is a protocol that lists several models, caps or searches.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import FieldInfo, fields

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.memory.packet import MAX_WORD_CAP
from trials.core.memory.search import SEARCHES, Search
from trials.core.runs.frozen import Frozen, Prompts
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import MODEL, ModelSettings, Price
from trials.core.tasks.recall.conversations.task import ConversationTask
from trials.core.tasks.recall.task import RecallTask
from trials.core.tasks.revision.task import RevisionTask
from trials.core.tasks.task import Sample, Task, limited

TASKS: dict[str, Task[Any, Any]] = {task.name: task for task in (RecallTask(), RevisionTask(), ConversationTask())}
DEFAULT_TASK = RecallTask.name

MOST_LISTED = 20
_MAX_RUNS = 100
_CAP = "word_cap"
_LISTED = msgspec.Meta(min_length=1, max_length=MOST_LISTED)
_Cap = Annotated[int, msgspec.Meta(ge=1, le=MAX_WORD_CAP)]
_Models = Annotated[list[ModelSettings], _LISTED]
_Caps = Annotated[list[_Cap], _LISTED]
_SEARCH = "search"
_Searches = Annotated[list[Search], _LISTED]


class _TaskKey(msgspec.Struct):
    task: str = DEFAULT_TASK


def task_of(frozen: Frozen) -> Task[Any, Any]:
    return TASKS[frozen.task]


def protocol_name(task: str) -> str:
    """Return a task's name in protocols. Conversations are "recall" there too: the suite tells the two apart."""
    return RecallTask.name if task == ConversationTask.name else task


def _protocol_tasks() -> dict[str, Task[Any, Any]]:
    """Return the tasks that a protocol can name."""
    return {name: task for name, task in TASKS.items() if protocol_name(name) == name}


def samples_to_run(frozen: Frozen) -> Sequence[Sample[Any, Any]]:
    task = task_of(frozen)
    return limited(task, task.samples(frozen.dataset), frozen.protocol.limit)


def read_run_protocol(document: Any) -> RunProtocol:
    """Parse a protocol, and validate its types. `RunProtocol.completed` does the rest, once endpoints are filled in."""
    name = jsontext.convert(document, _TaskKey).task
    tasks = _protocol_tasks()
    if name not in tasks:
        raise InputError.at("$.task", f"{quoted(name)} is not allowed. It must be one of: {', '.join(tasks)}.")
    if "model" in document:
        raise InputError.at("$.model", f'the model\'s settings go under "{MODEL}", as in [{MODEL}] in TOML.')
    for key in (key for key in document if key not in TASKS[name].protocol_type.__struct_encode_fields__):
        for other in tasks.values():
            if key in other.protocol_type.__struct_encode_fields__:
                raise InputError.at(f"$.{key}", f'this key belongs to task = "{other.name}", and the task is "{name}".')
    return jsontext.convert(document | {"task": name}, TASKS[name].protocol_type)


def read_frozen(content: dict[str, Any]) -> Frozen:
    """Parse the content of a `FrozenRunDocument`. Version 1 had no notices, and one scorer."""
    protocol = read_run_protocol(content.get("protocol"))
    variant = jsontext.convert(content.get("variant", ""), str)
    task = TASKS.get(variant or protocol.task)
    if task is None or protocol_name(task.name) != protocol.task:
        raise InputError.at("$.variant", f"this release knows no {quoted(variant)} for the task {protocol.task}.")
    return Frozen(
        protocol.converted(task.protocol_type),
        jsontext.convert(content.get("prompts"), Prompts),
        jsontext.convert(content.get(protocol.dataset_key), task.dataset_type),
        jsontext.convert(content.get("scorer_version", 1), int),
        task.name,
        jsontext.convert(content.get("notices", ()), tuple[str, ...]),
        jsontext.convert(content.get("memory_versions", {}), dict[str, str]),
        content.get("frozen_version", 1),
        jsontext.convert(content.get("memory_prices", {}), dict[str, Price]),
        jsontext.convert(content.get("searches", {}), dict[str, Search]),
    )


def protocol_of_any_task(name: str = "RunProtocol", types: Mapping[str, Any] | None = None) -> type[Any]:
    """Build one type with the keys of every task, for a JSON schema. `types` overrides the types of some keys."""
    keys: dict[str, Any] = {}
    for field in (field for task in _protocol_tasks().values() for field in fields(task.protocol_type)):
        keys[field.name] = field.name, (types or {}).get(field.encode_name, field.type), _copy_field(field)
    keys["task"] = "task", Literal[tuple(_protocol_tasks())], DEFAULT_TASK
    return msgspec.defstruct(name, list(keys.values()), kw_only=True, forbid_unknown_fields=True)


def _copy_field(field: FieldInfo) -> Any:
    if field.default_factory is not msgspec.NODEFAULT:
        return msgspec.field(default_factory=field.default_factory, name=field.encode_name)
    return msgspec.field(default=field.default, name=field.encode_name)


def read_sweep(document: Any) -> list[RunProtocol]:
    """Expand a sweep into protocols: by search, then by model, and from the smallest cap up. A plain one gives one."""
    swept: dict[str, list[Any]] = {}
    if isinstance(document, dict) and isinstance(searches := document.get(_SEARCH), list):
        swept[_SEARCH] = sorted(jsontext.convert(searches, _Searches, f"$.{_SEARCH}"), key=SEARCHES.index)
        if len(set(searches)) < len(searches):
            raise InputError.at(f"$.{_SEARCH}", "a search is listed twice.")
    if isinstance(document, dict) and isinstance(models := document.get(MODEL), list):
        jsontext.convert(models, _Models, f"$.{MODEL}")  # Validate here, so that a fault's path has the list index.
        swept[MODEL] = models
    if isinstance(document, dict) and isinstance(caps := document.get(_CAP), list):
        swept[_CAP] = sorted(jsontext.convert(caps, _Caps, f"$.{_CAP}"))
        if len(set(caps)) < len(caps):
            raise InputError.at(f"$.{_CAP}", "a cap is listed twice.")
    settings = [dict(zip(swept, values, strict=True)) for values in product(*swept.values())]
    if len(settings) > _MAX_RUNS:
        raise InputError(f"Those models, caps and searches make {len(settings)} runs. The limit is {_MAX_RUNS}.")
    return [read_run_protocol(document | setting if setting else document) for setting in settings]


def require_comparable(protocols: Sequence[RunProtocol]) -> None:
    """Refuse a sweep whose completed protocols have two models of one name, or differ in an outside memory."""
    seen = set()
    for protocol in protocols:
        place = protocol.model.shown_name, protocol.cap, protocol.search
        if place in seen:
            raise InputError.at(f"$.{MODEL}", f"two models are called {quoted(place[0])}. Give each a name of its own.")
        seen.add(place)
        for name, memory in protocol.outside_memories().items():
            if memory != protocols[0].outside_memories()[name]:
                raise InputError(
                    f"The memory {name} would use each model in turn, so the models would not read the same packets. "
                    "Give it a base_url and a model of its own."
                )


def sweep_of_any_task(name: str = "Sweep") -> type[Any]:
    """Build the type of a sweep, for a JSON schema."""
    widened = {MODEL: ModelSettings | _Models, _CAP: _Cap | _Caps, _SEARCH: Search | _Searches | None}
    return protocol_of_any_task(name, widened)


def what_differs(protocol: RunProtocol, other: RunProtocol) -> dict[str, Any]:
    """Return the values of `protocol` that differ in `other`, by attribute name."""
    names = (field.name for field in fields(protocol))
    return {name: getattr(protocol, name) for name in names if getattr(protocol, name) != getattr(other, name)}
