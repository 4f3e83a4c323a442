"""Keyword search, as a memory that needs no server."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from trials.core.memory.interface import Item, Question, Turn

_WORD = re.compile(r"[^\W_]+")


class _Index:
    def __init__(self, turns: Sequence[Turn]) -> None:
        import bm25s  # It loads SciPy, which stays out of start-up.

        # Of two equal matches the first listed wins, and the later turn is likelier to be the one that stands.
        items = [Item(turn.line, (turn.key,)) for turn in reversed(turns)]
        documents = [_terms(item.text) for item in items]
        self._items = items if any(documents) else []
        self._bm25 = bm25s.BM25(dtype="float64")
        if self._items:
            self._bm25.index(documents, show_progress=False)

    def best_first(self, text: str) -> list[Item]:
        query = _terms(text)
        if not query or not self._items:
            return []
        scores = self._bm25.get_scores(query).round(9).tolist()
        matches = (position for position, score in enumerate(scores) if score > 0)
        return [self._items[position] for position in sorted(matches, key=lambda position: -scores[position])]


class Bm25Memory:
    """Finds the turns that share the most telling words with the question, headers included."""

    def __init__(self) -> None:
        self._spaces: dict[str, Sequence[Turn]] = {}

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        self._spaces[space] = turns

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        return _index_of(tuple(self._spaces[space])).best_first(question.text)

    def delete(self, space: str) -> None:
        self._spaces.pop(space, None)


@lru_cache(maxsize=1)
def _index_of(turns: tuple[Turn, ...]) -> _Index:
    return _Index(turns)


def _terms(text: str) -> list[str]:
    ignored = _stop_words()
    return [word for word in _WORD.findall(text.lower()) if word not in ignored]


@cache
def _stop_words() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return frozenset(STOPWORDS_EN)
