"""What the keyword tracker reads from single messages: terms, dates and hedging.

A term is a word, or two adjacent words with a space between them. Plain text is lower case, with no punctuation.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import lru_cache
from itertools import chain, compress, pairwise
from sys import intern
from typing import TypeVar

import msgspec

from trials.core.memory.history import Message, text_cache
from trials.core.memory.methods.arms import split_words

# A longer text is not cached.
_MAX_CHARS = 300

T = TypeVar("T")

# How many of the words before a name are its lead-in.
LEAD_IN_WORDS = 2

_ONE_TO_TWELVE = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_TEENS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
NUMBER = re.compile(rf"\b(?:\d+|{'|'.join(_ONE_TO_TWELVE)}|{'|'.join(_TEENS)}|{_TENS})\b")

# Dates and delays. These patterns match plain text.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_MONTH_NUMBERS = {month: number for number, month in enumerate(_MONTHS, start=1)}
_CALENDAR_WORD = re.compile(rf"{_MONTH}|\w+day")
_DAY_THEN_MONTH = rf"(?P<day_first>\d\d?) (?P<month_last>{_MONTH})"
_MONTH_THEN_DAY = rf"(?P<month_first>{_MONTH}) (?P<day_last>\d\d?)"
_DIGIT = re.compile(r"\d")
_DATE = re.compile(rf"\b(?:{_DAY_THEN_MONTH}|{_MONTH_THEN_DAY})\b(?: (?P<year>\d{{4}}))?")

_COUNTS = {"a": 1} | {word: count for count, word in enumerate((*_ONE_TO_TWELVE, *_TEENS, "twenty"), start=1)}
_DAYS_IN = {"day": 1, "week": 7, "month": 30}
_DELAY = re.compile(rf"\b(?:from|starting|as of) (?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>day|week|month)")

# A clause's tone. A message's tone is the sum over its clauses.
_HEDGED = 1
_NEUTRAL = 0
_FIRM = -1

_PHRASE_WORDS = 3
# Smoothing for both counts of a phrase, so that a rare phrase has little effect.
_PRIOR_COUNT = 1
# A lean is the log odds of doubt. One that is smaller than this may be chance, and is taken as 0.
_DECISIVE_LEAN = 1.9
# A clause that occurs this often beside hedged or firm clauses is judged by those, whatever its own words are.
_MIN_CLAUSE_USES = 6
# A phrase needs fewer uses, since its lean only adds to the keywords' tone.
_MIN_PHRASE_USES = 4
# The log odds that a `_HEDGE` or `ASSURANCE` keyword adds to a clause's lean.
_TONE_WEIGHT = 1.8
# An assurance weighs less than a hedge, since an assurance can be quoted or wished for.
_FIRM_WEIGHT = 0.6

# Trust falls along an S-curve as a message leans to doubt. It never reaches 0, since the lean may be wrong.
_MIDDLE_TRUST = 0.51
_TRUST_SWING = 0.48
_MIDDLE_LEAN = 0.9
_STEEPNESS = 0.9

# "If you like" and "you may" are courtesies, and cast no doubt.
_HEDGE = re.compile(
    r"\b(if\b(?! you| any)|(?<!you )(?:may\b|might)|maybe|perhaps|possibl|guess|hunch|rumou?r|gossip|hearsay|alleged|"
    r"apparent|suppos|imagin|speculat|propos|suggest|idea|think|thought|believe|scenario|suspect|pretend|assum|"
    r"hypothe|conceivabl|tentativ|provisional|reportedly|doubt|wish|hope|draft|(?<!about )whether|"
    r"un(?:confirmed|signed|approved|verified|official|checked|sure|certain|clear))"
)
ASSURANCE = re.compile(
    r"\b(confirm|official|definite|certain|settled|agreed|decided|final|signed|approved|verified|sure|fact\b|rely)"
)
# The lone "t" is the end of a contraction such as "isn't".
_DENIAL = re.compile(r"\b(no|not|t|nobody|nothing|none|never|nowhere|ignore|forget)\b")
# An assurance that is withheld, awaited or only wished for.
_WITHHELD = re.compile(r"\b(yet to|has to|far from|declin\w+|refus\w+|would|d (?:like|love))\b")
# After an article, as in "a signed form", the keyword describes a thing and not the statement.
_BEFORE_ADJECTIVE = (" a ", " an ")
# A doubt that is raised only to be set aside: "I was unsure, so I checked", or "It may seem odd, but".
_SET_ASIDE = re.compile(
    r"\b(?:i|we) [a-z' ]{,30}, so (?:i|we) \w+ed\b|\b(?:it|this|you) (?:may|might) [a-z ]{,30}, but (?=.{30})"
)
# "May" is a month beside a day's number.
_MONTH_OF_MAY = re.compile(r"\d May\b|\bMay \d")
_CLAUSE_END = re.compile(r"[.,:] ")


def cached_if_short(compute: Callable[[str], T]) -> Callable[[str], T]:
    cached = text_cache(compute)

    def result_for(text: str) -> T:
        return cached(text) if len(text) <= _MAX_CHARS else compute(text)

    return result_for


@lru_cache(maxsize=4096)
def parse_day(iso_date: str | None) -> date:
    """Parse an ISO date. A missing or invalid one gives `date.min`."""
    try:
        return date.fromisoformat(iso_date or "")
    except ValueError:
        return date.min


def is_calendar_word(word: str) -> bool:
    return bool(_CALENDAR_WORD.fullmatch(word))


def named_day(plain: str, said_on: date) -> date | None:
    """Return the first date in the text. If it has no year, choose the year that puts it nearest to `said_on`."""
    # Most texts have no digit, and checking that is much faster than searching for a date.
    found = _DIGIT.search(plain) and _DATE.search(plain)
    if not found:
        return None
    month_name = found["month_first"] or found["month_last"]
    month = _MONTH_NUMBERS[month_name[:3]]
    day_of_month = int(found["day_first"] or found["day_last"])
    years = [int(found["year"])] if found["year"] else [said_on.year - 1, said_on.year, said_on.year + 1]
    try:
        days = [date(year, month, day_of_month) for year in years]
    except ValueError:
        return None
    return min(days, key=lambda day: abs(day - said_on))


def words_before_date(plain: str) -> int:
    found = _DATE.search(plain)
    return plain.count(" ", 0, found.start()) if found else 0


def without_delay(plain: str) -> str:
    return _DELAY.sub("", plain)


def without_dates(plain: str) -> str:
    return _DATE.sub("", without_delay(plain))


def effective_day(plain: str, said_on: date) -> int:
    """Return the day on which a message takes effect, as an ordinal, which cannot overflow.

    A delay such as "starting two weeks from now" comes first, then a date in the text, then `said_on`.
    """
    if delay := _DELAY.search(plain):
        count = _COUNTS.get(delay["count"]) or int(delay["count"])
        return said_on.toordinal() + count * _DAYS_IN[delay["unit"]]
    day = named_day(plain, said_on) or said_on
    return day.toordinal()


class Wording(msgspec.Struct, frozen=True, gc=False):
    # The text in lower case, with one space between words and no punctuation.
    plain: str
    # The distinct terms, in no fixed order.
    terms: tuple[str, ...]
    # Each capitalised word, and the words just before its first use.
    lead_ins: Mapping[str, str]


@cached_if_short
def wording_of(text: str) -> Wording:
    cased_words = split_words(text)
    plain = " ".join(cased_words).lower()
    words = plain.split()
    pairs = map(" ".join, pairwise(words))
    # Interned, since the same few thousand terms recur all through a thread.
    terms = tuple(map(intern, {*words, *pairs}))
    return Wording(plain, terms, _lead_ins(cased_words, words))


def _lead_ins(cased_words: Sequence[str], words: Sequence[str]) -> dict[str, str]:
    lead_ins: dict[str, str] = {}
    for index, word in compress(enumerate(cased_words), map(str.istitle, cased_words)):
        if word not in lead_ins:
            start = max(index - LEAD_IN_WORDS, 0)
            lead_ins[word] = " ".join(words[start:index])
    return lead_ins


class Chat:
    """A thread's messages as parallel lists, indexed by position, with an inverted index of their terms."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.texts = [message.text for message in messages]
        self.wordings = list(map(wording_of, self.texts))
        self.is_question = ["?" in text for text in self.texts]
        self.speakers = [message.speaker for message in messages]
        self.days = [parse_day(message.date) for message in messages]
        self.people = frozenset(self.speakers)
        index: defaultdict[str, list[int]] = defaultdict(list)
        for position, wording in enumerate(self.wordings):
            for term in wording.terms:
                index[term].append(position)
        # The order of the index's keys varies with the hash seed, so no result may depend on it.
        self.index = dict(index)

    def __len__(self) -> int:
        return len(self.wordings)

    def having(self, term: str) -> Sequence[int]:
        """Return the positions of the messages that contain the term, oldest first."""
        return self.index.get(term, ())

    def having_any(self, terms: Iterable[str]) -> set[int]:
        return set(chain.from_iterable(map(self.having, set(terms))))

    def term_counts(self, positions: Iterable[int]) -> Counter[str]:
        """Count, for each term, how many of these messages contain it."""
        return Counter(chain.from_iterable(self.wordings[position].terms for position in positions))


@cached_if_short
def _clauses_of(text: str) -> tuple[str, ...]:
    if "May" in text:
        text = _MONTH_OF_MAY.sub("", text)
    text = text.lower().removesuffix(".")
    if ", so " in text or ", but " in text:
        text = _SET_ASIDE.sub("", text)
    return tuple(_CLAUSE_END.split(text))


@cached_if_short
def _phrases_of(clause: str) -> tuple[str, ...]:
    words = split_words(clause)
    shifted = [words[start:] for start in range(_PHRASE_WORDS)]
    return tuple(map(" ".join, zip(*shifted, strict=False)))


@cached_if_short
def _keyword_tone(clause: str) -> int:
    """Return a clause's tone by its keywords. Negation flips it: "not confirmed" is hedged, and "no rumour" is firm."""
    if hedge := _HEDGE.search(clause):
        return _FIRM if _DENIAL.search(clause, 0, hedge.start()) else _HEDGED
    if assurance := ASSURANCE.search(clause):
        before = clause[: assurance.start()]
        if before.endswith(_BEFORE_ADJECTIVE):
            return _NEUTRAL
        return _HEDGED if _DENIAL.search(before) or _WITHHELD.search(before) else _FIRM
    return _NEUTRAL


class Doubts:
    """Learns a team's own hedges, by rating each phrase on the tone of the other clauses in its messages."""

    def __init__(self, texts: Iterable[str]) -> None:
        examples = [clauses for clauses in map(_clauses_of, texts) if len(clauses) > 1]
        tones = {clause: _keyword_tone(clause) for clause in set(chain.from_iterable(examples))}
        first_leans = _leans(*_split_by_context(examples, tones), _MIN_CLAUSE_USES)
        # Only a recurring clause is seen often enough for its tone to be corrected.
        tones.update({clause: _HEDGED if lean > 0 else _FIRM for clause, lean in first_leans.items() if lean})
        beside_hedged, beside_firm = _split_by_context(examples, tones)
        self._clause_leans = _leans(beside_hedged, beside_firm, _MIN_CLAUSE_USES)
        hedged = list(chain.from_iterable(map(_phrases_of, beside_hedged)))
        firm = list(chain.from_iterable(map(_phrases_of, beside_firm)))
        self._phrase_leans = _leans(hedged, firm, _MIN_PHRASE_USES)

    def trust(self, text: str) -> float:
        """Return the probability that a message states something settled."""
        leans = [0.0, *map(self._lean, _clauses_of(text))]
        lean = max(leans) + _FIRM_WEIGHT * min(leans)
        return _MIDDLE_TRUST - _TRUST_SWING * math.tanh(_STEEPNESS * (lean - _MIDDLE_LEAN))

    def _lean(self, clause: str) -> float:
        """Return a clause's log odds of doubt. Phrases overlap, so only the strongest in each direction counts."""
        tone = _keyword_tone(clause)
        if clause in self._clause_leans:
            return self._clause_leans[clause] or float(tone)
        leans = [0.0, *(self._phrase_leans.get(phrase, 0.0) for phrase in _phrases_of(clause))]
        # A firm phrase inside a hedge, as in "nobody has confirmed that", does not undo it.
        most_firm = 0.0 if tone == _HEDGED else min(leans)
        return max(leans) + most_firm + _TONE_WEIGHT * tone


def _split_by_context(messages: Iterable[Sequence[str]], tones: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """Return the clauses whose message is otherwise hedged, and those whose message is otherwise firm."""
    beside_hedged = []
    beside_firm = []
    for clauses in messages:
        message_tone = sum(map(tones.__getitem__, clauses))
        for clause in clauses:
            tone_of_the_rest = message_tone - tones[clause]
            if tone_of_the_rest > _NEUTRAL:
                beside_hedged.append(clause)
            elif tone_of_the_rest < _NEUTRAL:
                beside_firm.append(clause)
    return beside_hedged, beside_firm


def _leans(hedged: Sequence[str], firm: Sequence[str], min_count: int) -> dict[str, float]:
    """Return, for each frequent wording, the log odds that it occurs beside hedged clauses rather than firm ones."""
    # One is added to each side, so that neither share can be 0.
    hedged_share = (len(hedged) + 1) / (len(hedged) + len(firm) + 2)
    hedged_counts = Counter(hedged)
    leans = {}
    for wording, count in Counter([*hedged, *firm]).items():
        if count < min_count:
            continue
        hedged_count = hedged_counts.get(wording, 0)
        hedged_weight = hedged_count / hedged_share + _PRIOR_COUNT
        firm_weight = (count - hedged_count) / (1 - hedged_share) + _PRIOR_COUNT
        lean = math.log(hedged_weight / firm_weight)
        leans[wording] = lean if abs(lean) > _DECISIVE_LEAN else 0.0
    return leans
