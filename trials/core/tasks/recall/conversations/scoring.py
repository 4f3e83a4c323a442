"""Score a trial on a conversation: token F1, exact match, evidence recall and abstention."""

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

F1 = "f1"
EVIDENCE_RECALL = "evidence_recall"
CLAIMED_RECALL = "claimed_recall"
_ABSTENTION = "abstention"
_NEEDLESS_ABSTENTION = "needless_abstention"

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_DROPPED = re.compile(r"\b(a|an|the|and)\b")
_MARK = re.compile(
    r"""(?<!\S)-\d+(?:\.\d+)* | \d+(?:[-./:]\d+)+  # A signed number, a decimal, a range, a fraction or a time.
    | [+#<>%$] | (?<=\w)-(?![\w-])
    | (?<=\w[ ])A\b(?![ ][a-z])  # A label, and not the article.
    """,
    re.VERBOSE,
)
# F1's rules know only ASCII's quotation marks and hyphen. The wider table in `grading` would change grades here.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2212", "''\"\"----")
# A model may reply with one endless word, which is not worth stemming or caching.
_LONGEST_STEMMED = 100


def _token_f1(answer: str, expected: str) -> float:
    given = _stems(answer)
    wanted = _stems(expected)
    if not wanted:
        return float(_is_exact(answer, expected))
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def _f1_by_parts(answer: str, expected: str) -> float:
    """Return the mean, over the expected answer's comma-separated parts, of the best F1 among the answer's parts."""
    given = set(_parts(answer))
    return fmean(max(_token_f1(part, wanted) for part in given) for wanted in _parts(expected))


def _is_exact(answer: str, expected: str) -> bool:
    """Return whether the two have the same words in the same order, with no stemming."""
    if wanted := _words(expected):
        return _words(answer) == wanted
    # F1's rules can leave nothing of an answer, such as the grade "A".
    return answer.strip().rstrip(".").casefold() == expected.strip().rstrip(".").casefold()


def _has_the_same_marks(answer: str, expected: str) -> bool:
    """Compare what F1's rules delete, so as to tell 1.5 from 15, B+ from B-, and Plan from Plan A."""
    return sorted(_MARK.findall(answer)) == sorted(_MARK.findall(expected))


def _is_exact_by_parts(answer: str, expected: str) -> bool:
    """Return whether the two match exactly, with their comma-separated parts in any order."""
    in_any_order = sorted(map(_words, _parts(answer))) == sorted(map(_words, _parts(expected)))
    return _is_exact(answer, expected) or (in_any_order and _f1_by_parts(answer, expected) == 1)


@cache
def stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # Imported late, since it takes seconds to load.

    return lru_cache(maxsize=1 << 16)(PorterStemmer().stem)


def _parts(text: str) -> list[str]:
    return [part for part in text.split(",") if part.strip()] or [text]


def _words(text: str) -> list[str]:
    return _DROPPED.sub(" ", text.casefold().translate(_WITHOUT_PUNCTUATION)).split()


def _stems(text: str) -> Counter[str]:
    return Counter(stemmer()(word) if len(word) <= _LONGEST_STEMMED else word for word in _words(text))


def _causes(grade: Grade, absence: str) -> list[str]:
    """Split wrong answers by whether the packet held all the evidence, where the case marks any."""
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
            lambda grade: grade.score[F1] if _NEEDLESS_ABSTENTION in grade.metrics else None,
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
            of_evidence=True,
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
            _ABSTENTION,
            "Abstention on unanswerable questions",
            lambda grade: grade.metrics.get(_ABSTENTION),
            by_category=True,
        ),
        Metric(
            _NEEDLESS_ABSTENTION,
            "Needless abstention",
            lambda grade: grade.metrics.get(_NEEDLESS_ABSTENTION),
            lower_is_better=True,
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
    # None if the conversation does not hold the answer.
    expected: str | None
    scoring: Scoring
    evidence: tuple[int, ...]
    category: str | None
    also_accepted: tuple[str, ...] = ()

    @property
    def right_answers(self) -> tuple[str, ...]:
        return () if self.expected is None else (self.expected, *self.also_accepted)


def grade(key: Key, trace: Trace, draft: str | None, *, is_first_scorer: bool = False) -> Grade:
    """Grade a trial. `draft` is the text to grade, after any unwrapping, or None if there was none."""
    readings = None if draft is None else readings_of(draft, drops_any_zeros=is_first_scorer)
    draft_grade = None if draft is None else _draft_grade(key, readings, is_first_scorer)
    success = succeeded(trace, draft_grade, key.expected)
    delivered = readings if trace.disposition == "answered" else None
    abstained = delivered == [] or trace.disposition == "clarify"
    score = {
        "answer": delivered[0] if delivered else None,
        F1: float(success) if key.expected is None else _f1(key, delivered or ()),
        EVIDENCE_RECALL: evidence_recall(key.evidence, trace.origins),
    }
    if trace.claimed_origins is not None:
        score[CLAIMED_RECALL] = evidence_recall(key.evidence, trace.claimed_origins)
    metrics = {_ABSTENTION if key.expected is None else _NEEDLESS_ABSTENTION: int(abstained)}
    return Grade(success=success, draft_grade=draft_grade, metrics=metrics, score=score)


def evidence_recall(evidence: Sequence[int], origins: Sequence[int] | None) -> float | None:
    """Return the share of evidence turns among `origins`, or None if there is no evidence or sources are unknown."""
    return len(set(evidence).intersection(origins)) / len(evidence) if evidence and origins is not None else None


def _draft_grade(key: Key, readings: Sequence[str] | None, is_first_scorer: bool) -> DraftGrade:
    if readings is None:
        return "malformed"
    if key.expected is None:
        return "wrong" if readings else "right"
    if key.scoring == "none":
        return "ungraded"
    matches = _is_exact_by_parts if key.scoring == "parts" else _is_exact
    if is_first_scorer:
        is_right = any(matches(*pair) for pair in product(readings, key.right_answers))
    else:
        given = [text.translate(_TYPOGRAPHY) for text in readings]
        wanted = [text.translate(_TYPOGRAPHY) for text in key.right_answers]
        is_right = any(matches(*pair) and _has_the_same_marks(*pair) for pair in product(given, wanted))
    return "right" if is_right else "wrong"


def _f1(key: Key, readings: Sequence[str]) -> float | None:
    if key.scoring == "none":
        return None
    f1_of = _f1_by_parts if key.scoring == "parts" else _token_f1
    return max((f1_of(*pair) for pair in product(readings, key.right_answers)), default=0.0)
