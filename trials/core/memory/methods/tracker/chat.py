"""What the keyword tracker reads from single messages: terms, dates and doubt."""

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

from trials.core.memory.history import Message
from trials.core.memory.methods.arms import split_words

# Together these bound a cache's memory. It has room for the distinct texts of the longest thread.
_MAX_TEXTS = 110_000
_MAX_CHARS = 300

T = TypeVar("T")


def cached_if_short(compute: Callable[[str], T]) -> Callable[[str], T]:
    cached = lru_cache(maxsize=_MAX_TEXTS)(compute)

    def result_for(text: str) -> T:
        return cached(text) if len(text) <= _MAX_CHARS else compute(text)

    return result_for


# How text is cut into terms. A term is a word, or two adjacent words with a space between them.

_CLAUSE_END = re.compile(r"[.,:;?!] ")

ONE_TO_TWELVE = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
TEENS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
NUMBER = re.compile(rf"\b(?:\d+|{'|'.join(ONE_TO_TWELVE)}|{'|'.join(TEENS)}|{_TENS})\b")


def split_clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(text)


def pairs_of(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(" ".join, pairwise(words)))


# The days that messages speak of. Texts are plain: in lower case, and without punctuation.

_MAX_CACHED_DAYS = 4096

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_MONTH_NUMBERS = {month: number for number, month in enumerate(_MONTHS, start=1)}
_ABBREVIATION_LETTERS = 3
_CALENDAR_WORD = re.compile(rf"{_MONTH}|\w+day")
_DAY_THEN_MONTH = rf"(?P<day_first>\d\d?) (?P<month_last>{_MONTH})"
_MONTH_THEN_DAY = rf"(?P<month_first>{_MONTH}) (?P<day_last>\d\d?)"
_DIGIT = re.compile(r"\d")
_DATE = re.compile(rf"\b(?:{_DAY_THEN_MONTH}|{_MONTH_THEN_DAY})\b(?: (?P<year>\d{{4}}))?")

_COUNTS = {"a": 1} | {word: count for count, word in enumerate((*ONE_TO_TWELVE, *TEENS, "twenty"), start=1)}
_DAYS_IN = {"day": 1, "week": 7, "month": 30}
_DELAY = re.compile(rf"\b(?:from|starting|as of) (?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>day|week|month)")


@lru_cache(maxsize=_MAX_CACHED_DAYS)
def parse_day(iso_date: str | None) -> date:
    """A missing or impossible date is taken as the earliest there is."""
    try:
        return date.fromisoformat(iso_date or "")
    except ValueError:
        return date.min


def is_calendar_word(word: str) -> bool:
    return bool(_CALENDAR_WORD.fullmatch(word))


def named_day(plain: str, said_on: date) -> date | None:
    """The first date in the text. With no year, it is taken as the nearest such day."""
    # Most texts have no digit, and that is much quicker to find out.
    found = _DIGIT.search(plain) and _DATE.search(plain)
    if not found:
        return None
    month_name = found["month_first"] or found["month_last"]
    month = _MONTH_NUMBERS[month_name[:_ABBREVIATION_LETTERS]]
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
    """As an ordinal, which cannot overflow. It goes by a delay such as "starting two weeks from now", or by a date."""
    if delay := _DELAY.search(plain):
        count = _COUNTS.get(delay["count"]) or int(delay["count"])
        return said_on.toordinal() + count * _DAYS_IN[delay["unit"]]
    day = named_day(plain, said_on) or said_on
    return day.toordinal()


LEAD_IN_WORDS = 2


class Wording(msgspec.Struct, frozen=True, gc=False):
    # In lower case, with one space between words and no punctuation.
    plain: str
    # Each of them once, in no fixed order.
    terms: tuple[str, ...]
    # Each capitalised word, and the words just before its first use.
    lead_ins: Mapping[str, str]


@cached_if_short
def wording_of(text: str) -> Wording:
    cased_words = split_words(text)
    plain = " ".join(cased_words).lower()
    words = plain.split()
    # Interned, since the same few thousand terms recur all through a thread.
    terms = tuple(map(intern, {*words, *pairs_of(words)}))
    return Wording(plain, terms, _lead_ins(cased_words, words))


def _lead_ins(cased_words: Sequence[str], words: Sequence[str]) -> dict[str, str]:
    lead_ins: dict[str, str] = {}
    for index, word in compress(enumerate(cased_words), map(str.istitle, cased_words)):
        if word not in lead_ins:
            start = max(index - LEAD_IN_WORDS, 0)
            lead_ins[word] = " ".join(words[start:index])
    return lead_ins


class Chat:
    """A message is known by its position, which indexes each of the lists."""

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
        # The order of its keys varies with the hash seed, so no result may depend on it.
        self.index = dict(index)

    def __len__(self) -> int:
        return len(self.wordings)

    def having(self, term: str) -> Sequence[int]:
        """The messages that hold the term, oldest first."""
        return self.index.get(term, ())

    def having_any(self, terms: Iterable[str]) -> set[int]:
        positions: set[int] = set()
        for term in set(terms):
            positions.update(self.having(term))
        return positions

    def term_counts(self, positions: Iterable[int]) -> Counter[str]:
        """How many of these messages hold each term."""
        terms: list[str] = []
        for position in positions:
            terms += self.wordings[position].terms
        return Counter(terms)


# The tones of a clause. Those of a message's clauses are added up.
_HEDGED = 1
_NEUTRAL = 0
_FIRM = -1

_PHRASE_WORDS = 3
# Added to both counts of a phrase, so that a rare phrase says little.
_PRIOR_COUNT = 1
# A phrase that leans less than this, in log odds, may do so by chance.
_DECISIVE_LEAN = 1.9
# A whole clause that is seen beside this many toned ones is judged by them, whatever its words are.
_MIN_CLAUSE_COMPANY = 6
# A phrase needs less, since it only adds to what the stock words say.
_MIN_PHRASE_COMPANY = 4
# The log odds that a stock hedge or assurance adds to a clause's lean.
_TONE_WEIGHT = 1.8
# A hedge spoils a statement more than an assurance mends it, since an assurance can be quoted or wished for.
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
# The lone "t" is the end of "isn't" and its like.
_DENIAL = re.compile(r"\b(no|not|t|nobody|nothing|none|never|nowhere|ignore|forget)\b")
# An assurance that is withheld, awaited or only wished for.
_WITHHELD = re.compile(r"\b(yet to|has to|far from|declin\w+|refus\w+|would|d (?:like|love))\b")
# An adjective, as in "has no signed form", speaks of the thing and not of the statement.
_BEFORE_ADJECTIVE = (" a ", " an ")
# A doubt that is raised only to be set aside: "I was unsure, so I checked", or "It may seem odd, but".
_SET_ASIDE = re.compile(
    r"\b(?:i|we) [a-z' ]{,30}, so (?:i|we) \w+ed\b|\b(?:it|this|you) (?:may|might) [a-z ]{,30}, but (?=.{30})"
)
# "May" is a month beside a day's number.
_MONTH_OF_MAY = re.compile(r"\d May\b|\bMay \d")
_END_OF_A_CLAUSE = re.compile(r"[.,:] ")


@cached_if_short
def _clauses_of(text: str) -> tuple[str, ...]:
    if "May" in text:
        text = _MONTH_OF_MAY.sub("", text)
    text = text.lower().removesuffix(".")
    if ", so " in text or ", but " in text:
        text = _SET_ASIDE.sub("", text)
    return tuple(_END_OF_A_CLAUSE.split(text))


@cached_if_short
def _phrases_of(clause: str) -> tuple[str, ...]:
    words = split_words(clause)
    shifted = [words[start:] for start in range(_PHRASE_WORDS)]
    return tuple(map(" ".join, zip(*shifted, strict=False)))


@cached_if_short
def _stock_tone(clause: str) -> int:
    """A denial turns the tone round: "not confirmed" is a hedge, and "no rumour" is an assurance."""
    if hedge := _HEDGE.search(clause):
        return _FIRM if _DENIAL.search(clause, 0, hedge.start()) else _HEDGED
    if assurance := ASSURANCE.search(clause):
        before = clause[: assurance.start()]
        if before.endswith(_BEFORE_ADJECTIVE):
            return _NEUTRAL
        return _HEDGED if _DENIAL.search(before) or _WITHHELD.search(before) else _FIRM
    return _NEUTRAL


class Doubts:
    """Learns a team's own hedges. A phrase is as doubtful as the other clauses of the messages that hold it."""

    def __init__(self, texts: Iterable[str]) -> None:
        examples = [clauses for clauses in map(_clauses_of, texts) if len(clauses) > 1]
        tones = {clause: _stock_tone(clause) for clause in set(chain.from_iterable(examples))}
        first_leans = _leans(*_clauses_by_company(examples, tones), _MIN_CLAUSE_COMPANY)
        # Only a recurring clause is seen often enough for its tone to be corrected.
        tones.update({clause: _HEDGED if lean > 0 else _FIRM for clause, lean in first_leans.items() if lean})
        beside_hedged, beside_firm = _clauses_by_company(examples, tones)
        self._clause_leans = _leans(beside_hedged, beside_firm, _MIN_CLAUSE_COMPANY)
        hedged = list(chain.from_iterable(map(_phrases_of, beside_hedged)))
        firm = list(chain.from_iterable(map(_phrases_of, beside_firm)))
        self._phrase_leans = _leans(hedged, firm, _MIN_PHRASE_COMPANY)

    def trust(self, text: str) -> float:
        """The chance that a message states something settled."""
        leans = [0.0, *map(self._lean, _clauses_of(text))]
        lean = max(leans) + _FIRM_WEIGHT * min(leans)
        return _MIDDLE_TRUST - _TRUST_SWING * math.tanh(_STEEPNESS * (lean - _MIDDLE_LEAN))

    def _lean(self, clause: str) -> float:
        """Above 0 for doubt. Only the strongest phrase on each side counts, since phrases overlap."""
        tone = _stock_tone(clause)
        if clause in self._clause_leans:
            return self._clause_leans[clause] or float(tone)
        leans = [0.0, *(self._phrase_leans.get(phrase, 0.0) for phrase in _phrases_of(clause))]
        # A firm phrase inside a hedge, as in "nobody has confirmed that", does not undo it.
        most_firm = 0.0 if tone == _HEDGED else min(leans)
        return max(leans) + most_firm + _TONE_WEIGHT * tone


def _clauses_by_company(messages: Iterable[Sequence[str]], tones: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """The clauses whose message is otherwise hedged, and those whose message is otherwise firm."""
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
    """For each common wording, how much likelier it is beside hedged clauses than beside firm ones, in log odds."""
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
