"""The shapes of the studies routes' replies."""

from datetime import datetime
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from trials.core.studies.protocol import StudyProtocol
from trials.models import Amendment, Participant, Study
from trials.queries import progress


class StudySummary(Struct):
    slug: str
    status: str
    seats: int
    protocol: StudyProtocol
    corpus_status: str
    lock_hash: str | None
    manifest: dict[str, Any] | None
    lock_error: str | None
    unblinded_early: bool
    score_version: int


class SeatedReader(Struct):
    reader: str
    username: str
    seat: int
    status: str


class ReaderRow(SeatedReader):
    answered: int
    # Whether they have answered all their trials. Until the close, their `status` stays `seated`.
    finished: bool
    seconds: float


class Invite(SeatedReader):
    link: str


class AmendmentEntry(Struct):
    kind: str
    at: datetime
    text: str
    history: str | None
    score_version: int | None


class ConsentText(Struct):
    version: str
    text: str
    given: bool


class Place(Struct):
    """A reader's own view of a study."""

    study: str
    status: str
    consent: ConsentText | None
    qualification_attempt: int | None
    answered: int
    total: int
    completion_code: str | None


class FieldAgreement(Struct):
    n: int
    raw: float | None
    alpha: float | None
    intervals: dict[str, tuple[float, float] | None]
    reasons: dict[str, str]
    reason: str | None
    kappa: float | UnsetType | None = UNSET
    ac1: float | UnsetType | None = UNSET


class StudyAgreement(Struct):
    status: str
    stale: bool
    simulated: bool
    score_version: int
    agreement: dict[str, FieldAgreement]
    limits: tuple[str, ...]


def study_summary(study: Study) -> StudySummary:
    return StudySummary(
        slug=study.slug,
        status=str(study.status),
        seats=study.seat_count,
        protocol=study.protocol,
        corpus_status=study.corpus_status,
        lock_hash=study.lock_hash or None,
        manifest=study.manifest,
        lock_error=study.lock_error or None,
        unblinded_early=study.unblinded_at is not None,
        score_version=study.score_version,
    )


def seated(participant: Participant) -> dict[str, Any]:
    return {
        "reader": participant.pseudonym,
        "username": participant.user.username,
        "seat": participant.seat.number,
        "status": str(participant.status),
    }


def reader_row(row: Participant) -> ReaderRow:
    return ReaderRow(**seated(row), answered=row.answered, finished=row.has_finished, seconds=round(row.seconds, 1))


def amendment_entry(row: Amendment) -> AmendmentEntry:
    return AmendmentEntry(str(row.kind), row.at, row.text, row.history.name if row.history else None, row.score_version)


def place(participant: Participant) -> Place:
    protocol, own = participant.study.protocol, progress.of_reader(participant)
    consent = ConsentText(protocol.consent_version, protocol.consent, participant.consented_at is not None)
    return Place(
        study=protocol.slug,
        status=str(participant.status),
        consent=consent if protocol.consent else None,
        qualification_attempt=own.attempt,
        answered=own.answered,
        total=own.total,
        completion_code=progress.completion_code(participant, own),
    )
