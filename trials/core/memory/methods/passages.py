"""The recall task's built-in memory: keyword search over the passages of a long text."""

from collections.abc import Sequence

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN

from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.methods.splitting import passages, terms, word_total

_STOP_WORDS = frozenset(STOPWORDS_EN)


class _Index:
    def __init__(self, turns: Sequence[Turn]) -> None:
        # A passage that the text repeats is kept once.
        found = {text: turn.key for turn in turns for text in passages(turn.line)}
        documents = {text: text_terms for text in found if (text_terms := terms(text))}
        self._items = [Item(text, (found[text],)) for text in documents]
        self._words = np.array([word_total(text) for text in documents])
        self._bm25 = bm25s.BM25(dtype="float64")
        if documents:
            self._bm25.index(list(documents.values()), show_progress=False)

    def search(self, question: str, word_cap: int) -> list[Item]:
        query = _query_terms(question)
        if not query or not self._items:
            return []
        best = _best_first(self._bm25.get_scores(query), word_cap)  # At most one passage per word can fit.
        found = []
        for position, words in zip(best.tolist(), self._words[best].tolist(), strict=True):
            if words <= word_cap:
                found.append(self._items[position])
                word_cap -= words
        return found


class PassageMemory:
    """An in-process memory. Each process must add a space itself before it can search that space."""

    def __init__(self) -> None:
        self._spaces: dict[str, _Index] = {}
        # Spaces that were given the same turns share an index.
        self._indexes: dict[tuple[Turn, ...], _Index] = {}

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        if tuple(turns) not in self._indexes:
            self._indexes[tuple(turns)] = _Index(turns)
        self._spaces[space] = self._indexes[tuple(turns)]

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        return self._spaces[space].search(question.text, word_cap)

    def delete(self, space: str) -> None:
        self._spaces.pop(space, None)


def _query_terms(question: str) -> list[str]:
    """Return the question's terms, without stop words.

    A stop word stays if it is capitalised in mid-sentence, as in "Who is Will?" or "Who runs IT?".
    """
    names = terms(" ".join(word for word in question.split()[1:] if word[0].isupper()))
    return [term for term in terms(question) if term not in _STOP_WORDS or term in names]


def _best_first(scores: np.ndarray, limit: int) -> np.ndarray:
    """Return the positions of up to `limit` matches, best first. Ties go to the earlier passage."""
    matches = np.flatnonzero(scores > 0)
    found = scores[matches].round(9)
    if len(matches) > limit:
        lowest = np.sort(found)[-limit]  # `np.partition` is many times slower when most scores tie, as they do here.
        kept = np.concatenate([np.flatnonzero(found > lowest), np.flatnonzero(found == lowest)[:limit]])[:limit]
        matches = matches[kept]
        found = found[kept]
    return matches[np.argsort(-found, kind="stable")]
