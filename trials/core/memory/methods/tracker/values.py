"""Recognises the values that a condition takes."""

import re
from collections import Counter
from collections.abc import Iterable

from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.dates import is_calendar_word, without_delay
from trials.core.memory.methods.tracker.policy import Condition, is_telling
from trials.core.memory.methods.tracker.terms import NUMBER, split_clauses
from trials.core.memory.methods.words import split_words

# A word is one of a condition's choices if it ends this many clauses on it, which are this share of all its uses.
_MIN_CHOICE_USES = 2
_MIN_CHOICE_SHARE = 0.12

_AMOUNT = rf"{NUMBER.pattern}(?: \w+){{1,3}}"
_RELATIVE = re.compile(
    rf"\b(?:by|another|added|further|extra) {NUMBER.pattern}|{_AMOUNT} than\b|{NUMBER.pattern} \w+ (?:off|onto)\b|"
    r"\b(?:doubled|halved)\b"
)


def is_relative(plain: str) -> bool:
    """Such as "up by 5 kilos", which says nothing without the value before it."""
    return bool(_RELATIVE.search(plain))


def giving_amounts(chat: Chat, unit: str) -> set[int]:
    """The messages that give a number of the unit, other than as a delay."""
    singular = unit.removesuffix("s")
    amount = re.compile(rf"{NUMBER.pattern} (?:more |fewer )?{re.escape(singular)}s?\b")
    uses = chat.having_any((unit, singular))
    return {position for position in uses if amount.search(without_delay(chat.wordings[position].plain))}


def choices_of(chat: Chat, condition: Condition, statements: Iterable[int]) -> set[str]:
    """Those that the policy names, and those that end statements of the form "the colour is now red"."""
    endings: Counter[str] = Counter()
    for position in statements:
        for clause in split_clauses(chat.texts[position].lower()):
            _, _, rest = clause.partition(condition.term)
            endings.update(split_words(rest)[-1:])
    choices = set(condition.choices)
    for word, count in endings.items():
        is_typical = count >= max(_MIN_CHOICE_USES, _MIN_CHOICE_SHARE * len(chat.having(word)))
        if is_typical and is_telling(word) and not is_calendar_word(word):
            choices.add(word)
    return choices
