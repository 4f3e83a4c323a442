from trials.core.memory.arm import Arm, fill, queried_records
from trials.core.memory.history import PublicHistory


class DecisionLedger(Arm):
    """Keeps the counting records of the queried projects."""

    name = "decision_ledger"
    title = "Decision ledger"
    styles = ("labelled",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        counting = [p for p in queried_records(public) if public.messages[p].counts(public.cutoff)]
        return fill(public, counting, word_cap)
