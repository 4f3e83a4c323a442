"""What a trial on a conversation scores."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from trials.core.runs.trace import DraftGrade, Grade, Trace
from trials.core.tasks.metrics import COMMON_CAUSES, Causes, Metric, Metrics, cause_of_failure
from trials.core.tasks.recall.conversations import matching
from trials.core.tasks.recall.conversations.suite import Scoring
from trials.core.tasks.recall.grading import readings_of, succeeded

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
    is_exact = matching.is_exact_by_parts if key.scoring == "parts" else matching.is_exact
    pairs = product(readings, key.right_answers)
    if is_first_scorer:
        is_right = any(is_exact(*pair) for pair in pairs)
    else:
        plain = (list(map(matching.in_plain_type, pair)) for pair in pairs)
        is_right = any(is_exact(*pair) and matching.has_the_same_marks(*pair) for pair in plain)
    return "right" if is_right else "wrong"


def _f1(key: Key, readings: Sequence[str]) -> float | None:
    if key.scoring == "none":
        return None
    f1_of = matching.f1_by_parts if key.scoring == "parts" else matching.token_f1
    return max((f1_of(*pair) for pair in product(readings, key.right_answers)), default=0.0)
