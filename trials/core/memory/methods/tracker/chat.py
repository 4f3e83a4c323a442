"""A thread's messages, indexed by term."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from trials.core.memory.history import Message
from trials.core.memory.methods.tracker.dates import parse_day
from trials.core.memory.methods.tracker.wording import wording_of


class Chat:
    """A message is known by its position, which indexes each of the lists."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.texts = [message.text for message in messages]
        self.wordings = list(map(wording_of, self.texts))
        self.is_question = ["?" in text for text in self.texts]
        self.speakers = [message.speaker for message in messages]
        self.days = [parse_day(message.date) for message in messages]
        self.people = frozenset(self.speakers)
        index: defaultdict[str, list[int]] = defaultdict(list)
        for position, wording in enumerate(self.wordings):
            for term in wording.terms:
                index[term].append(position)
        # The order of its keys varies with the hash seed, so no result may depend on it.
        self.index = dict(index)

    def __len__(self) -> int:
        return len(self.wordings)

    def having(self, term: str) -> Sequence[int]:
        """The messages that hold the term, oldest first."""
        return self.index.get(term, ())

    def having_any(self, terms: Iterable[str]) -> set[int]:
        positions: set[int] = set()
        for term in set(terms):
            positions.update(self.having(term))
        return positions

    def term_counts(self, positions: Iterable[int]) -> Counter[str]:
        """How many of these messages hold each term."""
        terms: list[str] = []
        for position in positions:
            terms += self.wordings[position].terms
        return Counter(terms)
