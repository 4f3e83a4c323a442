"""The words of a history as arrays of hashes, which the ranking arms share. Importing it loads NumPy."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trials.core.memory.history import Message, Utterance
from trials.core.memory.methods.words import words_of
from trials.core.memory.packet import render
from trials.core.memory.remembering import cache_last_result

_HASH_BYTES = 8
_HASH_TYPE = ">i8"


class Tokens(NamedTuple):
    """For each word of some documents, the number of its document and its hash."""

    rows: NDArray[np.int64]
    hashes: NDArray[np.int64]
    documents: int


class Fields(NamedTuple):
    # All that a reader gets before the text.
    headers: Tokens
    texts: Tokens


def tokens_of(documents: Sequence[str]) -> Tokens:
    packed = {document: _packed(document) for document in set(documents)}
    return _unpacked([packed[document] for document in documents])


@cache_last_result
def fields_of(messages: Sequence[Message]) -> Fields:
    # No two conversations share their turns, and the long ones would fill the cache with hundreds of megabytes.
    both = [_header_and_text(m) if isinstance(m, Utterance) else _remembered_header_and_text(m) for m in messages]
    return Fields(_unpacked([header for header, _ in both]), _unpacked([text for _, text in both]))


def _header_and_text(message: Message) -> tuple[bytes, bytes]:
    return _packed(render(message).removesuffix(message.text)), _packed(message.text)


# The other history of a pair has nearly the same messages. This many is more than the longest history has.
_remembered_header_and_text = lru_cache(maxsize=1 << 17)(_header_and_text)


def _packed(text: str) -> bytes:
    return b"".join(map(_hash, words_of(text)))


def _unpacked(documents: Sequence[bytes]) -> Tokens:
    lengths = np.fromiter(map(len, documents), np.int64, len(documents)) // _HASH_BYTES
    hashes = np.frombuffer(b"".join(documents), _HASH_TYPE).astype(np.int64)
    return Tokens(np.repeat(np.arange(len(documents)), lengths), hashes, len(documents))


@lru_cache(maxsize=1 << 16)
def _hash(word: str) -> bytes:
    return hashlib.blake2b(word.encode(), digest_size=_HASH_BYTES).digest()
