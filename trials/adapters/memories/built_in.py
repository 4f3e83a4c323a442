"""A built-in arm as a memory, so that it makes a conversation's packets in the same way as any other."""

from collections.abc import Sequence
from functools import partial

from trials.adapters.memories import dense
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import BUILT_IN
from trials.core.memory.history import Message, PublicHistory
from trials.core.memory.interface import Item, Question, Turn
from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.settings import MemorySettings


def as_memory(name: str) -> OutsideArm:
    arm = dense.Dense() if name == dense.Dense.name else BUILT_IN[name]
    memory = OutsideArm(name, MemorySettings(), lambda: str(arm.version), partial(_ArmMemory, arm))
    memory.capped = arm.capped
    memory.label = arm.label
    return memory


class _ArmMemory(OutsideMemory):
    def __init__(self, arm: Arm) -> None:
        super().__init__()
        self._arm = arm
        # An arm keeps its index for as long as it is given the very same tuple of messages.
        self._spaces: dict[str, tuple[Sequence[Turn], tuple[Message, ...]]] = {}

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        self._spaces[space] = turns, tuple(turn.message for turn in turns)

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        turns, messages = self._spaces[space]
        kept = self._arm.select(PublicHistory(question.text, 0, (), messages), word_cap) if messages else ()
        return [Item(sources=[turns[position].key for position in kept])]

    def delete(self, space: str) -> None:
        self._spaces.pop(space, None)
