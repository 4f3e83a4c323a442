"""Learns how a team mentions a condition without saying how it stands, as when asking who looks after it."""

from collections.abc import Set

from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.policy import is_telling

# A term marks an aside if this many asides hold it, at over this multiple of its rate in notes.
_MIN_USES = 3
_MIN_LIFT = 6
# And at over this multiple of its rate in the thread, which rules out small talk that is tacked on.
_MIN_THREAD_LIFT = 3
# Added to a term's count in notes, so that a rare term says little.
_PRIOR_COUNT = 0.3
# A mark is no mark for a condition that uses it at over this multiple of the rate at which amounts do.
_MAX_OWN_LIFT = 2.5
# A message needs this many marks, since one alone can be chance.
_MIN_MARKS = 3


class Asides:
    """A mention of an amount is an aside if it gives no number. The same wording marks asides on any condition."""

    def __init__(self, chat: Chat, asides: Set[int], notes: Set[int]) -> None:
        self._chat = chat
        # Kept, since each message is asked about many times.
        self._marks_in: dict[int, set[str]] = {}
        in_notes = chat.term_counts(notes)
        # Each mark's rate among all mentions of amounts.
        self._rates: dict[str, float] = {}
        for term, count in chat.term_counts(asides).items():
            note_rate = (in_notes[term] + _PRIOR_COUNT) / (len(notes) + 1)
            thread_rate = len(chat.having(term)) / len(chat)
            rate = count / len(asides)
            is_mark = count >= _MIN_USES and rate > _MIN_LIFT * note_rate and rate > _MIN_THREAD_LIFT * thread_rate
            if is_mark and any(map(is_telling, term.split())):
                self._rates[term] = count / (len(asides) + len(notes))

    def marks_for(self, mentions: Set[int]) -> frozenset[str]:
        """Without those that are a condition's own way of giving its value, such as "no longer"."""
        counts = self._chat.term_counts(mentions)
        limit = _MAX_OWN_LIFT * len(mentions)
        return frozenset(term for term, rate in self._rates.items() if counts[term] <= limit * rate + 1)

    def is_aside(self, position: int, marks: frozenset[str]) -> bool:
        if position not in self._marks_in:
            self._marks_in[position] = self._rates.keys() & self._chat.wordings[position].terms
        found = self._marks_in[position]
        return len(found) >= _MIN_MARKS and len(marks & found) >= _MIN_MARKS
