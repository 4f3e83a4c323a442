"""A recall run's protocol. Its four modes are four conditions."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

import msgspec

from trials.core.formats.text import check_encoding
from trials.core.formats.values import Name
from trials.core.runs.conditions import Condition
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import MemorySettings, ReviewerSettings

Mode = Literal["baseline", "memory", "reviewer", "combined"]
MODES: tuple[Mode, ...] = get_args(Mode)
BUILTIN_SUITE = "project-facts"

# Each comes to about 1200 tokens, since Hindsight is asked for four tokens a word.
_WORD_CAPS = {"builtin": 900, "hindsight": 300}


class RecallProtocol(RunProtocol, frozen=True, kw_only=True):
    material_key = "suite"

    suite: str = BUILTIN_SUITE
    source: str | None = None
    # Of those of the suite's files that are not Unicode.
    encoding: Name | None = None
    modes: Annotated[tuple[Mode, ...], msgspec.Meta(min_length=1, max_length=4)] = MODES
    memory: MemorySettings = MemorySettings()
    # "lenient" accepts near misses.
    grader: Literal["exact", "lenient"] = "exact"

    def conditions(self) -> list[Condition]:
        return [
            Condition(
                name=mode,
                model=self.model,
                memory=self.memory if mode in ("memory", "combined") else None,
                word_cap=_WORD_CAPS[self.memory.kind],
                reviewer=self.reviewer or ReviewerSettings() if mode in ("reviewer", "combined") else None,
            )
            for mode in self.modes
        ]

    def faults(self) -> Iterator[str]:
        check_encoding(self.encoding)
        if len(set(self.modes)) < len(self.modes):
            yield "modes: one is listed twice."
        if self.memory.kind == "builtin" and self.memory.base_url is not None:
            yield 'memory.base_url: the builtin memory has no address. Did you mean kind = "hindsight"?'
