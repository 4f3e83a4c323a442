"""Turns what a person asked for into all that a run freezes. Nothing is stored here."""

import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import fields, replace

from trials.core.errors import InputError, quoted
from trials.core.runs.frozen import Frozen
from trials.core.runs.memory_options import completed_memory
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import (
    JEV_ADDRESS_VARIABLE,
    MODEL,
    SERVICE_NAMES,
    Chat,
    MemorySettings,
    ReviewerSettings,
    Service,
)
from trials.core.tasks.registry import read_run_protocol
from trials.models import Endpoint, User
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Resolved

S = TypeVar("S", bound=Service)

_ADMINS_ALONE = ("base_url", "api_key_env", "model")
# All that a person may say of a memory.
_OF_A_MEMORY = ("endpoint", "kind", "timeout", "retries", "keep_banks")
# For each service, the kinds of endpoint that can be it, and what the protocol then calls it.
_KINDS: dict[str, dict[str, str | None]] = {
    MODEL: {"chat": None},
    "memory": dict(Endpoint.MEMORY_KINDS),
    "reviewer": {"chat": "llm", "jev": "jev"},
}


def for_person(person: User, document: Any) -> Resolved:
    """From the browser or the API: no address, no variable's name and no path may be given."""
    protocol = read_run_protocol(document)
    for name, service in protocol.stated_services().items():
        stated = msgspec.to_builtins(service)
        if forbidden := [key for key in _ADMINS_ALONE if stated.get(key) is not None]:
            raise InputError(f'$.{name}.{forbidden[0]}: only an admin sets this. Give {{"endpoint": NAME}} instead.')
    _require_registered_memories(protocol)
    protocol = _with_endpoints(protocol)
    reviewer = protocol.services().get("reviewer")
    if isinstance(reviewer, ReviewerSettings) and not reviewer.endpoint and reviewer.kind != "llm":
        raise InputError('$.reviewer: these modes need one. Give {"endpoint": NAME}, or leave those modes out.')
    if protocol.model.endpoint is None:
        raise InputError(f'$.{MODEL}: give {{"endpoint": NAME}}.')
    return store_for(protocol.task).resolve(protocol.completed(), person, None)


def _require_registered_memories(protocol: RunProtocol) -> None:
    advice = "only an admin describes a memory."
    if protocol.memories:
        raise InputError(f"$.memories: {advice} List a registered one in arms instead.")
    if isinstance(memory := protocol.stated_services().get("memory"), MemorySettings):
        own = [f.encode_name for f in fields(memory) if getattr(memory, f.name) != f.default]
        forbidden = [key for key in own if key not in _OF_A_MEMORY]
        if forbidden or (memory.kind != "builtin" and not memory.endpoint):
            raise InputError(f'$.memory.{(forbidden or ["kind"])[0]}: {advice} Give {{"endpoint": NAME}} instead.')


def for_command(document: Any, folder: Path) -> Resolved:
    """From a file, whose paths are relative to `folder`."""
    protocol = _with_endpoints(read_run_protocol(document)).completed()
    reviewer = protocol.reviewer
    if reviewer and reviewer.base_url is None and (address := os.environ.get(JEV_ADDRESS_VARIABLE, "").strip()):
        # Written into the protocol, so that what is frozen shows where the calls go.
        protocol = replace(protocol, reviewer=replace(reviewer, base_url=address)).completed()
    return store_for(protocol.task).resolve(protocol, None, folder)


def afresh(frozen: Frozen) -> Frozen:
    """What a frozen run would be if it were made now, from today's endpoints, prompts and arms."""
    store = store_for(frozen.protocol.task)
    return store.frozen_today(_with_endpoints(frozen.protocol).completed(), frozen.material)


def _with_endpoints(protocol: RunProtocol) -> RunProtocol:
    attributes = {field.encode_name: field.name for field in fields(protocol)}
    filled = {attributes[key]: _filled(key, service) for key, service in protocol.stated_services().items()}
    memories = {
        name: _as_registered(memory, _endpoint("memory", memory))
        for name, memory in protocol.memories.items()
        if memory.endpoint
    }
    return replace(protocol, memories=protocol.memories | memories, **filled)


def _filled(name: str, service: S) -> S:
    if service.endpoint is None:
        return service
    endpoint = _endpoint(name, service)
    # Under the recall modes, a Hindsight endpoint gives only its address, as it always has.
    if isinstance(service, MemorySettings) and endpoint.kind != Endpoint.Kind.HINDSIGHT:
        return _as_registered(service, endpoint)  # type: ignore[return-value]
    changes: dict[str, Any] = {"base_url": endpoint.base_url or None, "api_key_env": endpoint.api_key_env or None}
    if isinstance(service, Chat):
        changes["model_name"] = endpoint.model or None
    if kind := _KINDS[name][endpoint.kind]:
        changes["kind"] = kind
    return replace(service, **changes)


def _endpoint(name: str, service: Service) -> Endpoint:
    usable = {endpoint.name: endpoint for endpoint in Endpoint.objects.filter(in_use=True, kind__in=_KINDS[name])}
    if service.endpoint not in usable:
        offered = (
            f"Those that can are: {', '.join(usable)}." if usable else "An admin registers them in the admin site."
        )
        named = quoted(service.endpoint or "")
        raise InputError(f"$.{name}.endpoint: no endpoint {named} can be the {SERVICE_NAMES[name]}. {offered}")
    return usable[service.endpoint]


def _as_registered(memory: MemorySettings, endpoint: Endpoint) -> MemorySettings:
    """The protocol's own time-out and retries count, where it states them."""
    usual = MemorySettings()
    own = {key: value for key in ("timeout", "retries") if (value := getattr(memory, key)) != getattr(usual, key)}
    settings = replace(endpoint.memory_settings, endpoint=endpoint.name, keep_banks=memory.keep_banks, **own)
    return completed_memory(endpoint.name, settings)
