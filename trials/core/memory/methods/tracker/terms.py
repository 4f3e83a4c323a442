"""How text is cut into terms. A term is a word, or two adjacent words with a space between them."""

import re
from collections.abc import Iterable
from itertools import pairwise

_CLAUSE_END = re.compile(r"[.,:;?!] ")

ONE_TO_TWELVE = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
TEENS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
NUMBER = re.compile(rf"\b(?:\d+|{'|'.join(ONE_TO_TWELVE)}|{'|'.join(TEENS)}|{_TENS})\b")


def split_clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(text)


def pairs_of(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(" ".join, pairwise(words)))
