"""Splits text in any script into passages, and into the terms that a keyword search matches."""

from collections.abc import Iterator
from itertools import islice, pairwise
from unicodedata import normalize

import regex

MOST_PASSAGE_WORDS = 80

# These scripts put no spaces between words, so each character counts as one word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = r"[\p{L}\p{N}\p{M}]"
_WORD = regex.compile(rf"[{_LETTER}--{_UNSPACED}]+|{_UNSPACED}\p{{M}}*", regex.V1)
# Korean has spaces, but its particles are written onto the word.
_BIGRAM_SCRIPTS = rf"[[{_UNSPACED}\p{{Hangul}}]&&{_LETTER}]"
_TERM = regex.compile(rf"([{_LETTER}--{_BIGRAM_SCRIPTS}]+)|({_BIGRAM_SCRIPTS}+)", regex.V1)
# Accents, Hebrew and Arabic vowel signs and invisible characters, which one writer puts in and another leaves out.
_OPTIONAL = regex.compile(r"[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u00ad\u200c\u200d]")
_CLOSING = r"[\p{Pe}\p{Pf}\p{Pi}\"'*_]*"
_BREAK = regex.compile(rf"(?P<stop>\p{{STerm}}){_CLOSING}\s+|(?P<stop>[\u3002\uff01\uff1f]){_CLOSING}")
_LAST_WORD = regex.compile(rf"(?r)[{_LETTER}.]*\Z", regex.V1)
_QUESTION_MARKS = "?\uff1f\u061f"
_LONG_ABBREVIATIONS = ("approx", "assoc", "messrs", "suppl", "bspw", "insbes", "aprox")


def word_total(text: str) -> int:
    return len(_WORD.findall(text))


def first_words(text: str, count: int) -> str:
    following = next(islice(_WORD.finditer(text), count, None), None)
    return text[: following.start()] if following else text


def terms(text: str) -> list[str]:
    """Return the text's search terms. Scripts with no clear word boundaries are split into character bigrams."""
    folded = normalize("NFC", _OPTIONAL.sub("", normalize("NFKD", text).casefold()))
    found = []
    for word, unspaced in _TERM.findall(folded):
        found += [word] if word else [*map("".join, pairwise(unspaced)), *filter(_is_a_word_alone, unspaced)]
    return found


def _is_a_word_alone(character: str) -> bool:
    return "\u3400" <= character <= "\u9fff" or "\uac00" <= character <= "\ud7a3"


def passages(text: str) -> Iterator[str]:
    """Split text into sentences, keeping neighbours together where the break between them is uncertain.

    A wrong break loses a fact, as after "Dr." or in a wrapped line, while a missed one only lengthens a passage.
    """
    start = 0
    for found in _BREAK.finditer(text):
        if _surely_ends(text, found):
            yield from _split_if_long(text[start : found.end()].strip())
            start = found.end()
    yield from _split_if_long(text[start:].strip())


def _surely_ends(text: str, found: "regex.Match[str]") -> bool:
    stop = found["stop"]
    if stop in _QUESTION_MARKS:  # A question goes with its answer.
        return False
    if stop not in ".!" or found[0].count("\n") > 1:
        return True
    following = text[found.end() : found.end() + 1]
    word = _LAST_WORD.search(text[max(0, found.start() - 12) : found.start()])[0]  # type: ignore[index]
    if word.isdigit():
        may_go_on = len(word) <= 2  # An ordinal, or the number of an item in a list.
    else:
        longest_abbreviation = 5 if word.istitle() else 4
        may_go_on = 0 < len(word) <= longest_abbreviation or "." in word or word.lower() in _LONG_ABBREVIATIONS
    return not (may_go_on or following.islower() or following.isdigit())


def _split_if_long(whole: str) -> Iterator[str]:
    """Split an overlong passage into overlapping parts, so that the text around each cut is whole in one of them."""
    if len(whole) <= MOST_PASSAGE_WORDS or word_total(whole) <= MOST_PASSAGE_WORDS:
        yield whole
        return
    # Cut at a space if one is near, to keep words such as "10.0.0.7" and "on-call" whole.
    starts = [_start_of_word(whole, word.start()) for word in _WORD.finditer(whole)] + [len(whole)]
    words = len(starts) - 1
    for first in range(0, words - MOST_PASSAGE_WORDS // 2, MOST_PASSAGE_WORDS // 2):
        yield whole[starts[first] : starts[min(words, first + MOST_PASSAGE_WORDS)]].strip()


def _start_of_word(text: str, position: int) -> int:
    before = text[max(0, position - 40) : position]
    space = max(before.rfind(" "), before.rfind("\n"))
    return position - len(before) + space + 1 if space >= 0 or len(before) == position else position
