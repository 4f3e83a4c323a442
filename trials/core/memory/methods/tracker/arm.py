"""The arm, which fills the word cap from the top of the ranking."""

from trials.core.memory.arm import Arm, fill
from trials.core.memory.history import PublicHistory
from trials.core.memory.methods.bm25 import best_matches
from trials.core.memory.methods.tracker.ranking import ranked_groups
from trials.core.memory.packet import word_counts


class KeywordTracker(Arm):
    """Keeps the policy, the decisions and the newest standing note on each of the policy's conditions."""

    name = "keyword_tracker"
    title = "Keyword tracker"
    styles = ("thread",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        if not public.decisions:
            # A conversation has no policy to follow, which leaves the newest turns that share a word with the question.
            return fill(public, sorted(best_matches(public), reverse=True), word_cap)
        words = word_counts(public.messages)
        kept: set[int] = set()
        room = word_cap
        for group in ranked_groups(public):
            # A group is kept whole or not at all, since a reply says nothing without its question.
            cost = sum(words[position] for position in group - kept)
            if cost <= room:
                kept.update(group)
                room -= cost
        return kept
