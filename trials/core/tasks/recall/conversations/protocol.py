"""A recall protocol whose suite has turned out to hold conversations. Every packet is then made before the trials."""

from trials.core.memory.built_in import public_arms
from trials.core.memory.methods.arms import Bm25, NoMemory
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.tasks.recall.protocol import RecallProtocol

DEFAULT_WORD_CAP = 2048
# Those that need no labels.
BUILT_IN_ARMS = (*public_arms("thread"), "dense")


class ConversationProtocol(RecallProtocol, frozen=True, kw_only=True):
    searched_kinds = ("builtin",)
    built_in_arms = {name: None if name == NoMemory.name else name for name in BUILT_IN_ARMS}

    @property
    def cap(self) -> int:
        return self.word_cap or DEFAULT_WORD_CAP

    def memory_of_the_modes(self) -> str | MemorySettings:
        return Bm25.name if self.memory.kind == "builtin" else super().memory_of_the_modes()
