"""Keyword search."""

from trials.core.memory.arm import Arm, fill
from trials.core.memory.history import PublicHistory


class Bm25(Arm):
    """Keeps the messages that share the most telling words with the question, headers included."""

    name = "bm25"
    title = "Keyword search"

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, best_matches(public), word_cap)


def best_matches(public: PublicHistory) -> list[int]:
    from trials.core.memory.methods import bm25_scores  # NumPy stays out of start-up.

    return bm25_scores.best_first(public)
