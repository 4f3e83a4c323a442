from trials.core.memory.arm import Arm, fill
from trials.core.memory.history import PublicHistory


class Recent(Arm):
    """Keeps the latest messages, as a context window does."""

    name = "recent"
    title = "Recent messages"

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, reversed(range(len(public.messages))), word_cap)
