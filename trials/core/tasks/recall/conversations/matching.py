"""How near an answer is to the expected one, by the rules of LoCoMo's own scorer."""

import re
import string
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache
from statistics import fmean

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_DROPPED = re.compile(r"\b(a|an|the|and)\b")
_MARK = re.compile(
    r"""(?<!\S)-\d+(?:\.\d+)* | \d+(?:[-./:]\d+)+  # A signed number, a decimal, a range, a fraction or a time.
    | [+#<>%$] | (?<=\w)-(?![\w-])
    | (?<=\w[ ])A\b(?![ ][a-z])  # A label, and not the article.
    """,
    re.VERBOSE,
)
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2212", "''\"\"----")
# A model may reply with one endless word, which is not worth stemming or caching.
_LONGEST_STEMMED = 100


def token_f1(answer: str, expected: str) -> float:
    given = _stems(answer)
    wanted = _stems(expected)
    if not wanted:
        return float(is_exact(answer, expected))
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def f1_by_parts(answer: str, expected: str) -> float:
    """Each comma-separated part of the expected answer takes its best F1 among the parts of the answer."""
    given = set(_parts(answer))
    return fmean(max(token_f1(part, wanted) for part in given) for wanted in _parts(expected))


def is_exact(answer: str, expected: str) -> bool:
    """The same words in the same order, with no stemming."""
    if wanted := _words(expected):
        return _words(answer) == wanted
    # Such as the grade "A", of which F1's rules would leave nothing.
    return answer.strip().rstrip(".").casefold() == expected.strip().rstrip(".").casefold()


def has_the_same_marks(answer: str, expected: str) -> bool:
    """F1's rules delete punctuation and "a", and so make one answer of 1.5 and 15, B+ and B-, or Plan and Plan A."""
    return sorted(_MARK.findall(answer)) == sorted(_MARK.findall(expected))


def in_plain_type(text: str) -> str:
    """F1's rules know only ASCII's quotation marks and hyphen."""
    return text.translate(_TYPOGRAPHY)


def is_exact_by_parts(answer: str, expected: str) -> bool:
    """The parts may come in any order."""
    in_any_order = sorted(map(_words, _parts(answer))) == sorted(map(_words, _parts(expected)))
    return is_exact(answer, expected) or (in_any_order and f1_by_parts(answer, expected) == 1)


@cache
def stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # It takes seconds to load, and stays out of start-up.

    return lru_cache(maxsize=1 << 16)(PorterStemmer().stem)


def _parts(text: str) -> list[str]:
    return [part for part in text.split(",") if part.strip()] or [text]


def _words(text: str) -> list[str]:
    return _DROPPED.sub(" ", text.casefold().translate(_WITHOUT_PUNCTUATION)).split()


def _stems(text: str) -> Counter[str]:
    return Counter(stemmer()(word) if len(word) <= _LONGEST_STEMMED else word for word in _words(text))
