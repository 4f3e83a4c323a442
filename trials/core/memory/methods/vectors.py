"""Signed feature-hashed TF-IDF vectors, held sparsely so that a long history stays small."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trials.core.memory.history import Message, PublicHistory, cache_last_result
from trials.core.memory.methods.tokens import Tokens, fields_of, per_question, tokens_of

_DIMENSIONS = 2048
_PROJECTED_DIMENSIONS = 64
_PROJECTION_SEED = 1


class _Field(NamedTuple):
    """The TF-IDF vectors of one field (labels or text) of every message. The question does not affect the IDF."""

    # The sorted token hashes, and the IDF of each.
    vocabulary: NDArray[np.int64]
    idf: NDArray[np.float64]
    # A unit vector for each message.
    vectors: csr_array

    def embed(self, hashes: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return the unit vector of some words. Words outside the vocabulary are ignored."""
        if not len(self.vocabulary):
            return np.zeros(_DIMENSIONS)
        places = np.searchsorted(self.vocabulary, hashes) % len(self.vocabulary)
        weights = np.where(self.vocabulary[places] == hashes, self.idf[places], 0.0)
        return _unit(np.bincount(hashes % _DIMENSIONS, _signed(hashes, weights), _DIMENSIONS))


class _Index:
    def __init__(self, messages: Sequence[Message]) -> None:
        self._labels = _field(tokens_of([" ".join((m.type or m.speaker or "", *m.scope)) for m in messages]))
        self._texts = _field(fields_of(messages).texts)
        self.vectors = _unit_rows(self._labels.vectors + self._texts.vectors)

    @cached_property
    def projected(self) -> NDArray[np.float64]:
        dense = self.vectors @ _projection()
        unit: NDArray[np.float64] = dense / _norms((dense**2).sum(axis=1))[:, None]
        return unit

    def embed(self, question: str) -> NDArray[np.float64]:
        hashes = tokens_of([question]).hashes
        return _unit(self._labels.embed(hashes) + self._texts.embed(hashes))


_index_of = cache_last_result(_Index)


@per_question
def nearest_first(public: PublicHistory) -> NDArray[np.intp]:
    """Rank message positions by cosine similarity to the question. Ties go to the earlier message."""
    index = _index_of(public.messages)
    return _descending_order(index.vectors @ _question_vector(public))


@per_question
def nearest_when_projected(public: PublicHistory) -> NDArray[np.intp]:
    whole = _question_vector(public)
    columns = whole.nonzero()[0]
    question = np.einsum("d,dp->p", whole[columns], _projection()[columns])
    # `@` would start BLAS threads.
    return _descending_order(np.einsum("mp,p->m", _index_of(public.messages).projected, question))


def _question_vector(public: PublicHistory) -> NDArray[np.float64]:
    return _index_of(public.messages).embed(public.question)


def _descending_order(cosines: NDArray[Any]) -> NDArray[np.intp]:
    # Rounding keeps the last bits of a sum, which vary by processor, from deciding a tie.
    billionths = np.rint(cosines * 1e9).astype(np.int64)
    # Each key ends in its position. Sorting those is several times as fast as a stable `argsort`.
    count = max(len(cosines), 1)
    keys: NDArray[np.intp] = np.arange(len(cosines)) - billionths * count
    return np.sort(keys) % count


def _field(tokens: Tokens) -> _Field:
    rows, hashes, count = tokens
    vocabulary, words = np.unique(hashes, return_inverse=True)
    # Each cell encodes a (row, word) pair. The distinct cells give each word's document frequency.
    cells = np.sort(rows * len(vocabulary) + words)
    frequency = np.bincount(cells[np.diff(cells, prepend=-1) > 0] % max(len(vocabulary), 1))
    idf = np.log((1 + count) / (1 + frequency)) + 1
    vectors = csr_array((_signed(hashes, idf[words]), (rows, hashes % _DIMENSIONS)), shape=(count, _DIMENSIONS))
    return _Field(vocabulary, idf, _unit_rows(vectors))


def _signed(hashes: NDArray[np.int64], weights: NDArray[Any]) -> NDArray[np.float64]:
    return np.where(hashes < 0, -weights, weights)


def _unit(vector: NDArray[Any]) -> NDArray[np.float64]:
    unit: NDArray[np.float64] = vector / _norms((vector**2).sum())
    return unit


def _unit_rows(matrix: csr_array) -> csr_array:
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    matrix.data /= _norms(np.bincount(rows, matrix.data**2))[rows]
    return matrix


def _norms(squares: NDArray[Any]) -> NDArray[np.float64]:
    return np.sqrt(np.where(squares > 0, squares, 1.0))


@cache
def _projection() -> NDArray[np.float64]:
    # RandomState's stream is frozen across NumPy releases, and the newer Generator's is not.
    return np.random.RandomState(_PROJECTION_SEED).standard_normal((_PROJECTED_DIMENSIONS, _DIMENSIONS)).T.copy()
