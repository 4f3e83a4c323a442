"""Parses a policy's conditions, and finds their values, the asides on them and the names of projects in a thread."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, pairwise
from typing import NamedTuple

from trials.core.memory.methods.arms import split_words
from trials.core.memory.methods.tracker.chat import LEAD_IN_WORDS, NUMBER, Chat, is_calendar_word, without_delay

POLICY_WORD = "policy"

# Each condition costs a pass over the thread, so only this many are tracked.
MAX_CONDITIONS = 24

_OUTCOME_WORDS = 2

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

# A term is a mark of asides if this many asides contain it, at over this multiple of its rate in notes.
_MIN_MARK_USES = 3
_MIN_NOTE_LIFT = 6
# A mark must also exceed this multiple of its rate in the whole thread, which rules out appended small talk.
_MIN_THREAD_LIFT = 3
# Smoothing for a term's count in notes, so that a rare term has little effect.
_PRIOR_COUNT = 0.3
# A condition ignores a mark that it uses at over this multiple of the mark's rate in mentions of amounts.
_MAX_OWN_LIFT = 2.5
# A message needs this many marks to be an aside, since one alone can be chance.
_MIN_MARKS = 3

# A word is one of a condition's choices if it ends this many clauses on the condition, and this share of its uses.
_MIN_CHOICE_USES = 2
_MIN_CHOICE_SHARE = 0.12
_CLAUSE_PUNCTUATION = re.compile(r"[.,:;?!] ")

_AMOUNT = rf"{NUMBER.pattern}(?: \w+){{1,3}}"
_RELATIVE = re.compile(
    rf"\b(?:by|another|added|further|extra) {NUMBER.pattern}|{_AMOUNT} than\b|{NUMBER.pattern} \w+ (?:off|onto)\b|"
    r"\b(?:doubled|halved)\b"
)

# A word is a proper name if it is capitalised in mid-sentence more than once per this many messages that contain it.
_MESSAGES_PER_CAPITAL = 5
# A word is only the tail of a longer name if more than this share of its capitalised uses follow one other name.
_TAIL_SHARE = 0.5
# Of a nickname's uses, the share that must follow words which also lead in to proper names.
_MIN_SHARE_LED_IN = 0.3
# Of a nickname's uses after the first, the share that must have no proper name beside them.
_MIN_SHARE_ALONE = 0.6
# A message is searched once per possible nickname in it, so without a limit a long one would take quadratic time.
_MAX_SEARCHED_CHARS = 2_000
_MIN_LONG_NAME_USES = 2
# A capitalised word is a value if over this share of its uses are beside just one name, and this many names in all.
_VALUE_SHARE = 0.25
_MIN_VALUE_PARTNERS = 3
# A term starts two different phrases if each has this many uses, and together they have this share of its uses.
_MIN_PHRASE_USES = 5
_MIN_SHARE_IN_PHRASES = 0.9

_NO_NAMES: frozenset[str] = frozenset()
_ARTICLE = "the "
# Both patterns match the capital first and then look behind it, which makes the search several times faster.
# A capitalised word in mid-sentence. A second one directly after it is skipped, as part of the same name.
_CAPITALISED_INSIDE = re.compile(r"([A-Z](?<=[a-z,:] .)[a-z]+)(?: [A-Z][a-z]+)?")
_CAPITALISED_RUN = re.compile(r"[A-Z](?<!\w.)[a-z]+(?: [A-Z][a-z]+)+")


class Condition(NamedTuple):
    # The term to search the thread for.
    term: str
    # For an amount, the word after its number.
    unit: str | None
    # For a condition with several possible values, the first value that the policy names.
    choices: tuple[str, ...]
    is_amount: bool
    is_list: bool


class Policy(NamedTuple):
    conditions: list[Condition]
    # A search term for each outcome.
    outcomes: list[str]


def policy_title(question: str) -> str | None:
    """Return the title of the policy that the question names, such as "music policy"."""
    found = _TITLE.search(question.lower())
    return found[0] if found else None


def count_branches(chat: Chat, position: int) -> int:
    return len(_BRANCH.findall(chat.wordings[position].plain))


def read_policy(chat: Chat, position: int) -> Policy:
    """Parse a policy. Each sentence's last clause is taken as an outcome, and the earlier clauses as conditions."""
    conditions: dict[str, Condition] = {}
    outcomes = []
    for sentence in _SENTENCE_END.split(chat.texts[position].lower()):
        clauses = [split_words(clause) for clause in _CLAUSE_END.split(sentence)]
        last_clause = clauses.pop()
        # A sentence with the word "policy" is the heading.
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
    # The term leaves out the unit, since a mention that gives no value has no unit.
    subject = plain[: unit.start()].split() if unit else words
    term = _condition_term(chat, subject) or _condition_term(chat, words)
    if term is None:
        return None
    choice = _CHOICE.search(plain)
    choices = (choice[1],) if choice and choice[1] not in term.split() else ()
    is_amount = bool(NUMBER.search(plain))
    return Condition(term, unit[1] if unit else None, choices, is_amount, words[-1:] == ["list"])


def _outcome_term(words: list[str]) -> str:
    # The "s" of a possessive is kept, since the word after it is often too common by itself.
    if words[-_OUTCOME_WORDS:-1] == ["s"] and words[-_OUTCOME_WORDS - 1 : -_OUTCOME_WORDS] != ["it"]:
        return " ".join(words[-_OUTCOME_WORDS:])
    return " ".join(word for word in words[-_OUTCOME_WORDS:] if not _RULE_WORD.fullmatch(word))


def _condition_term(chat: Chat, words: list[str]) -> str | None:
    """Return the pair of content words that the thread uses most, or else the first content word."""
    pairs = [
        f"{first} {second}" for first, second in pairwise(words) if _is_content_word(first) and _is_content_word(second)
    ]
    if pairs:
        return max(pairs, key=lambda pair: len(chat.having(pair)))
    return next(filter(_is_content_word, words), None)


def _is_content_word(word: str) -> bool:
    return not _RULE_WORD.fullmatch(word) and not NUMBER.match(word)


class Asides:
    """Detects asides: messages that mention a condition without giving its value.

    The terms that mark an aside are learnt from mentions of amounts that have no number, and apply to any condition.
    """

    def __init__(self, chat: Chat, asides: Set[int], notes: Set[int]) -> None:
        self._chat = chat
        # A cache, since each message is checked many times.
        self._marks_in: dict[int, set[str]] = {}
        in_notes = chat.term_counts(notes)
        # Each mark's rate among all mentions of amounts.
        self._rates: dict[str, float] = {}
        for term, count in chat.term_counts(asides).items():
            note_rate = (in_notes[term] + _PRIOR_COUNT) / (len(notes) + 1)
            thread_rate = len(chat.having(term)) / len(chat)
            rate = count / len(asides)
            is_mark = (
                count >= _MIN_MARK_USES and rate > _MIN_NOTE_LIFT * note_rate and rate > _MIN_THREAD_LIFT * thread_rate
            )
            if is_mark and any(map(_is_content_word, term.split())):
                self._rates[term] = count / (len(asides) + len(notes))

    def marks_for(self, mentions: Set[int]) -> frozenset[str]:
        """Return the marks for one condition, without the terms in which it gives its value, such as "no longer"."""
        counts = self._chat.term_counts(mentions)
        limit = _MAX_OWN_LIFT * len(mentions)
        return frozenset(term for term, rate in self._rates.items() if counts[term] <= limit * rate + 1)

    def is_aside(self, position: int, marks: frozenset[str]) -> bool:
        if position not in self._marks_in:
            self._marks_in[position] = self._rates.keys() & self._chat.wordings[position].terms
        found = self._marks_in[position]
        return len(found) >= _MIN_MARKS and len(marks & found) >= _MIN_MARKS


def is_relative(plain: str) -> bool:
    """Return whether the text gives a change, such as "up by 5 kilos", which needs the previous value."""
    return bool(_RELATIVE.search(plain))


def with_amounts(chat: Chat, unit: str) -> set[int]:
    """Return the positions of the messages that give an amount in this unit, other than as a delay."""
    singular = unit.removesuffix("s")
    amount = re.compile(rf"{NUMBER.pattern} (?:more |fewer )?{re.escape(singular)}s?\b")
    uses = chat.having_any((unit, singular))
    return {position for position in uses if amount.search(without_delay(chat.wordings[position].plain))}


def choices_of(chat: Chat, condition: Condition, statements: Iterable[int]) -> set[str]:
    """Return a condition's possible values, from the policy and from statements such as "the colour is now red"."""
    endings: Counter[str] = Counter()
    for position in statements:
        for clause in _CLAUSE_PUNCTUATION.split(chat.texts[position].lower()):
            _, _, rest = clause.partition(condition.term)
            endings.update(split_words(rest)[-1:])
    choices = set(condition.choices)
    for word, count in endings.items():
        is_typical = count >= max(_MIN_CHOICE_USES, _MIN_CHOICE_SHARE * len(chat.having(word)))
        if is_typical and _is_content_word(word) and not is_calendar_word(word):
            choices.add(word)
    return choices


def find_names(chat: Chat) -> list[frozenset[str]]:
    """Return each message's names, other than people's: proper names ("Alder") and nicknames ("the kite")."""
    proper, long_names = _proper_names(chat)
    names = [proper.intersection(wording.lead_ins) or _NO_NAMES for wording in chat.wordings]
    values = _value_words(names)
    if values:
        names = [found - values if found else found for found in names]
    for position, nicknames in _nicknames(chat, proper, names).items():
        names[position] = names[position].union(nicknames)
    _expand_ambiguous_names(chat, long_names, names)
    return names


def _value_words(names: Sequence[frozenset[str]]) -> set[str]:
    """Return the capitalised words that are values, such as "French": each is often beside one name, which varies."""
    uses = Counter(chain.from_iterable(names))
    partners: defaultdict[str, list[str]] = defaultdict(list)
    for found in names:
        if len(found) == 2:
            first, second = found
            partners[first].append(second)
            partners[second].append(first)
    varied = [name for name, others in partners.items() if len(set(others)) >= _MIN_VALUE_PARTNERS]
    return {name for name in varied if len(partners[name]) > _VALUE_SHARE * uses[name] >= _MIN_VALUE_PARTNERS}


def _expand_ambiguous_names(chat: Chat, long_names: Sequence[str], names: list[frozenset[str]]) -> None:
    """Update `names` with the full form of names that share a first word, such as "Blue Heron" and "Blue Jay"."""
    heads = Counter(name.split()[0] for name in long_names)
    for name in long_names:
        head, second, *_ = name.split()
        if heads[head] == 1:
            continue
        for position in chat.having(f"{head} {second}".lower()):
            if name in chat.texts[position]:
                names[position] = names[position].difference([head]).union([name])


def _proper_names(chat: Chat) -> tuple[frozenset[str], list[str]]:
    """Return the first word of each proper name, and the full form of the names that have several words."""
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
    """Return the nicknames by message position. A nickname's first use is beside another name, or in a question."""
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
    """Yield each phrase that starts with "the", with the positions of its uses.

    A phrase gets a third word only if it would be ambiguous, as with "the big fish" and "the big room".
    """
    pairs_from: defaultdict[str, list[str]] = defaultdict(list)
    for term, uses in chat.index.items():
        if len(uses) >= _MIN_PHRASE_USES and " " in term:
            pairs_from[term.split()[0]].append(term)
    for term, uses in chat.index.items():
        if not term.startswith(_ARTICLE):
            continue
        phrases = _longer_phrases(chat, uses, pairs_from[term.removeprefix(_ARTICLE)])
        covered = sum(map(len, phrases.values()))
        if len(phrases) == 2 and covered >= _MIN_SHARE_IN_PHRASES * len(uses):
            yield from phrases.items()
        else:
            yield term, uses


def _longer_phrases(chat: Chat, uses: Sequence[int], pairs: Sequence[str]) -> dict[str, list[int]]:
    phrases = {}
    positions = set(uses)
    for pair in pairs:
        shared = positions.intersection(chat.having(pair))
        if len(shared) >= _MIN_PHRASE_USES and _is_content_word(pair.split()[-1]):
            phrases[_ARTICLE + pair] = sorted(shared)
    return phrases


def _is_used_as_a_name(
    chat: Chat, term: str, uses: Sequence[int], proper_in: Sequence[frozenset[str]], lead_ins: set[str]
) -> bool:
    """Return whether the term follows the same words as proper names do, and is seldom beside one."""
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
