"""Reads a policy's conditions, the values that they take, and the names of the things that they are about."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, pairwise
from typing import NamedTuple

from trials.core.memory.methods.arms import split_words
from trials.core.memory.methods.tracker.chat import (
    LEAD_IN_WORDS,
    NUMBER,
    Chat,
    is_calendar_word,
    split_clauses,
    without_delay,
)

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


# A term marks an aside if this many asides hold it, at over this multiple of its rate in notes.
_MIN_USES = 3
_MIN_LIFT = 6
# And at over this multiple of its rate in the thread, which rules out small talk that is tacked on.
_MIN_THREAD_LIFT = 3
# Added to a term's count in notes, so that a rare term says little.
_PRIOR_COUNT = 0.3
# A mark is no mark for a condition that uses it at over this multiple of the rate at which amounts do.
_MAX_OWN_LIFT = 2.5
# A message needs this many marks, since one alone can be chance.
_MIN_MARKS = 3


class Asides:
    """A mention of an amount is an aside if it gives no number. The same wording marks asides on any condition."""

    def __init__(self, chat: Chat, asides: Set[int], notes: Set[int]) -> None:
        self._chat = chat
        # Kept, since each message is asked about many times.
        self._marks_in: dict[int, set[str]] = {}
        in_notes = chat.term_counts(notes)
        # Each mark's rate among all mentions of amounts.
        self._rates: dict[str, float] = {}
        for term, count in chat.term_counts(asides).items():
            note_rate = (in_notes[term] + _PRIOR_COUNT) / (len(notes) + 1)
            thread_rate = len(chat.having(term)) / len(chat)
            rate = count / len(asides)
            is_mark = count >= _MIN_USES and rate > _MIN_LIFT * note_rate and rate > _MIN_THREAD_LIFT * thread_rate
            if is_mark and any(map(is_telling, term.split())):
                self._rates[term] = count / (len(asides) + len(notes))

    def marks_for(self, mentions: Set[int]) -> frozenset[str]:
        """Without those that are a condition's own way of giving its value, such as "no longer"."""
        counts = self._chat.term_counts(mentions)
        limit = _MAX_OWN_LIFT * len(mentions)
        return frozenset(term for term, rate in self._rates.items() if counts[term] <= limit * rate + 1)

    def is_aside(self, position: int, marks: frozenset[str]) -> bool:
        if position not in self._marks_in:
            self._marks_in[position] = self._rates.keys() & self._chat.wordings[position].terms
        found = self._marks_in[position]
        return len(found) >= _MIN_MARKS and len(marks & found) >= _MIN_MARKS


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


# Finds the names of things other than people: proper names such as "Alder", and nicknames such as "the kite".

# A proper name is capitalised inside a sentence more than once for this many messages that hold the word.
_MESSAGES_PER_CAPITAL = 5
# A word is only the tail of a longer name if more than this share of its capitalised uses follow one other name.
_TAIL_SHARE = 0.5
# Of a nickname's uses, the share that must follow words which also lead in to proper names.
_MIN_SHARE_LED_IN = 0.3
# Of a nickname's uses after the first, the share that must have no proper name beside them.
_MIN_SHARE_ALONE = 0.6
# A message is searched once for each possible nickname in it, so to search all of a long one would take quadratic time.
_MAX_SEARCHED_CHARS = 2_000
_MIN_LONG_NAME_USES = 2
# A capitalised word is a value if over this share of its uses are beside just one name, and this many names in all.
_VALUE_SHARE = 0.25
_MIN_VALUE_PARTNERS = 3
_PAIR = 2
# A term starts two different phrases if each has this many uses, and together they have this share of its uses.
_MIN_PHRASE_USES = 5
_MIN_SHARE_IN_PHRASES = 0.9

_NO_NAMES: frozenset[str] = frozenset()
_ARTICLE = "the "
# Both start with the capital and then look behind it, which makes the search several times faster.
# A capitalised word inside a sentence. One that follows it directly is passed over, as part of the same name.
_CAPITALISED_INSIDE = re.compile(r"([A-Z](?<=[a-z,:] .)[a-z]+)(?: [A-Z][a-z]+)?")
_CAPITALISED_RUN = re.compile(r"[A-Z](?<!\w.)[a-z]+(?: [A-Z][a-z]+)+")


def find_names(chat: Chat) -> list[frozenset[str]]:
    """The names in each message."""
    proper, long_names = _proper_names(chat)
    names = [proper.intersection(wording.lead_ins) or _NO_NAMES for wording in chat.wordings]
    values = _values(names)
    if values:
        names = [found - values if found else found for found in names]
    for position, nicknames in _nicknames(chat, proper, names).items():
        names[position] = names[position].union(nicknames)
    _tell_namesakes_apart(chat, long_names, names)
    return names


def _values(names: Sequence[frozenset[str]]) -> set[str]:
    """Capitalised words such as "French", which are often said of one thing, and of a different one each time."""
    uses = Counter(chain.from_iterable(names))
    partners: defaultdict[str, list[str]] = defaultdict(list)
    for found in names:
        if len(found) == _PAIR:
            first, second = found
            partners[first].append(second)
            partners[second].append(first)
    varied = [name for name, others in partners.items() if len(set(others)) >= _MIN_VALUE_PARTNERS]
    return {name for name in varied if len(partners[name]) > _VALUE_SHARE * uses[name] >= _MIN_VALUE_PARTNERS}


def _tell_namesakes_apart(chat: Chat, long_names: Sequence[str], names: list[frozenset[str]]) -> None:
    """Names that start with the same word, such as "Blue Heron" and "Blue Jay", are given in full."""
    heads = Counter(name.split()[0] for name in long_names)
    for name in long_names:
        head, second, *_ = name.split()
        if heads[head] == 1:
            continue
        for position in chat.having(f"{head} {second}".lower()):
            if name in chat.texts[position]:
                names[position] = names[position].difference([head]).union([name])


def _proper_names(chat: Chat) -> tuple[frozenset[str], list[str]]:
    """The first word of each name, and the whole of those that have several."""
    whole_text = "\n".join(chat.texts)
    capitalised = Counter(_CAPITALISED_INSIDE.findall(whole_text))
    names = set()
    for word, count in capitalised.items():
        is_often_capitalised = count * _MESSAGES_PER_CAPITAL > len(chat.having(word.lower()))
        if is_often_capitalised and word not in chat.people and not is_calendar_word(word.lower()):
            names.add(word)
    tails = set()
    long_names = []
    for run, count in Counter(_CAPITALISED_RUN.findall(whole_text)).items():
        head, *rest = run.split()
        if head in names and all(count > _TAIL_SHARE * capitalised[tail] for tail in rest):
            tails.update(rest)
            if count >= _MIN_LONG_NAME_USES:
                long_names.append(run)
    return frozenset(names - tails), long_names


def _nicknames(chat: Chat, proper: frozenset[str], proper_in: Sequence[frozenset[str]]) -> dict[int, list[str]]:
    """By message. A nickname is first used beside another name, or in a question."""
    lead_ins = set()
    for wording, names in zip(chat.wordings, proper_in, strict=True):
        for name in names:
            lead_ins.add(wording.lead_ins[name])
    lead_ins.discard("")
    nicknames: defaultdict[int, list[str]] = defaultdict(list)
    # Sorted, since one nickname can introduce another, and so the order matters.
    for term, uses in sorted(_possible_nicknames(chat)):
        if term.split()[1].title() in proper:
            continue
        first_use = uses[0]
        is_introduced = bool(proper_in[first_use]) or first_use in nicknames or chat.is_question[first_use]
        if is_introduced and _is_used_as_a_name(chat, term, uses, proper_in, lead_ins):
            for position in uses:
                nicknames[position].append(term)
    return nicknames


def _possible_nicknames(chat: Chat) -> Iterator[tuple[str, Sequence[int]]]:
    """Each with its uses. A third word is added only where it is needed, as in "the big fish" and "the big room"."""
    pairs_from: defaultdict[str, list[str]] = defaultdict(list)
    for term, uses in chat.index.items():
        if len(uses) >= _MIN_PHRASE_USES and " " in term:
            pairs_from[term.split()[0]].append(term)
    for term, uses in chat.index.items():
        if not term.startswith(_ARTICLE):
            continue
        phrases = _longer_phrases(chat, uses, pairs_from[term.removeprefix(_ARTICLE)])
        covered = sum(map(len, phrases.values()))
        if len(phrases) == _PAIR and covered >= _MIN_SHARE_IN_PHRASES * len(uses):
            yield from phrases.items()
        else:
            yield term, uses


def _longer_phrases(chat: Chat, uses: Sequence[int], pairs: Sequence[str]) -> dict[str, list[int]]:
    phrases = {}
    positions = set(uses)
    for pair in pairs:
        shared = positions.intersection(chat.having(pair))
        if len(shared) >= _MIN_PHRASE_USES and is_telling(pair.split()[-1]):
            phrases[_ARTICLE + pair] = sorted(shared)
    return phrases


def _is_used_as_a_name(
    chat: Chat, term: str, uses: Sequence[int], proper_in: Sequence[frozenset[str]], lead_ins: set[str]
) -> bool:
    """A nickname replaces a proper name, so it stands where they do, and seldom beside one."""
    later_uses = uses[1:]
    alone = [position for position in later_uses if not proper_in[position]]
    if len(alone) < _MIN_SHARE_ALONE * len(later_uses):
        return False
    led_in = sum(_lead_in(chat.wordings[position].plain, term) in lead_ins for position in alone)
    return led_in >= _MIN_SHARE_LED_IN * len(uses)


def _lead_in(plain: str, term: str) -> str:
    start = plain.find(term, 0, _MAX_SEARCHED_CHARS)
    if start < 0:
        return ""
    words = plain[:start].rsplit(maxsplit=LEAD_IN_WORDS)
    return " ".join(words[-LEAD_IN_WORDS:])
