"""Answers that differ from the expected one only in typography, a final full stop or a number's form."""

import re
from unicodedata import normalize

_LOOK_ALIKES = {
    "'": "\u2018\u2019\u201a\u02bc\u2032\u00b4",
    '"': "\u201c\u201d\u201e\u00ab\u00bb\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    "...": "\u2026",
    "": "\u00ad\u200b\u2060\ufeff",
}
_PLAIN = {ord(fancy): plain for plain, forms in _LOOK_ALIKES.items() for fancy in forms}
_PLAIN |= {0xFF01 + offset: chr(0x21 + offset) for offset in range(94)}  # Full-width letters, digits and signs.
# Neither touches a number that is part of something longer, such as "v2.0" or "10.0.0.1".
_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?!\d|,\d)")
_EMPTY_FRACTION = re.compile(r"(?<![\w.])(\d+)\.0+(?!\w|\.\d)")
# Only where the number is the whole answer, since "Python 3.10" is not "Python 3.1".
_PADDED_FRACTION = re.compile(r"\A(\W{0,2}\d+\.\d*[1-9])0+(\W{0,2})\Z")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def plain_form(text: str) -> str:
    """Two answers have the same one if, and only if, they are equal or a near miss."""
    text = _THOUSANDS.sub(lambda number: number[0].replace(number[1], ""), _without_typography(text))
    return _PADDED_FRACTION.sub(r"\1\2", _EMPTY_FRACTION.sub(r"\1", text))


def are_told_apart(answer: str, expected: str, source: str) -> bool:
    """Whether the two spell a number differently, and the source has both spellings, as with versions 3.1 and 3.10."""
    given, wanted = (_NUMBER.findall(_without_typography(text)) for text in (answer, expected))
    differing = set(given) ^ set(wanted)
    return bool(differing) and differing <= set(_NUMBER.findall(source))


def _without_typography(text: str) -> str:
    text = " ".join(normalize("NFC", text.translate(_PLAIN).casefold()).split())
    return re.sub(r"(?<=[^.])[.\u3002]\Z", "", text)
