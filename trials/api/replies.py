"""The types of the API's replies. The OpenAPI schema is derived from them, so the two cannot drift apart."""

from datetime import datetime
from typing import Generic, Literal, TypeVar
from uuid import UUID

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from trials import access
from trials.core.memory.history import Decision, MessageType, PublicHistory, Style, ThreadHistory
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.corpus import DecisionKey
from trials.core.tasks.revision.scorer import Score
from trials.models import CorpusVersion, Submission, TrialSession
from trials.services.answering.study_trials import ServedTrial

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
    style: Style


class HistorySummary(Struct):
    id: str


class ShownMessage(Struct):
    """A message in a packet. A thread's messages have a speaker and a date, and no type, scope or time."""

    id: str | None
    type: MessageType | None
    scope: tuple[str, ...]
    effective_at: int | None
    text: str
    speaker: str | UnsetType = UNSET
    date: str | UnsetType = UNSET


class ShownItem(Struct):
    """Something that a memory said in its own words, and the ids that may be cited for it."""

    text: str
    ids: list[str]
    # The item as it appears in a model's prompt.
    line: str


class ShownPacket(Struct):
    """What a memory gave back. If that is in its own words, it has `items` and the form's ids, and no messages."""

    words: int
    messages: list[ShownMessage]
    items: list[ShownItem] | UnsetType = UNSET
    options: list[str] | UnsetType = UNSET
    premises: list[str] | UnsetType = UNSET


class PracticeChoice(Struct):
    """What the reader chose to practise on. While they have a seat in a study, `arm` is empty."""

    corpus: str
    status: str
    history: str
    arm: str
    label: str | None


class SessionSummary(Struct):
    """A trial session. Outside practice, it names neither the history nor the arm."""

    id: UUID
    state: Literal["open", "scored", "revealed", "unanswered"]
    purpose: str
    opened_at: datetime
    study: str | None
    practice: PracticeChoice | None


class Session(SessionSummary):
    question: str
    # On a thread, a date.
    cutoff: int | str
    decisions: tuple[Decision, ...]
    packet: ShownPacket
    style: Style
    # On a thread: the answer form's ids, and what the thread calls each.
    options: dict[str, str] | UnsetType = UNSET
    premises: dict[str, str] | UnsetType = UNSET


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
    return CorpusSummary(
        corpus.name, version.status, version.number, version.history_count, bool(corpus.retired_at), version.style
    )


def session_summary(trial: TrialSession, *, is_blind: bool) -> SessionSummary:
    slug = trial.study.slug if trial.study else None
    choice = _choice(trial, is_blind) if trial.is_practice else None
    return SessionSummary(trial.id, trial.state, str(trial.purpose), trial.opened_at, slug, choice)


def session(trial: TrialSession) -> Session:
    summary = session_summary(trial, is_blind=trial.is_practice and access.is_blind(trial.reader))
    return _session(summary, trial.history.public.outline, trial.packet.value)


def served(trial: ServedTrial, slug: str) -> Session:
    summary = SessionSummary(trial.id, "open", trial.purpose, trial.opened_at, slug, None)
    return _session(summary, trial.outline, trial.packet)


def _session(summary: SessionSummary, public: PublicHistory, packet: Packet) -> Session:
    messages = [
        ShownMessage(m.id, m.type, m.scope, m.effective_at, m.text, m.speaker or UNSET, m.date or UNSET)
        for m in packet.messages
    ]
    shown = ShownPacket(packet.words, messages)
    if packet.items:
        items = [ShownItem(item.text, item.ids, item.line) for item in packet.items]
        shown = ShownPacket(packet.words, messages, items, packet.options, packet.premises)
    return Session(
        **asdict(summary),
        question=public.question,
        cutoff=public.cutoff,
        decisions=public.decisions,
        packet=shown,
        style=public.style,
        options=public.options if isinstance(public, ThreadHistory) else UNSET,
        premises=public.premises if isinstance(public, ThreadHistory) else UNSET,
    )


def _choice(trial: TrialSession, is_blind: bool) -> PracticeChoice:
    version = trial.history.version
    arm = trial.packet.method
    name, label = ("", None) if is_blind else (arm.name, arm.label)
    return PracticeChoice(version.corpus.name, version.status, trial.history.name, name, label)


def stored_submission(row: Submission) -> StoredSubmission:
    return StoredSubmission(row.id, row.shown_score, row.after_reveal, row.submitted_at, row.answer)
