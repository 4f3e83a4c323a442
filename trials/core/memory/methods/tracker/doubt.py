"""Tells what is settled from rumours and proposals."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from trials.core.memory.methods.tracker.caching import cached_if_short
from trials.core.memory.methods.words import split_words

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
_CLAUSE_END = re.compile(r"[.,:] ")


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
