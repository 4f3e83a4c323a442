"""A revision run's protocol. Each arm is a condition."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from trials.core.memory.arm import arm_faults
from trials.core.memory.packet import DEFAULT_WORD_CAP, MAX_WORD_CAP
from trials.core.runs.protocol import Condition, RunProtocol
from trials.core.stats.values import Gate, gate_faults
from trials.core.tasks.revision.scoring.metrics import ERROR_MEANINGS, GATE_METRICS


class RevisionProtocol(RunProtocol, frozen=True, kw_only=True):
    dataset_key = "corpus"

    corpus: str = ""
    arms: Annotated[tuple[str, ...], msgspec.Meta(max_length=50)] = ()
    word_cap: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORD_CAP)] = DEFAULT_WORD_CAP
    gates: Annotated[tuple[Gate, ...], msgspec.Meta(max_length=50)] = ()

    def conditions(self) -> list[Condition]:
        return [Condition(arm, self.model, arm, self.word_cap, self.reviewer) for arm in self.arms]

    def faults(self) -> Iterator[str]:
        yield from (f"{key}: a revision run needs it." for key in ("corpus", "arms") if not getattr(self, key))
        yield from arm_faults(self.arms)
        yield from gate_faults(self.gates, self.arms, GATE_METRICS, ERROR_MEANINGS)
