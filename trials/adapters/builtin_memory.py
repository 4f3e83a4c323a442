"""A memory that needs no server: BM25 over the sentences of a user's source."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import bm25s
from bm25s.stopwords import STOPWORDS_EN

# About the 1200 tokens that Hindsight is allowed.
RECALL_WORDS = 900

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n+")
# Chinese and Japanese put no spaces between words, so each of their characters is a term.
_TERM = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


class BuiltinMemory:
    """It keeps nothing. `text_of` gives a bank's source from the frozen suite, so any worker can recall."""

    def __init__(self, text_of: Callable[[str], str]) -> None:
        self._text_of = text_of

    def ingest(self, bank: str, text: str) -> None:
        _index(text)

    def recall(self, bank: str, query: str) -> list[str]:
        sentences, index = _index(self._text_of(bank))
        if not sentences or not (terms := _terms(query)):
            return []
        scores, found, room = index.get_scores(terms), [], RECALL_WORDS
        for position in sorted(range(len(sentences)), key=lambda position: -scores[position]):
            words = len(_TERM.findall(sentences[position]))
            if scores[position] > 0 and words <= room:
                found.append(sentences[position])
                room -= words
        return found

    def delete(self, bank: str) -> None:
        pass


@lru_cache(maxsize=32)
def _index(text: str) -> tuple[list[str], Any]:
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(text) if _terms(sentence)]
    index = bm25s.BM25()
    if sentences:
        index.index([_terms(sentence) for sentence in sentences], show_progress=False)
    return sentences, index


def _terms(text: str) -> list[str]:
    return [term for term in _TERM.findall(text.casefold()) if term not in STOPWORDS_EN]
