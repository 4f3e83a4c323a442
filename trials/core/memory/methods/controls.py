"""The floor and the ceiling, which show what the other arms are worth."""

from trials.core.errors import InputError
from trials.core.memory.arm import CEILING, Arm
from trials.core.memory.history import PublicHistory


class NoMemory(Arm):
    name = "no_memory"
    title = "No memory"

    def select(self, public: PublicHistory, word_cap: int) -> range:
        return range(0)


class FullHistory(Arm):
    name = "full_history"
    title = "Full history"
    capped = False

    def select(self, public: PublicHistory, word_cap: int) -> range:
        return range(len(public.messages))


class NeededOnly(Arm):
    """What a perfect memory would keep. Its packets are made from the key, in `tasks.revision.sealed_packets`."""

    name = "needed_only"
    title = "Needed records"
    label = CEILING
    styles = ("thread",)

    def select(self, public: PublicHistory, word_cap: int) -> range:
        raise InputError(f"{self.name} is made from the key, so it cannot be built from a public part alone.")
