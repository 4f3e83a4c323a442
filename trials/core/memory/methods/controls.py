"""The floor and the ceiling, which show what the other arms are worth."""

from trials.core.memory.arm import Arm
from trials.core.memory.history import PublicHistory


class NoMemory(Arm):
    name = "no_memory"
    title = "No memory (control)"

    def select(self, public: PublicHistory, word_cap: int) -> range:
        return range(0)


class FullHistory(Arm):
    name = "full_history"
    title = "Full history (control, uncapped)"
    capped = False

    def select(self, public: PublicHistory, word_cap: int) -> range:
        return range(len(public.messages))
