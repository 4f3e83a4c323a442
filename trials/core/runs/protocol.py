"""A run's protocol: the task, and the services that it calls."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.values import Name, Value
from trials.core.memory.arm import arm_faults
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.runs.settings import Chat, MemorySettings, ReviewerSettings, Service, address_faults
from trials.core.stats.gates import Gate, gate_faults
from trials.core.tasks.revision.scoring.score import ERROR_MEANINGS, METRICS

Mode = Literal["baseline", "memory", "reviewer", "combined"]
MODES: tuple[Mode, ...] = get_args(Mode)
WITH_MEMORY = frozenset({"memory", "combined"})
WITH_REVIEWER = frozenset({"reviewer", "combined"})
BUILTIN_SUITE = "project-facts"

_OWN_KEYS = {
    "recall": ("suite", "source", "encoding", "modes", "memory"),
    "revision": ("corpus", "arms", "word_cap", "gates"),
}


class RunProtocol(Value, frozen=True, omit_defaults=False, kw_only=True):
    """A live run of a model, on the recall task or the revision task."""

    task: Literal["recall", "revision"] = "recall"
    suite: str = BUILTIN_SUITE
    source: str | None = None
    # Of those of the suite's files that are not Unicode.
    encoding: Name | None = None
    modes: Annotated[tuple[Mode, ...], msgspec.Meta(min_length=1, max_length=4)] = MODES
    corpus: str = ""
    arms: Annotated[tuple[str, ...], msgspec.Meta(max_length=50)] = ()
    word_cap: Annotated[int, msgspec.Meta(ge=1, le=10_000_000)] = DEFAULT_WORD_CAP
    gates: Annotated[tuple[Gate, ...], msgspec.Meta(max_length=50)] = ()
    repeats: Annotated[int, msgspec.Meta(ge=1, le=100)] = 2
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=64)] = 1
    unwrap: bool = False
    worker: Chat
    memory: MemorySettings = MemorySettings()
    reviewer: ReviewerSettings | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """What the run compares: modes, or arms."""
        return self.modes if self.task == "recall" else self.arms

    @property
    def memory_modes(self) -> list[str]:
        return [mode for mode in self.columns if self.task == "recall" and mode in WITH_MEMORY]

    def reviews(self, column: str) -> bool:
        return column in WITH_REVIEWER if self.task == "recall" else self.reviewer is not None

    def services(self) -> dict[str, Service]:
        """Those that the run will call."""
        memory = {"memory": self.memory} if self.memory_modes else {}
        return {"worker": self.worker, **memory, **({"reviewer": self.reviewer} if self.reviewer else {})}


def without_other_task(protocol: dict[str, Any]) -> dict[str, Any]:
    """A protocol's document, less the keys of the task that it does not run."""
    unused = _OWN_KEYS["revision" if protocol["task"] == "recall" else "recall"]
    return {key: value for key, value in protocol.items() if key not in unused}


def read_run_protocol(document: Any) -> RunProtocol:
    """Checks the form. `complete` checks the rest, once any endpoints are filled in."""
    protocol = jsontext.convert(document, RunProtocol)
    other = "revision" if protocol.task == "recall" else "recall"
    if strays := [key for key in _OWN_KEYS[other] if key in document]:
        raise InputError(f'$.{strays[0]}: this key belongs to task = "{other}", and the task is "{protocol.task}".')
    check_encoding(protocol.encoding)
    return protocol


def check_encoding(name: str | None) -> None:
    try:
        b"\x00\x00\x00\x00".decode(name or "utf-8", "replace")
    except (LookupError, ValueError):
        raise InputError(f"encoding: {quoted(name or '')} is not a known one. Give one such as cp1250.") from None


def complete(protocol: RunProtocol) -> RunProtocol:
    """Write out the defaults that depend on other keys, so that the frozen protocol leaves nothing implied."""
    worker, reviewer = protocol.worker, protocol.reviewer or ReviewerSettings()
    if reviewer.kind == "jev":
        key = reviewer.api_key_env or "TYPESAFE_API_KEY"
        reviewer = replace(reviewer, model=reviewer.model or "jev-latest", api_key_env=key)
    elif reviewer.base_url is None:
        shared = {"endpoint": worker.endpoint, "base_url": worker.base_url, "api_key_env": worker.api_key_env}
        reviewer = replace(reviewer, model=reviewer.model or worker.model, **shared)
    completed = replace(protocol, reviewer=reviewer if any(map(protocol.reviews, protocol.columns)) else None)
    if faults := list(_faults(completed)):
        raise InputError("The protocol was refused.", faults)
    return completed


def _faults(protocol: RunProtocol) -> Iterator[str]:
    if protocol.task == "revision":
        yield from (f"{key}: a revision run needs it." for key in ("corpus", "arms") if not getattr(protocol, key))
        yield from arm_faults(protocol.arms)
        yield from gate_faults(protocol.gates, protocol.arms, METRICS, ERROR_MEANINGS)
    elif len(set(protocol.modes)) < len(protocol.modes):
        yield "modes: one is listed twice."
    if protocol.memory.kind == "builtin" and protocol.memory.base_url is not None:
        yield 'memory.base_url: the builtin memory has no address. Did you mean kind = "hindsight"?'
    for name, service in protocol.services().items():
        kind = getattr(service, "kind", "llm")
        if service.base_url is None and kind in ("llm", "hindsight"):
            yield f"{name}.base_url: it is missing."
        if isinstance(service, Chat) and not (service.model and service.model.isprintable()):
            yield f"{name}.model: give the model's name."
    # A memory that no mode uses is frozen with the rest, so it too must hold no secret.
    for name, service in ({"memory": protocol.memory} | protocol.services()).items():
        yield from (f"{name}.{fault}" for fault in address_faults(service.base_url, service.api_key_env))
