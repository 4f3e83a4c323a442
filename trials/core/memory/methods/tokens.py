"""A history's words as arrays of hashes, which the ranking arms share, and BM25 over them. This module loads NumPy."""

import hashlib
from array import array
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trials.core.memory.history import Message, PublicHistory, Utterance, cache_last_result, text_cache
from trials.core.memory.methods.arms import stop_words, words_of
from trials.core.memory.packet import render

_HASH_BYTES = 8
_HASH_TYPE = ">i8"

# BM25's parameters.
_K1 = 1.5
_B = 0.75


class Tokens(NamedTuple):
    """The words of some documents, as parallel arrays of each word's document number and its hash."""

    rows: NDArray[np.int64]
    hashes: NDArray[np.int64]
    documents: int


class Fields(NamedTuple):
    # What a reader is shown before each message's text.
    headers: Tokens
    texts: Tokens


def tokens_of(documents: Sequence[str]) -> Tokens:
    packed = {document: _packed(document) for document in set(documents)}
    return _unpacked([packed[document] for document in documents])


@cache_last_result
def fields_of(messages: Sequence[Message]) -> Fields:
    # Conversation turns skip the cache: they never recur, and long ones would take up hundreds of megabytes.
    both = [_header_and_text(m) if isinstance(m, Utterance) else _cached_header_and_text(m) for m in messages]
    return Fields(_unpacked([header for header, _ in both]), _unpacked([text for _, text in both]))


def _header_and_text(message: Message) -> tuple[bytes, bytes]:
    return _packed(render(message).removesuffix(message.text)), _packed(message.text)


_cached_header_and_text = text_cache(_header_and_text)


def _packed(text: str) -> bytes:
    return b"".join(map(_hash, words_of(text)))


def _unpacked(documents: Sequence[bytes]) -> Tokens:
    lengths = np.fromiter(map(len, documents), np.int64, len(documents)) // _HASH_BYTES
    hashes = np.frombuffer(b"".join(documents), _HASH_TYPE).astype(np.int64)
    return Tokens(np.repeat(np.arange(len(documents)), lengths), hashes, len(documents))


@lru_cache(maxsize=1 << 16)
def _hash(word: str) -> bytes:
    return hashlib.blake2b(word.encode(), digest_size=_HASH_BYTES).digest()


class _Terms(NamedTuple):
    """Each use of a content word, in the order of the words' hashes."""

    rows: NDArray[np.int64]
    hashes: NDArray[np.int64]
    # For each message, the term frequency at which a word earns half of its maximum score.
    half_points: NDArray[np.float64]


def per_question(rank: Callable[[PublicHistory], NDArray[Any]]) -> Callable[[PublicHistory], Sequence[int]]:
    """Cache a ranking for each of the latest questions on one set of messages. A thread's histories share queries."""

    @cache_last_result
    def on(messages: tuple[Message, ...]) -> Callable[[str], Sequence[int]]:
        @lru_cache(maxsize=64)
        def ranking(question: str) -> Sequence[int]:
            return array("i", rank(PublicHistory(question, 0, (), messages)).astype(np.intc).tobytes())

        return ranking

    return lambda public: on(public.messages)(public.question)


@per_question
def best_first(public: PublicHistory) -> NDArray[np.intp]:
    """Rank the messages that match the question by Lucene's BM25. Ties go to the later, which is likelier to stand."""
    count = len(public.messages)
    terms = _terms_of(public.messages)
    scores = np.zeros(count)
    for word in tokens_of([public.question]).hashes:
        rows = terms.rows[terms.hashes.searchsorted(word) : terms.hashes.searchsorted(word, "right")]
        if not len(rows):
            continue
        having, counts = np.unique(rows, return_counts=True)
        idf = np.log(1 + (count - len(having) + 0.5) / (len(having) + 0.5))
        scores[having] += idf * counts / (counts + terms.half_points[having])
    scores = scores.round(9)
    matching = scores.nonzero()[0]
    return matching[scores[matching].argsort(kind="stable")[::-1]]


@per_question
def holding_every_word(public: PublicHistory) -> NDArray[np.intp]:
    """List the messages that hold all the question's words, in their headers or their texts, from the newest back."""
    rows, hashes, _ = _words_in_order(public.messages)
    words = set(tokens_of([public.question]).hashes)
    found = np.full(len(public.messages), bool(words))
    for word in words:
        has_it = np.zeros_like(found)
        has_it[rows[hashes.searchsorted(word) : hashes.searchsorted(word, "right")]] = True
        found &= has_it
    return found.nonzero()[0][::-1]


@cache_last_result
def _words_in_order(messages: Sequence[Message]) -> Tokens:
    """Return each use of a word, in the order of the words' hashes."""
    fields = fields_of(messages)
    hashes = np.concatenate([field.hashes for field in fields])
    order = hashes.argsort()
    return Tokens(np.concatenate([field.rows for field in fields])[order], hashes[order], len(messages))


@cache_last_result
def _terms_of(messages: Sequence[Message]) -> _Terms:
    rows, hashes, _ = _words_in_order(messages)
    ignored = _stop_hashes()
    is_content = ignored[np.searchsorted(ignored, hashes) % len(ignored)] != hashes
    rows = rows[is_content]
    lengths = np.bincount(rows, minlength=len(messages))
    mean_length = len(rows) / len(messages) if len(rows) else 1
    return _Terms(rows, hashes[is_content], _K1 * (1 - _B + _B * lengths / mean_length))


@cache
def _stop_hashes() -> NDArray[np.int64]:
    return np.sort(tokens_of(list(stop_words())).hashes)
