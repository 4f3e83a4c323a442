"""Lucene's BM25. It scores the question's words alone, since a whole index would be asked only a few questions."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trials.core.memory.history import Message, PublicHistory
from trials.core.memory.methods.tokens import fields_of, tokens_of
from trials.core.memory.methods.words import stop_words
from trials.core.memory.remembering import cache_last_result

_K1 = 1.5
_B = 0.75


class _Terms(NamedTuple):
    rows: NDArray[np.int64]
    hashes: NDArray[np.int64]
    # By message: the count of a word at which it earns half of its greatest score.
    half_points: NDArray[np.float64]


@cache_last_result
def best_first(public: PublicHistory) -> list[int]:
    """The positions that match at all. Of two equal matches the later wins, as the likelier to stand."""
    count = len(public.messages)
    terms = _terms_of(public.messages)
    scores = np.zeros(count)
    for word in tokens_of([public.question]).hashes:
        rows = terms.rows[terms.hashes == word]
        if not len(rows):
            continue
        times = np.bincount(rows, minlength=count)
        holding = np.count_nonzero(times)
        scores += np.log(1 + (count - holding + 0.5) / (holding + 0.5)) * times / (times + terms.half_points)
    scores = scores.round(9)
    positions: list[int] = scores.argsort(kind="stable")[::-1][: np.count_nonzero(scores)].tolist()
    return positions


@cache_last_result
def _terms_of(messages: Sequence[Message]) -> _Terms:
    fields = fields_of(messages)
    hashes = np.concatenate([field.hashes for field in fields])
    ignored = _stop_hashes()
    is_telling = ignored[np.searchsorted(ignored, hashes) % len(ignored)] != hashes
    rows = np.concatenate([field.rows for field in fields])[is_telling]
    lengths = np.bincount(rows, minlength=len(messages))
    mean_length = len(rows) / len(messages) if len(rows) else 1
    return _Terms(rows, hashes[is_telling], _K1 * (1 - _B + _B * lengths / mean_length))


@cache
def _stop_hashes() -> NDArray[np.int64]:
    return np.sort(tokens_of(list(stop_words())).hashes)
