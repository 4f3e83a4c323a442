"""Signed feature-hashed TF-IDF vectors, held sparsely so that a long history stays small."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trials.core.memory.arm import once_a_history
from trials.core.memory.history import PublicHistory

DIMENSIONS = 2048
PROJECTED_DIMENSIONS = 64
_PROJECTION_SEED = 1
_WORD = re.compile(r"[^\W_]+")


class _Sparse(NamedTuple):
    """A matrix as its non-zero cells. A cell's index is `row * DIMENSIONS + column`."""

    cells: NDArray[np.int64]
    values: NDArray[np.float64]


@once_a_history
def nearest_first(public: PublicHistory) -> list[int]:
    """Message positions by falling cosine with the question. Ties go to the earlier message."""
    count = len(public.messages)
    vectors = _vectors(public)
    rows, columns = np.divmod(vectors.cells, DIMENSIONS)
    question = np.bincount(columns, vectors.values * (rows == count), DIMENSIONS)
    return _falling(np.bincount(rows, vectors.values * question[columns], count + 1)[:count])


@once_a_history
def nearest_when_projected(public: PublicHistory) -> list[int]:
    count = len(public.messages)
    vectors = _vectors(public)
    rows, columns = np.divmod(vectors.cells, DIMENSIONS)
    dense = np.stack([np.bincount(rows, vectors.values * axis[columns], count + 1) for axis in _projection()], 1)
    return _falling(((dense * dense[count]).sum(axis=1) / _lengths((dense**2).sum(axis=1)))[:count])


def _falling(cosines: NDArray[Any]) -> list[int]:
    # Rounding keeps the last bits of a sum, which vary by processor, from deciding a tie.
    order: list[int] = np.argsort(-cosines.round(9), kind="stable").tolist()
    return order


@once_a_history
def _vectors(public: PublicHistory) -> _Sparse:
    headers = _embed([" ".join((m.type, *m.scope)) for m in public.messages], public.question)
    texts = _embed([m.text for m in public.messages], public.question)
    return _unit_rows(np.concatenate([headers.cells, texts.cells]), np.concatenate([headers.values, texts.values]))


def _embed(documents: Sequence[str], question: str) -> _Sparse:
    """Unit vectors of one field, with the question as the last row. IDF comes from the documents alone."""
    tokens = [[_token(word) for word in _WORD.findall(text.lower())] for text in (*documents, question)]
    rows = np.repeat(np.arange(len(tokens)), [len(row) for row in tokens])
    vocabulary, words = np.unique(np.fromiter(chain.from_iterable(tokens), np.int64), return_inverse=True)
    size = max(len(vocabulary), 1)
    frequency = np.bincount(np.unique((rows * size + words)[rows < len(documents)]) % size, minlength=size)
    idf = np.where(frequency > 0, np.log((1 + len(documents)) / (1 + frequency)) + 1, 0.0)
    hashes = vocabulary[words]
    return _unit_rows(rows * DIMENSIONS + hashes % DIMENSIONS, np.where(hashes < 0, -1.0, 1.0) * idf[words])


def _unit_rows(cells: NDArray[np.int64], values: NDArray[np.float64]) -> _Sparse:
    """Add up values that share a cell, then scale each row to length one."""
    distinct, slots = np.unique(cells, return_inverse=True)
    sums = np.bincount(slots, values)
    rows = distinct // DIMENSIONS
    return _Sparse(distinct, sums / _lengths(np.bincount(rows, sums**2))[rows])


def _lengths(squares: NDArray[Any]) -> NDArray[np.float64]:
    return np.sqrt(np.where(squares > 0, squares, 1.0))


@lru_cache(maxsize=1 << 16)
def _token(word: str) -> int:
    digest = hashlib.blake2b(word.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


@cache
def _projection() -> NDArray[np.float64]:
    # RandomState's stream is frozen across NumPy releases, and the newer Generator's is not.
    return np.random.RandomState(_PROJECTION_SEED).standard_normal((PROJECTED_DIMENSIONS, DIMENSIONS))
