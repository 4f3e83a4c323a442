"""Keyword search, as a memory that needs no server."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from trials.core.memory.interface import Item, Question, Turn

_WORD = re.compile(r"[^\W_]+")
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD_OR_CHARACTER = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n+")


class _Index:
    """Of two items that match equally, the one that is listed first wins."""

    def __init__(self, items: Sequence[Item], words_of: Callable[[str], list[str]]) -> None:
        import bm25s  # It loads SciPy, which stays out of start-up.

        self._words_of = words_of
        documents = [self._terms(item.text) for item in items]
        self._items = items if any(documents) else ()
        self._bm25 = bm25s.BM25(dtype="float64")
        if self._items:
            self._bm25.index(documents, show_progress=False)

    def best_first(self, text: str) -> list[Item]:
        query = self._terms(text)
        if not query or not self._items:
            return []
        scores = self._bm25.get_scores(query).round(9).tolist()
        matches = (position for position, score in enumerate(scores) if score > 0)
        return [self._items[position] for position in sorted(matches, key=lambda position: -scores[position])]

    def _terms(self, text: str) -> list[str]:
        ignored = _stop_words()
        return [word for word in self._words_of(text) if word not in ignored]


class Bm25Memory:
    """Finds the turns that share the most telling words with the question, headers included."""

    def __init__(self) -> None:
        self._spaces: dict[str, Sequence[Turn]] = {}

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        self._spaces[space] = turns

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        return _index_of_turns(tuple(self._spaces[space])).best_first(question.text)

    def delete(self, space: str) -> None:
        self._spaces.pop(space, None)


class SentenceBm25Memory(Bm25Memory):
    """For turns as long as documents. It finds their best sentences, as many as fit the cap."""

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        super().add(space, turns)
        _index_of_sentences(tuple(turns))  # So that the cost counts as ingestion.

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        found = []
        for item in _index_of_sentences(tuple(self._spaces[space])).best_first(question.text):
            words = len(_WORD_OR_CHARACTER.findall(item.text))
            if words <= word_cap:
                found.append(item)
                word_cap -= words
        return found


@lru_cache(maxsize=1)
def _index_of_turns(turns: tuple[Turn, ...]) -> _Index:
    # Of two equal matches, the later is likelier to be the one that stands.
    items = [Item(turn.line, (turn.key,)) for turn in reversed(turns)]
    return _Index(items, lambda text: _WORD.findall(text.lower()))


@lru_cache(maxsize=32)
def _index_of_sentences(turns: tuple[Turn, ...]) -> _Index:
    def words_of(text: str) -> list[str]:
        return _WORD_OR_CHARACTER.findall(text.casefold())

    sentences = (Item(text.strip(), (turn.key,)) for turn in turns for text in _SENTENCE_END.split(turn.line))
    return _Index([item for item in sentences if not _stop_words().issuperset(words_of(item.text))], words_of)


@cache
def _stop_words() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return frozenset(STOPWORDS_EN)
