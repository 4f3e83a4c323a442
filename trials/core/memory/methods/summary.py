from trials.core.memory.arm import Arm, fill, queried_records
from trials.core.memory.history import PublicHistory


class SummaryRecent(Arm):
    """Gives three quarters of the cap to the queried projects' records, and the rest to the latest messages."""

    name = "summary_recent"
    title = "Summary and recent messages"
    styles = ("labelled",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        summary = fill(public, queried_records(public), word_cap * 3 // 4)
        return fill(public, reversed(range(len(public.messages))), word_cap, kept=summary)
