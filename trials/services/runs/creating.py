"""Turns a protocol into frozen runs, and stores them before any call is made. Trials are planned later."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from uuid import UUID, uuid4

import msgspec
from django.db import transaction
from msgspec.structs import fields, replace

from trials.core.errors import Fault, InputError, quoted
from trials.core.memory.arm import SUFFIX
from trials.core.memory.effort import MODEL_PART
from trials.core.memory.search import AGENT
from trials.core.runs import release_0_2
from trials.core.runs.agent import SEARCH_PROMPTS
from trials.core.runs.frozen import EarlierRun, Frozen, read_instructions, this_product, with_instructions
from trials.core.runs.memory_kinds import MEMORY_KINDS, MemorySettings, completed_memory, paid_parts, why_spaces_stay
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import JEV_ADDRESS_VARIABLE, MODEL, SERVICE_NAMES, Chat, Price, ReviewerSettings, Service
from trials.core.runs.spending import SEARCHED, service_name, service_of
from trials.core.studies.schedule import MAX_TRIALS
from trials.core.tasks.registry import read_frozen, read_sweep, require_comparable, task_of, what_differs
from trials.models import Endpoint, FrozenRun, Run, User, log
from trials.services.memories.packets import memories_behind
from trials.services.runs import catalogue, run_queries
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Resolved
from trials.services.runs.stores.suites import upgraded_dataset

_S = TypeVar("_S", bound=Service)

_ADMIN_ONLY_KEYS = ("base_url", "api_key_env", "model")
# The only keys of a memory that a request may set.
_REQUEST_MEMORY_KEYS = ("endpoint", "kind", "timeout", "retries", "keep_banks", "search")
# For each service, the endpoint kinds that can provide it, each with the `kind` that the protocol then gets.
_ENDPOINT_KINDS: dict[str, dict[str, str | None]] = {
    MODEL: {"chat": None},
    "memory": {kind: kind for kind in MEMORY_KINDS},
    "reviewer": {"chat": "llm", "jev": "jev"},
}
# A new run lists all earlier runs on its dataset, and its differences from this many of the latest.
_EARLIER_RUNS_COMPARED = 20


def for_person(person: User, document: Any) -> Resolved:
    """Resolve a protocol from the browser or the API. It may not name an address, an environment variable or a path."""
    return _resolved(list(map(_complete_for_person, read_sweep(document))), person, None)


def _complete_for_person(protocol: RunProtocol) -> RunProtocol:
    if protocol.instructions is not None:
        raise InputError.at("$.instructions", "it names a file, so only `revbench run` takes it.")
    for name, service in protocol.stated_services().items():
        stated = msgspec.to_builtins(service)
        if forbidden := [key for key in _ADMIN_ONLY_KEYS if stated.get(key) is not None]:
            raise InputError.at(f"$.{name}.{forbidden[0]}", 'only an admin sets this. Give {"endpoint": NAME} instead.')
    _require_registered_memories(protocol)
    protocol = _with_endpoints(protocol)
    reviewer = protocol.services().get("reviewer")
    if isinstance(reviewer, ReviewerSettings) and not reviewer.endpoint and reviewer.kind != "llm":
        raise InputError.at("$.reviewer", 'these modes need one. Give {"endpoint": NAME}, or leave those modes out.')
    if protocol.model.endpoint is None:
        raise InputError.at(f"$.{MODEL}", 'give {"endpoint": NAME}.')
    return protocol.completed()


def _require_registered_memories(protocol: RunProtocol) -> None:
    advice = "only an admin describes a memory."
    for name, memory in protocol.memories.items():
        is_installed = memory.kind == "python" and not Endpoint.objects.filter(name=name).exists()
        if _forbidden_keys(memory) or not (memory.endpoint == name or (is_installed and not memory.endpoint)):
            raise InputError.at("$.memories", f"{advice} List a registered one in arms instead.")
    if isinstance(searched := protocol.stated_services().get("memory"), MemorySettings):
        forbidden = _forbidden_keys(searched)
        if forbidden or (searched.kind != "builtin" and not searched.endpoint):
            key = forbidden[0] if forbidden else "kind"
            raise InputError.at(f"$.memory.{key}", f'{advice} Give {{"endpoint": NAME}} instead.')


def _forbidden_keys(memory: MemorySettings) -> list[str]:
    stated = [field.encode_name for field in fields(memory) if getattr(memory, field.name) != field.default]
    return [key for key in stated if key not in _REQUEST_MEMORY_KEYS]


def for_command(document: Any, folder: Path) -> Resolved:
    """Resolve a protocol from a file, whose paths are relative to `folder`."""
    protocols = list(map(_complete_for_command, read_sweep(document)))
    if protocols[0].instructions is None:
        return _resolved(protocols, None, folder)
    path = folder / protocols[0].instructions
    text = read_instructions(path)
    resolved = _resolved(protocols, None, folder)
    first, *later = (with_instructions(frozen, path, text) for frozen in resolved.every_run)
    return resolved._replace(frozen=first, later=later)


def _complete_for_command(protocol: RunProtocol) -> RunProtocol:
    protocol = _with_endpoints(protocol).completed()
    reviewer = protocol.reviewer
    if reviewer and reviewer.base_url is None and (address := os.environ.get(JEV_ADDRESS_VARIABLE, "").strip()):
        # The address goes into the protocol, so that the frozen run shows where the calls go.
        protocol = replace(protocol, reviewer=replace(reviewer, base_url=address)).completed()
    return protocol


def _resolved(protocols: Sequence[RunProtocol], person: User | None, folder: Path | None) -> Resolved:
    """Freeze each of an experiment's protocols. The dataset is found and read once for them all."""
    require_comparable(protocols)
    first, *others = protocols
    resolved = store_for(first).resolve(first, person, folder)
    frozen = _with_versions(resolved.frozen)
    later = [_frozen_today(frozen, replace(frozen.protocol, **what_differs(one, first))) for one in others]
    notices = tuple(dict.fromkeys(notice for one in (frozen, *later) for notice in one.notices))
    prices = {service: price for service, price in _memory_prices([frozen, *later]).items() if price}
    frozen, *later = (replace(one, notices=notices, memory_prices=prices) for one in (frozen, *later))
    return resolved._replace(frozen=frozen, later=later)


def _frozen_today(like: Frozen, protocol: RunProtocol) -> Frozen:
    """Freeze another protocol on the same dataset, with today's prompts and arms."""
    return _with_versions(task_of(like).freeze(protocol, like.dataset))


def _with_versions(frozen: Frozen) -> Frozen:
    """Add each arm's version and search, and what follows from them."""
    arms = store_for(frozen.protocol).arms(frozen.protocol)
    versions = frozen.memory_versions | {arm.name: arm.packet_version for arm in arms}
    searches = {arm.name: arm.search for arm in arms if arm.search != "once"}
    for name in frozen.protocol.condition_names:
        if name.endswith(SUFFIX) and searches.get(name.removesuffix(SUFFIX), searches.get(name)) == AGENT:
            raise InputError.at("arms", f"a model that searches for itself has no one packet for {name} to follow.")
    prompts = replace(frozen.prompts, searching=SEARCH_PROMPTS) if AGENT in searches.values() else frozen.prompts
    kept = (why_spaces_stay(arm.name, arm.settings) for arm in memories_behind(arms))
    notices = tuple(dict.fromkeys([*frozen.notices, *filter(None, kept)]))
    return replace(frozen, memory_versions=versions, searches=searches, prompts=prompts, notices=notices)


def _memory_prices(every_run: Sequence[Frozen]) -> dict[str, Price | None]:
    """Return the memories' prices by service, with None for an unpriced model or embedder that the bench calls."""
    first = every_run[0]
    models = [frozen.protocol.model for frozen in every_run]
    memories = {arm.name: arm.settings for arm in memories_behind(store_for(first.protocol).arms(first.protocol))}
    if searched := next((one.searched for one in first.protocol.conditions() if one.searched), None):
        memories[SEARCHED] = searched
    prices: dict[str, Price | None] = {}
    for name, memory in memories.items():
        parts = ({MODEL_PART: memory.price} if memory.price else {}) | paid_parts(memory, models)
        prices |= {service_of(name, part): price for part, price in parts.items()}
    return prices


def obstacles_to_resuming(frozen: Frozen, today: Frozen) -> list[Fault]:
    """Return the changes that keep a run from resuming. `today` is what the same protocol would freeze now."""
    if frozen.version <= 2:
        if upgraded_dataset(frozen.dataset) == today.dataset:
            today = replace(today, dataset=frozen.dataset)
        today = _with_versions(replace(today, protocol=release_0_2.without_newer_keys(today.protocol)))
    return frozen.obstacles_to_resuming(today)


def refreeze(frozen: Frozen) -> Frozen:
    """Return what a run would freeze now, from today's endpoints, prompts and arms."""
    return _frozen_today(frozen, _with_endpoints(frozen.protocol).completed())


def _with_endpoints(protocol: RunProtocol) -> RunProtocol:
    """Fill in the settings of each service and memory that names an endpoint."""
    attributes = {field.encode_name: field.name for field in fields(protocol)}
    filled = {attributes[key]: with_endpoint(key, service) for key, service in protocol.stated_services().items()}
    memories = {
        name: _as_registered(memory, _endpoint("memory", memory))
        for name, memory in protocol.memories.items()
        if memory.endpoint
    }
    return replace(protocol, memories=protocol.memories | memories, **filled)


def with_endpoint(name: str, service: _S) -> _S:
    if service.endpoint is None:
        return service
    endpoint = _endpoint(name, service)
    # The recall modes always show Hindsight's own words, so an endpoint with `shows_originals` gives only its address.
    if isinstance(service, MemorySettings) and not endpoint.options.get("shows_originals"):
        return _as_registered(service, endpoint)  # type: ignore[return-value]
    changes: dict[str, Any] = {"base_url": endpoint.base_url or None, "api_key_env": endpoint.api_key_env or None}
    if isinstance(service, Chat):
        changes["model_name"] = endpoint.model or None
        changes["price"] = service.price or endpoint.price
    if kind := _ENDPOINT_KINDS[name][endpoint.kind]:
        changes["kind"] = kind
    return replace(service, **changes)


def _endpoint(name: str, service: Service) -> Endpoint:
    usable = {row.name: row for row in Endpoint.objects.filter(in_use=True, kind__in=_ENDPOINT_KINDS[name])}
    if service.endpoint not in usable:
        hint = f"Those that can are: {', '.join(usable)}." if usable else "An admin registers them in the admin site."
        named = quoted(service.endpoint or "")
        raise InputError.at(f"$.{name}.endpoint", f"no endpoint {named} can be the {SERVICE_NAMES[name]}. {hint}")
    return usable[service.endpoint]


def _as_registered(memory: MemorySettings, endpoint: Endpoint) -> MemorySettings:
    """Return the endpoint's settings, but with any of a few keys that the protocol states."""
    defaults = MemorySettings()
    kept = ("timeout", "retries", "shows_originals", "search")
    own = {key: value for key in kept if (value := getattr(memory, key)) != getattr(defaults, key)}
    settings = replace(endpoint.memory_settings, endpoint=endpoint.name, keep_banks=memory.keep_banks, **own)
    return completed_memory(endpoint.name, settings)


def freeze(
    *,
    owner: User | None,
    resolved: Resolved,
    run_id: UUID | None = None,
    as_experiment: bool = False,
    use_cache: bool = False,
    begin: Callable[[Run], None] = lambda run: None,
) -> Run:
    """Store the frozen runs and return the first, for which the others wait.

    A command passes `run_id`, and then makes the calls itself. `begin` is called with the first run, inside the
    transaction that stores them all.
    """
    require_prices_for_max_cost(resolved)
    store = store_for(resolved.frozen.protocol)
    in_common = {
        "owner": owner,
        "by_command": run_id is not None,
        "experiment": uuid4() if as_experiment or resolved.later else None,
        "use_cache": use_cache,
        "product": msgspec.to_builtins(this_product()),
        "planned": count_trials(resolved),
    }
    unsaved = [_unsaved_run(frozen, in_common) for frozen in resolved.every_run]
    first = unsaved[0].run
    first.uuid = run_id or first.uuid
    first.status = Run.Status.RUNNING
    resolved.store_dataset()
    with transaction.atomic():
        catalogue.require_transcripts(resolved.frozen.dataset)
        for run, frozen, text, earlier in unsaved:
            store.attach(run, frozen)
            run.save()
            FrozenRun.objects.create(run=run, json=text, earlier_runs=msgspec.to_builtins(earlier))
            log.record(actor=owner, action="run frozen", subject=run, detail=run.frozen_hash)
        begin(first)
    return first


def require_prices_for_max_cost(resolved: Resolved) -> None:
    """Refuse a `max_cost` if a memory's calls have no price, since the limit would miss the costliest calls."""
    prices = _memory_prices(resolved.every_run) if resolved.frozen.protocol.max_cost else {}
    if unpriced := [service for service, price in prices.items() if price is None]:
        raise InputError.at(
            "max_cost",
            f"the {service_name(unpriced[0])} makes calls that have no price. "
            "Give the memory one, such as price = { input = 0.15, output = 0.60 }.",
        )


def count_trials(resolved: Resolved) -> int:
    """Return the number of trials in each run. Raise if the dataset is unusable or the trials are too many."""
    protocol = resolved.frozen.protocol
    trials = store_for(protocol).count_samples(resolved) * len(protocol.conditions()) * protocol.repeats
    if (in_all := trials * len(resolved.every_run)) > MAX_TRIALS:
        raise InputError(f"That makes {in_all:,} trials. The limit is {MAX_TRIALS:,}.")
    return trials


class _Unsaved(NamedTuple):
    run: Run
    frozen: Frozen
    text: str
    earlier: list[EarlierRun]


def _unsaved_run(frozen: Frozen, in_common: Mapping[str, Any]) -> _Unsaved:
    frozen = read_frozen(frozen.document().content)  # Round trip, since a default of 0 is read back as 0.0.
    document = frozen.document()
    protocol = frozen.protocol
    run = Run(
        task=protocol.task,
        dataset=protocol.dataset_name,
        model_name=protocol.model.model_name or "",
        frozen_hash=document.hash,
        status=Run.Status.WAITING,
        **in_common,
    )
    return _Unsaved(run, frozen, document.text, _earlier_runs(run, frozen))


def _earlier_runs(run: Run, frozen: Frozen) -> list[EarlierRun]:
    same = Run.with_deleted.filter(task=run.task, dataset=run.dataset, owner=run.owner).order_by("-pk")
    return [
        EarlierRun(
            id=str(earlier.uuid),
            created_at=earlier.created_at.isoformat(timespec="seconds"),
            status="deleted" if earlier.deleted_at else str(earlier.status),
            differences=_differences(earlier, frozen)
            if index < _EARLIER_RUNS_COMPARED and not earlier.deleted_at
            else None,
        )
        for index, earlier in enumerate(same)
    ]


def _differences(earlier: Run, frozen: Frozen) -> list[str]:
    return list(map(str, run_queries.frozen_of(earlier).differences(frozen)))
