"""Reads a policy's conditions and outcomes from its sentences."""

import re
from itertools import pairwise
from typing import NamedTuple

from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.terms import NUMBER
from trials.core.memory.methods.words import split_words

POLICY_WORD = "policy"

# Each condition costs a pass over the thread, so those of a policy beyond this many are not followed.
MAX_CONDITIONS = 24

_OUTCOME_WORDS = 2
_LIST_WORD = "list"

# The \b keeps the search linear in a very long word.
_TITLE = re.compile(rf"\b\w+ {POLICY_WORD}")
_BRANCH = re.compile(r"\b(if|when|unless|otherwise|other)\b")
_SENTENCE_END = re.compile(r"[.:;](?:\s|$)")
_CLAUSE_END = re.compile(r", | and | then ")
_UNIT = re.compile(rf"{NUMBER.pattern} ([^\W\d]+)")
# The end of a clause such as "its colour is red" or "its colour is not red".
_CHOICE = re.compile(r"\bis (?:not |anything but |other than )?(\w+)$")
# Words that any rule might use, and so say nothing of what this one is about.
_RULE_WORD = re.compile(
    "a|an|the|it|its|s|t|is|isn|are|was|be|has|have|had|does|doesn|do|not|no|if|when|and|or|but|of|on|in|to|for|at|"
    "we|i|that|this|with|than|more|less|least|most|over|under|above|below|any|anything|need|needs|get|gets|use|project"
)


class Condition(NamedTuple):
    # What to search for.
    term: str
    # For an amount, the word after its number.
    unit: str | None
    # For one of several choices, the one that the policy first names.
    choices: tuple[str, ...]
    is_amount: bool
    is_list: bool


class Policy(NamedTuple):
    conditions: list[Condition]
    # A term to search for, for each.
    outcomes: list[str]


def policy_title(question: str) -> str | None:
    """Such as "music policy"."""
    found = _TITLE.search(question.lower())
    return found[0] if found else None


def count_branches(chat: Chat, position: int) -> int:
    return len(_BRANCH.findall(chat.wordings[position].plain))


def read_policy(chat: Chat, position: int) -> Policy:
    """A sentence's last clause is taken as its outcome, and the clauses before that as its conditions."""
    conditions: dict[str, Condition] = {}
    outcomes = []
    for sentence in _SENTENCE_END.split(chat.texts[position].lower()):
        clauses = [split_words(clause) for clause in _CLAUSE_END.split(sentence)]
        last_clause = clauses.pop()
        # A sentence that speaks of the policy is its heading.
        if not last_clause or POLICY_WORD in sentence:
            continue
        outcomes.append(_outcome_term(last_clause))
        for clause in clauses:
            if condition := _condition(chat, clause):
                conditions.setdefault(condition.term, condition)
    return Policy(list(conditions.values()), outcomes)


def _condition(chat: Chat, words: list[str]) -> Condition | None:
    plain = " ".join(words)
    unit = _UNIT.search(plain)
    # The unit is left out of the term, since a mention that gives no value does not hold it.
    subject = plain[: unit.start()].split() if unit else words
    term = _condition_term(chat, subject) or _condition_term(chat, words)
    if term is None:
        return None
    choice = _CHOICE.search(plain)
    choices = (choice[1],) if choice and choice[1] not in term.split() else ()
    is_amount = bool(NUMBER.search(plain))
    return Condition(term, unit[1] if unit else None, choices, is_amount, _LIST_WORD in words[-1:])


def _outcome_term(words: list[str]) -> str:
    # The "s" of a possessive is kept, since the word after it is often too common by itself.
    if words[-_OUTCOME_WORDS:-1] == ["s"] and words[-_OUTCOME_WORDS - 1 : -_OUTCOME_WORDS] != ["it"]:
        return " ".join(words[-_OUTCOME_WORDS:])
    return " ".join(word for word in words[-_OUTCOME_WORDS:] if not _RULE_WORD.fullmatch(word))


def _condition_term(chat: Chat, words: list[str]) -> str | None:
    """The pair of telling words that the thread uses most, or else the first telling word."""
    pairs = [f"{first} {second}" for first, second in pairwise(words) if is_telling(first) and is_telling(second)]
    if pairs:
        return max(pairs, key=lambda pair: len(chat.having(pair)))
    return next(filter(is_telling, words), None)


def is_telling(word: str) -> bool:
    return not _RULE_WORD.fullmatch(word) and not NUMBER.match(word)
