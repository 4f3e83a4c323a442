"""The shapes of replies. The OpenAPI schema is derived from these types, so the two cannot drift apart."""

from datetime import datetime
from typing import Generic, Literal, TypeVar
from uuid import UUID

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from trials.core.memory.history import Decision, MessageType
from trials.core.tasks.revision.key import DecisionKey
from trials.core.tasks.revision.scoring.score import Score
from trials.models import CorpusVersion, Submission, TrialSession

T = TypeVar("T")


class Page(Struct, Generic[T]):
    count: int
    next: str | None
    previous: str | None
    results: list[T]


class Problem(Struct):
    detail: str
    faults: list[str] = []


class Pending(Struct):
    """Workers have not finished. Ask again shortly."""

    detail: str
    done: int
    total: int


class CorpusSummary(Struct):
    name: str
    status: str
    version: int
    histories: int
    retired: bool


class HistorySummary(Struct):
    id: str


class ErrorCount(Struct):
    count: int
    of: int


class CheckVerdict(Struct):
    check: str
    passed: bool
    detail: str
    histories: list[str]
    accuracy: float | UnsetType | None = UNSET
    binding: bool | UnsetType = UNSET


class SupportPoint(Struct):
    at: int
    support_in_packet: int


class OracleRow(Struct):
    arm: str
    label: str | None
    histories: int
    grounded: int
    support_in_packet: int
    errors: dict[str, ErrorCount]
    lost: dict[str, ErrorCount]
    by_word_cap: list[SupportPoint]
    by_length: list[SupportPoint]


class BaselineRow(Struct):
    name: str
    histories: int
    grounded: int
    action_only: int
    errors: dict[str, ErrorCount]


class Checks(Struct):
    status: str
    stale: bool
    word_cap: int
    histories: int
    unscorable: list[str]
    preflight: list[CheckVerdict]
    oracle: list[OracleRow]
    baselines: list[BaselineRow]
    limits: list[str]


class ShownMessage(Struct):
    id: str | None
    type: MessageType
    scope: tuple[str, ...]
    effective_at: int | None
    text: str


class ShownPacket(Struct):
    words: int
    messages: list[ShownMessage]


class PracticeChoice(Struct):
    """What the reader picked."""

    corpus: str
    status: str
    history: str
    arm: str
    label: str | None


class SessionSummary(Struct):
    """Outside practice, nothing here names the history or the arm."""

    id: UUID
    state: Literal["open", "scored", "revealed", "unanswered"]
    purpose: str
    opened_at: datetime
    study: str | None
    practice: PracticeChoice | None


class Session(SessionSummary):
    question: str
    cutoff: int
    decisions: tuple[Decision, ...]
    packet: ShownPacket


class Receipt(Struct):
    id: UUID
    score: Score | None
    after_reveal: bool


class StoredSubmission(Receipt):
    submitted_at: datetime
    answer: str


class Revealed(Struct):
    history: str
    key: dict[str, DecisionKey]
    target: str
    matched_history: str | None


class Instructions(Struct):
    version: int
    text: str


def corpus_summary(version: CorpusVersion) -> CorpusSummary:
    corpus = version.corpus
    return CorpusSummary(corpus.name, version.status, version.number, version.history_count, bool(corpus.retired_at))


def session_summary(trial: TrialSession) -> SessionSummary:
    slug, choice = trial.study.slug if trial.study else None, _choice(trial) if trial.is_practice else None
    return SessionSummary(trial.id, trial.state, str(trial.purpose), trial.opened_at, slug, choice)


def session(trial: TrialSession) -> Session:
    public, packet = trial.history.public.outline, trial.packet.value
    messages = [ShownMessage(m.id, m.type, m.scope, m.effective_at, m.text) for m in packet.messages]
    return Session(
        **asdict(session_summary(trial)),
        question=public.question,
        cutoff=public.cutoff,
        decisions=public.decisions,
        packet=ShownPacket(packet.words, messages),
    )


def _choice(trial: TrialSession) -> PracticeChoice:
    version, arm = trial.history.version, trial.packet.method
    return PracticeChoice(version.corpus.name, version.status, trial.history.name, arm.name, arm.label)


def receipt(submission: Submission) -> Receipt:
    return Receipt(submission.id, submission.shown_score, submission.after_reveal)


def stored_submission(row: Submission) -> StoredSubmission:
    return StoredSubmission(row.id, row.shown_score, row.after_reveal, row.submitted_at, row.answer)
