"""How the lexical arms cut text into words."""

import re
from functools import cache

_WORD = re.compile(r"[^\W_]+")
# A table for bytes.translate that leaves letters and digits, and turns all else into spaces.
_SPACES_FOR_PUNCTUATION = re.sub(rb"[\W_]", b" ", bytes(range(256)))


def split_words(text: str) -> list[str]:
    """Runs of letters and digits, in their own case."""
    if text.isascii():
        # The same words as the pattern finds, in a quarter of the time.
        spaced = text.encode().translate(_SPACES_FOR_PUNCTUATION)
        return spaced.decode().split()
    return _WORD.findall(text)


def words_of(text: str) -> list[str]:
    return split_words(text.lower())


def content_words(text: str) -> list[str]:
    ignored = stop_words()
    return [word for word in words_of(text) if word not in ignored]


@cache
def stop_words() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return frozenset(STOPWORDS_EN)
