"""What a message's text shows by itself, whatever thread it is in."""

from collections.abc import Mapping, Sequence
from itertools import compress
from sys import intern

import msgspec

from trials.core.memory.methods.tracker.caching import cached_if_short
from trials.core.memory.methods.tracker.terms import pairs_of
from trials.core.memory.methods.words import split_words

LEAD_IN_WORDS = 2


class Wording(msgspec.Struct, frozen=True, gc=False):
    # In lower case, with one space between words and no punctuation.
    plain: str
    # Each of them once, in no fixed order.
    terms: tuple[str, ...]
    # Each capitalised word, and the words just before its first use.
    lead_ins: Mapping[str, str]


@cached_if_short
def wording_of(text: str) -> Wording:
    cased_words = split_words(text)
    plain = " ".join(cased_words).lower()
    words = plain.split()
    # Interned, since the same few thousand terms recur all through a thread.
    terms = tuple(map(intern, {*words, *pairs_of(words)}))
    return Wording(plain, terms, _lead_ins(cased_words, words))


def _lead_ins(cased_words: Sequence[str], words: Sequence[str]) -> dict[str, str]:
    lead_ins: dict[str, str] = {}
    for index, word in compress(enumerate(cased_words), map(str.istitle, cased_words)):
        if word not in lead_ins:
            start = max(index - LEAD_IN_WORDS, 0)
            lead_ins[word] = " ".join(words[start:index])
    return lead_ins
