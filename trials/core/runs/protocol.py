"""A run's protocol, its conditions, its flags, and how samples are chosen. Each task adds keys in a subclass."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from math import ceil
from typing import Annotated, ClassVar, NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import asdict, fields, replace

from trials.core.errors import Fault, InputError
from trials.core.formats import jsontext
from trials.core.formats.text import Value
from trials.core.memory.arm import companion_name
from trials.core.memory.built_in import SAME_AT_EVERY_CAP, check_new_name
from trials.core.memory.packet import MAX_WORD_CAP
from trials.core.memory.search import Search
from trials.core.runs.memory_kinds import MemorySettings, completed_memory, memory_faults
from trials.core.runs.settings import (
    MAX_CONCURRENCY,
    MODEL,
    SERVICE_NAMES,
    Chat,
    ModelSettings,
    ReviewerSettings,
    Service,
    address_faults,
    chat_faults,
    completed_reviewer,
)

MaxCost = Annotated[float, msgspec.Meta(gt=0, le=1_000_000_000)]
P = TypeVar("P", bound="RunProtocol")
T = TypeVar("T")
# How many samples or spaces a dry run looks at.
TYPICAL_SAMPLES = 16
USUAL_SEARCHES = 16
MOST_SEARCHES = 200

# Flags mark how a run departs from a plain one. Every file that gives an estimate names them.
PARTIAL = "partial"
CACHED = "cached"
_REPRICED = "repriced"
_REPROMPTED = "re-prompted"
_FLAGS = (PARTIAL, CACHED, _REPRICED, _REPROMPTED)


class Condition(msgspec.Struct, frozen=True):
    """One way of answering. A run compares its conditions on the same samples."""

    name: str
    model: Chat
    # An arm's name, whose packets are made before the first trial, or a memory that each trial searches.
    memory: str | MemorySettings | None = None
    word_cap: int = 0
    reviewer: ReviewerSettings | None = None

    @property
    def searched(self) -> MemorySettings | None:
        return self.memory if isinstance(self.memory, MemorySettings) else None

    @property
    def ignores_the_cap(self) -> bool:
        return self.memory is None or (isinstance(self.memory, str) and self.memory in SAME_AT_EVERY_CAP)

    def services(self) -> dict[str, Service]:
        """Return the services that a trial may call, by their keys in a protocol."""
        named = {MODEL: self.model, "memory": self.searched, "reviewer": self.reviewer}
        return {key: service for key, service in named.items() if service}


class Budget(NamedTuple):
    """What a model that searches for itself may use in one trial."""

    word_cap: int
    search_words: int
    max_searches: int


def rotated(items: Sequence[str], by: int) -> list[str]:
    """Rotate the items, so that no condition always goes first."""
    start = by % len(items)
    return [*items[start:], *items[:start]]


class RunProtocol(Value, frozen=True, omit_defaults=False, kw_only=True):
    # The key that names what the samples come from, such as "suite".
    dataset_key: ClassVar[str]

    task: str
    repeats: Annotated[int, msgspec.Meta(ge=1, le=100)] = 2
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=MAX_CONCURRENCY)] = 1
    unwrap: bool = True
    # How many of the task's samples or clusters to run, if not all.
    limit: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | None = None
    max_cost: MaxCost | None = None
    # The file that replaces the task's instructions.
    instructions: Annotated[str, msgspec.Meta(min_length=1, max_length=4096)] | None = None
    model: ModelSettings = msgspec.field(name=MODEL)
    reviewer: ReviewerSettings | None = None
    # A revision run's freeze fills in its corpus's default. Without one, each memory is searched once.
    search: Search | None = None
    # For a model that searches for itself: the most words in one result, by default a quarter of the cap.
    search_words: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORD_CAP)] | None = None
    max_searches: Annotated[int, msgspec.Meta(ge=1, le=MOST_SEARCHES)] | None = None
    # Outside memories, by the names that `arms` uses.
    memories: Annotated[dict[str, MemorySettings], msgspec.Meta(max_length=50)] = {}

    def conditions(self) -> list[Condition]:
        raise NotImplementedError

    def faults(self) -> Iterator[Fault]:
        """Yield what is wrong with the task's own keys."""
        yield from ()

    @property
    def dataset_name(self) -> str:
        return str(getattr(self, self.dataset_key))

    @property
    def condition_names(self) -> list[str]:
        return [condition.name for condition in self.conditions()]

    @property
    def cap(self) -> int:
        """The word cap, or 0 for a task that has none."""
        return self.conditions()[0].word_cap

    @property
    def budget(self) -> "Budget":
        return Budget(self.cap, self.search_words or ceil(self.cap / 4), self.max_searches or USUAL_SEARCHES)

    def converted(self, kind: type[P]) -> P:
        """Return a copy as another subclass that has the same keys."""
        return kind(**asdict(self))

    def unpriced(self) -> Self:
        """Return a copy without prices and `max_cost`, which may change after the freeze."""
        reviewer = self.reviewer and replace(self.reviewer, price=None)
        memories = {name: memory.unpriced() for name, memory in self.memories.items()}
        return replace(self, max_cost=None, model=replace(self.model, price=None), reviewer=reviewer, memories=memories)

    def services(self) -> dict[str, Service]:
        """Return the services that the run will call, by key."""
        called = {key: service for condition in self.conditions() for key, service in condition.services().items()}
        return {key: called[key] for key in SERVICE_NAMES if key in called}

    def outside_memories(self) -> dict[str, MemorySettings]:
        """Return the entries of `memories` whose packets the run needs."""
        needed = {condition.memory for condition in self.conditions() if isinstance(condition.memory, str)}
        return {name: memory for name, memory in self.memories.items() if needed & {name, companion_name(name)}}

    def stated_services(self) -> dict[str, Service]:
        """Return every service that the protocol states, by key, whether or not the run will call it."""
        values = {field.encode_name: getattr(self, field.name) for field in fields(self)}
        return {key: value for key, value in values.items() if isinstance(value, Service)}

    def completed(self) -> Self:
        """Fill in the defaults that depend on other keys, so that nothing frozen is implicit, and then validate."""
        reviewer = self.services().get("reviewer")
        model = self.model
        called = completed_reviewer(reviewer, model) if isinstance(reviewer, ReviewerSettings) else None
        memories = {name: completed_memory(name, memory, model) for name, memory in self.memories.items()}
        protocol = replace(self, reviewer=called, memories=memories)
        if faults := [*protocol.faults(), *_service_faults(protocol), *_memory_faults(protocol)]:
            raise InputError("The protocol was refused.", faults)
        return protocol


def _service_faults(protocol: RunProtocol) -> Iterator[Fault]:
    if (name := protocol.model.name) and not (name.strip() and name.isprintable()):
        yield Fault(f"{MODEL}.name", "it is blank, or holds a character that does not print.")
    if protocol.max_cost and not protocol.model.price:
        example = "price = { input = 0.15, output = 0.60 }"
        yield Fault("max_cost", f"it needs the model's price, such as {example} in [{MODEL}].")
    for key, service in protocol.services().items():
        if service.base_url is None and getattr(service, "kind", "llm") in ("llm", "hindsight"):
            yield Fault(f"{key}.base_url", "it is missing.")
        if isinstance(service, Chat):
            yield from (fault.under(key) for fault in chat_faults(service))
    # A service that is never called is still frozen, so it must hold no secret either.
    for key, service in protocol.stated_services().items():
        yield from (fault.under(key) for fault in address_faults(service.base_url, service.api_key_env))


def _memory_faults(protocol: RunProtocol) -> Iterator[Fault]:
    for name, memory in protocol.memories.items():
        try:
            check_new_name(name)
        except InputError as error:
            yield Fault("memories", str(error))
            continue
        if name in map(companion_name, protocol.memories):
            yield Fault(f"memories.{name}", "that is the name of another memory's companion arm. Choose another.")
        yield from (fault.under(f"memories.{name}") for fault in memory_faults(memory))


def flags_of(protocol: RunProtocol, *, cached: bool, repriced: bool) -> list[str]:
    raised = (protocol.limit is not None, cached, repriced, protocol.instructions is not None)
    return [flag for flag, is_raised in zip(_FLAGS, raised, strict=True) if is_raised]


def flags_of_any(flag_lists: Iterable[Sequence[str]]) -> list[str]:
    raised = {flag for flags in flag_lists for flag in flags}
    return [flag for flag in _FLAGS if flag in raised]


def after_a_name(flags: Sequence[str]) -> str:
    """Format flags as a suffix for a name, such as " (partial, cached)"."""
    return f" ({', '.join(flags)})" if flags else ""


def chosen(groups: Iterable[Iterable[str]], limit: int | None) -> set[str]:
    """Choose up to `limit` names, from each group in turn.

    Each group is ordered by the names' hashes. So the choice is deterministic, it does not favour the start of a
    file, and a higher limit keeps all that a lower one chose.
    """
    in_order = [sorted(set(names), key=jsontext.digest) for names in groups]
    in_turn = chain.from_iterable(zip_longest(*in_order))
    return set([name for name in in_turn if name is not None][:limit])


def spread_over(items: Sequence[T]) -> Sequence[T]:
    """Return up to `TYPICAL_SAMPLES` evenly spaced items."""
    return items[:: ceil(len(items) / TYPICAL_SAMPLES) or 1]
