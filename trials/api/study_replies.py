"""The types of the replies about studies and their readers."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from trials.core.reports.estimates import Results
from trials.core.reports.findings import verdicts_in
from trials.core.stats.values import FieldAgreement
from trials.core.studies.protocol import StudyProtocol
from trials.models import Amendment, Participant, Study
from trials.services.studies import recruit_queries, study_queries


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
    # These are null unless the study is locked and has recruitment.
    join_url: str | None
    address_to_paste: str | None
    join_paused: bool | None
    turned_away: int | None
    ids_erased_at: datetime | None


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
    # With `integrity`: each flag that their trials raise, and how many raise it.
    flags: dict[str, int]
    excluded: bool


class Invite(SeatedReader):
    link: str


class AmendmentEntry(Struct):
    kind: str
    at: datetime
    text: str
    history: str | None
    score_version: int | None
    reader: str | None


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
    # For a reader from a crowd platform, once their part has ended.
    return_url: str | None


class StudyAgreement(Struct):
    status: str
    stale: bool
    simulated: bool
    score_version: int
    agreement: dict[str, FieldAgreement]
    limits: tuple[str, ...]


def study_summary(study: Study) -> StudySummary:
    link = recruit_queries.link_of(study)
    return StudySummary(
        slug=study.slug,
        status=str(study.status),
        seats=study.seat_count,
        protocol=study.protocol,
        corpus_status=study.corpus_status,
        lock_hash=study.lock_hash or None,
        manifest=study.hashed_manifest or None,
        lock_error=study.lock_error or None,
        unblinded_early=study.unblinded_at is not None,
        score_version=study.score_version,
        join_url=link.url if link else None,
        address_to_paste=link.address_to_paste if link else None,
        join_paused=link.paused if link else None,
        turned_away=recruit_queries.turned_away(study) if link else None,
        ids_erased_at=link.ids_erased_at if link else None,
    )


def seated(participant: Participant) -> dict[str, Any]:
    return {
        "reader": participant.pseudonym,
        "username": participant.user.username,
        "seat": participant.seat.number,
        "status": str(participant.status),
    }


def reader_rows(study: Study, readers: Sequence[Participant]) -> list[ReaderRow]:
    flags = recruit_queries.flags_by_reader(study, readers)
    excluded = study_queries.excluded_readers(study)
    return [
        ReaderRow(
            **seated(row),
            answered=row.answered,
            finished=row.has_finished,
            seconds=round(row.seconds, 1),
            flags=flags.get(row.pk, {}),
            excluded=row.pseudonym in excluded,
        )
        for row in readers
    ]


def amendment_entry(row: Amendment) -> AmendmentEntry:
    history = row.history.name if row.history else None
    return AmendmentEntry(str(row.kind), row.at, row.text, history, row.score_version, row.reader)


def place(participant: Participant) -> Place:
    protocol = participant.study.protocol
    own = study_queries.progress_of_reader(participant)
    promise = recruit_queries.promise_on_ids(participant.study) if participant.user.recruited else ""
    consent = ConsentText(
        protocol.consent_version, f"{protocol.consent_text}\n\n{promise}".strip(), participant.consented_at is not None
    )
    way_back = recruit_queries.way_back_for(participant)
    return Place(
        study=protocol.slug,
        status=str(participant.status),
        consent=consent if protocol.consent_text else None,
        qualification_attempt=own.attempt,
        answered=own.answered,
        total=own.total,
        completion_code=way_back.code or None,
        return_url=way_back.url or None,
    )


def agreement(results: Results, stale: bool) -> StudyAgreement:
    estimates = results.parts[0].estimates
    simulated = estimates.readers == "simulated"
    limits = tuple(results.heading.limits)
    return StudyAgreement(estimates.status, stale, simulated, estimates.score_version, estimates.agreement, limits)


def report(results: Results, stale: bool) -> dict[str, object]:
    return {
        **msgspec.to_builtins(results.parts[0].estimates),
        "gates": [judged.as_record() for judged in verdicts_in(results)],
        "warnings": results.heading.warnings,
        "limits": results.heading.limits,
        "stale": stale,
    }
