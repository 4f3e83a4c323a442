"""What a trial on a conversation scores."""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import product
from statistics import fmean
from typing import NamedTuple

from trials.core.runs.trace import DraftGrade, Grade, Trace
from trials.core.tasks.recall.conversations.suite import Scoring
from trials.core.tasks.recall.grading import readings_of, succeeded
from trials.core.tasks.task import COMMON_CAUSES, Causes, Metric, Metrics, cause_of_failure

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_DROPPED = re.compile(r"\b(a|an|the|and)\b")
_MARK = re.compile(
    r"""(?<!\S)-\d+(?:\.\d+)* | \d+(?:[-./:]\d+)+  # A signed number, a decimal, a range, a fraction or a time.
    | [+#<>%$] | (?<=\w)-(?![\w-])
    | (?<=\w[ ])A\b(?![ ][a-z])  # A label, and not the article.
    """,
    re.VERBOSE,
)
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2212", "''\"\"----")
# A model may reply with one endless word, which is not worth stemming or caching.
_LONGEST_STEMMED = 100


def token_f1(answer: str, expected: str) -> float:
    given = _stems(answer)
    wanted = _stems(expected)
    if not wanted:
        return float(is_exact(answer, expected))
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def f1_by_parts(answer: str, expected: str) -> float:
    """Each comma-separated part of the expected answer takes its best F1 among the parts of the answer."""
    given = set(_parts(answer))
    return fmean(max(token_f1(part, wanted) for part in given) for wanted in _parts(expected))


def is_exact(answer: str, expected: str) -> bool:
    """The same words in the same order, with no stemming."""
    if wanted := _words(expected):
        return _words(answer) == wanted
    # Such as the grade "A", of which F1's rules would leave nothing.
    return answer.strip().rstrip(".").casefold() == expected.strip().rstrip(".").casefold()


def has_the_same_marks(answer: str, expected: str) -> bool:
    """F1's rules delete punctuation and "a", and so make one answer of 1.5 and 15, B+ and B-, or Plan and Plan A."""
    return sorted(_MARK.findall(answer)) == sorted(_MARK.findall(expected))


def in_plain_type(text: str) -> str:
    """F1's rules know only ASCII's quotation marks and hyphen."""
    return text.translate(_TYPOGRAPHY)


def is_exact_by_parts(answer: str, expected: str) -> bool:
    """The parts may come in any order."""
    in_any_order = sorted(map(_words, _parts(answer))) == sorted(map(_words, _parts(expected)))
    return is_exact(answer, expected) or (in_any_order and f1_by_parts(answer, expected) == 1)


@cache
def stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # It takes seconds to load, and stays out of start-up.

    return lru_cache(maxsize=1 << 16)(PorterStemmer().stem)


def _parts(text: str) -> list[str]:
    return [part for part in text.split(",") if part.strip()] or [text]


def _words(text: str) -> list[str]:
    return _DROPPED.sub(" ", text.casefold().translate(_WITHOUT_PUNCTUATION)).split()


def _stems(text: str) -> Counter[str]:
    return Counter(stemmer()(word) if len(word) <= _LONGEST_STEMMED else word for word in _words(text))


F1 = "f1"
EVIDENCE_RECALL = "evidence_recall"
CLAIMED_RECALL = "claimed_recall"
ABSTENTION = "abstention"
NEEDLESS_ABSTENTION = "needless_abstention"


def _causes(grade: Grade, absence: str) -> list[str]:
    """Splits wrong answers by whether the packet held all the evidence, where the case marks any."""
    causes = cause_of_failure(grade, absence)
    if causes == ["wrong"] and (recall := grade.score[EVIDENCE_RECALL]) is not None:
        return ["retrieval" if recall < 1 else "reader"]
    return causes


METRICS = Metrics(
    [
        Metric(
            F1, "Token F1", lambda grade: grade.score[F1], ranks=True, leads=True, is_fraction=True, by_category=True
        ),
        Metric(
            "f1_answerable",
            "Token F1 on answerable questions",
            lambda grade: grade.score[F1] if NEEDLESS_ABSTENTION in grade.metrics else None,
            ranks=True,
            is_fraction=True,
        ),
        Metric(
            "success",
            "Exact success",
            lambda grade: None if grade.score[F1] is None else int(grade.success),
            ranks=True,
            by_category=True,
        ),
        Metric(
            EVIDENCE_RECALL,
            "Evidence recall",
            lambda grade: grade.score[EVIDENCE_RECALL],
            ranks=True,
            leads=True,
            is_fraction=True,
            by_category=True,
        ),
        Metric(
            CLAIMED_RECALL,
            "Evidence claimed",
            lambda grade: grade.score.get(CLAIMED_RECALL),
            is_fraction=True,
            claim_on=EVIDENCE_RECALL,
        ),
        Metric(
            ABSTENTION,
            "Abstention on unanswerable questions",
            lambda grade: grade.metrics.get(ABSTENTION),
            by_category=True,
        ),
        Metric(
            NEEDLESS_ABSTENTION,
            "Needless abstention",
            lambda grade: grade.metrics.get(NEEDLESS_ABSTENTION),
            by_category=True,
        ),
    ],
    causes=Causes(
        {"retrieval": "Memory lacked evidence", "reader": "Not exact, with all the evidence"}
        | dict(COMMON_CAUSES.titles)
        | {"wrong": "Not exact, evidence unknown"},
        _causes,
    ),
    pooled=True,
)


class Key(NamedTuple):
    conversation: str
    # None where the conversation does not hold it.
    expected: str | None
    scoring: Scoring
    evidence: tuple[int, ...]
    category: str | None
    also_accepted: tuple[str, ...] = ()

    @property
    def right_answers(self) -> tuple[str, ...]:
        return () if self.expected is None else (self.expected, *self.also_accepted)


def grade(key: Key, trace: Trace, draft: str | None, *, is_first_scorer: bool = False) -> Grade:
    """`draft` is as it is to be graded, and is None if there was none."""
    readings = None if draft is None else readings_of(draft, drops_any_zeros=is_first_scorer)
    draft_grade = None if draft is None else _draft_grade(key, readings, is_first_scorer)
    success = succeeded(trace, draft_grade, key.expected)
    got_through = readings if trace.disposition == "answered" else None
    abstained = got_through == [] or trace.disposition == "clarify"
    score = {
        "answer": got_through[0] if got_through else None,
        F1: float(success) if key.expected is None else _f1(key, got_through or ()),
        EVIDENCE_RECALL: evidence_recall(key.evidence, trace.origins),
    }
    if trace.claimed_origins is not None:
        score[CLAIMED_RECALL] = evidence_recall(key.evidence, trace.claimed_origins)
    metrics = {ABSTENTION if key.expected is None else NEEDLESS_ABSTENTION: int(abstained)}
    return Grade(success=success, draft_grade=draft_grade, metrics=metrics, score=score)


def evidence_recall(evidence: Sequence[int], origins: Sequence[int] | None) -> float | None:
    """None if the case names no evidence, or the memory never says where its words came from."""
    return len(set(evidence).intersection(origins)) / len(evidence) if evidence and origins is not None else None


def _draft_grade(key: Key, readings: Sequence[str] | None, is_first_scorer: bool) -> DraftGrade:
    if readings is None:
        return "malformed"
    if key.expected is None:
        return "wrong" if readings else "right"
    if key.scoring == "none":
        return "ungraded"
    matches = is_exact_by_parts if key.scoring == "parts" else is_exact
    pairs = product(readings, key.right_answers)
    if is_first_scorer:
        is_right = any(matches(*pair) for pair in pairs)
    else:
        plain = (list(map(in_plain_type, pair)) for pair in pairs)
        is_right = any(matches(*pair) and has_the_same_marks(*pair) for pair in plain)
    return "right" if is_right else "wrong"


def _f1(key: Key, readings: Sequence[str]) -> float | None:
    if key.scoring == "none":
        return None
    f1_of = f1_by_parts if key.scoring == "parts" else token_f1
    return max((f1_of(*pair) for pair in product(readings, key.right_answers)), default=0.0)
