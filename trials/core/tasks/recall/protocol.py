"""A recall run's protocol. Each of its modes, or else each of its arms, is a condition."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal, Self, get_args

import msgspec
from msgspec.structs import replace

from trials.core.errors import Fault
from trials.core.formats.text import Name, check_encoding
from trials.core.memory.arm import arm_faults
from trials.core.memory.packet import MAX_WORD_CAP
from trials.core.runs.memory_kinds import MemorySettings, completed_memory, memory_faults, stray_key_faults
from trials.core.runs.protocol import Condition, RunProtocol
from trials.core.runs.settings import ReviewerSettings

Mode = Literal["baseline", "memory", "reviewer", "combined"]
MODES: tuple[Mode, ...] = get_args(Mode)
BUILTIN_SUITE = "project-facts"

# Default word caps. Both come to about 1200 tokens, since Hindsight is asked for four tokens a word.
_WORD_CAP = 900
_HINDSIGHT_WORD_CAP = 300
# The name under which the modes use an outside memory.
_MEMORY = "memory"


class RecallProtocol(RunProtocol, frozen=True, kw_only=True):
    dataset_key = "suite"
    # Under the modes, each trial searches these kinds of memory itself. Other kinds make their packets in advance.
    searched_kinds: ClassVar[tuple[str, ...]] = ("builtin", "hindsight")
    # The arms that need no entry in `memories`, each with its condition's memory.
    built_in_arms: ClassVar[Mapping[str, str | MemorySettings | None]] = {"no_memory": None, "bm25": MemorySettings()}

    suite: str = BUILTIN_SUITE
    source: str | None = None
    # A file that disputes some of LoCoMo's answers.
    errata: Annotated[str, msgspec.Meta(min_length=1, max_length=4096)] | None = None
    # The encoding of any of the suite's files that is not Unicode.
    encoding: Name | None = None
    # If neither `modes` nor `arms` is set, all the modes are run.
    modes: Annotated[tuple[Mode, ...], msgspec.Meta(min_length=1, max_length=4)] | None = None
    arms: Annotated[tuple[str, ...], msgspec.Meta(max_length=50)] = ()
    memory: MemorySettings = MemorySettings()
    word_cap: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORD_CAP)] | None = None
    # "lenient" accepts near misses.
    grader: Literal["exact", "lenient"] = "exact"

    @property
    def cap(self) -> int:
        return self.word_cap or (_HINDSIGHT_WORD_CAP if self.memory.kind == "hindsight" else _WORD_CAP)

    def conditions(self) -> list[Condition]:
        if self.arms:
            return [
                Condition(arm, self.model, self.built_in_arms.get(arm, arm), self.cap, self.reviewer)
                for arm in self.arms
            ]
        memory = self.memory_of_the_modes()
        return [
            Condition(
                name=mode,
                model=self.model,
                memory=memory if mode in ("memory", "combined") else None,
                word_cap=self.cap,
                reviewer=self.reviewer or ReviewerSettings() if mode in ("reviewer", "combined") else None,
            )
            for mode in self.modes or MODES
        ]

    def memory_of_the_modes(self) -> str | MemorySettings:
        return self.memory if self.memory.kind in self.searched_kinds else _MEMORY

    def outside_memories(self) -> dict[str, MemorySettings]:
        if self.arms:
            return super().outside_memories()
        return {_MEMORY: self.memory} if any(condition.memory == _MEMORY for condition in self.conditions()) else {}

    def unpriced(self) -> Self:
        return replace(super().unpriced(), memory=self.memory.unpriced())

    def completed(self) -> Self:
        protocol = self if self.arms else replace(self, modes=self.modes or MODES)
        if self.memory.kind not in self.searched_kinds:
            protocol = replace(protocol, memory=completed_memory(_MEMORY, self.memory, self.model))
        return RunProtocol.completed(protocol)

    def faults(self) -> Iterator[Fault]:
        check_encoding(self.encoding)
        yield from arm_faults(self.arms)
        if self.modes and len(set(self.modes)) < len(self.modes):
            yield Fault("modes", "one is listed twice.")
        if self.modes and self.arms:
            yield Fault("arms", "give it or modes, and not both.")
        if self.arms and (self.memory.kind != "builtin" or self.memory.endpoint):
            yield Fault("memory", "it is for the modes. With arms, describe each memory as [memories.NAME].")
        if self.memories and not self.arms:
            yield Fault("memories", "list them in arms. The modes use [memory].")
        if self.memory.kind == "builtin" and self.memory.base_url is not None:
            yield Fault("memory.base_url", 'the builtin memory has no address. Did you mean kind = "hindsight"?')
        elif self.memory.kind in self.searched_kinds:
            yield from (fault.under("memory") for fault in stray_key_faults(self.memory))
        else:
            yield from (fault.under("memory") for fault in memory_faults(self.memory))
        if self.word_cap and self.memory.kind == "hindsight" and "hindsight" in self.searched_kinds:
            yield Fault("word_cap", "the modes cannot hold Hindsight to a cap. List it in arms instead.")
