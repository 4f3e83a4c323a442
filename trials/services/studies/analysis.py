"""The job that reads a study's record, computes its estimates and, once the study is closed, builds its bundle."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from django.db import transaction

from trials.core.formats import jsontext
from trials.core.formats.archives import archive_of
from trials.core.memory.effort import Effort
from trials.core.memory.history import PublicHistory
from trials.core.memory.packet import Packet
from trials.core.reports.study.bundle import CORPUS_FILE, ShownPacket, bundle_files
from trials.core.reports.study.estimates import StudyEstimates
from trials.core.reports.study.record import Entry, Head, Record, Scores, Submitted, attribute, blind_trials
from trials.core.studies import schedule
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.scorer import CAUSES_ON_ITEMS, Cause, Score
from trials.models import Amendment, Analysis, AuditRow, AuditTotal, Bundle, CellTotal, Slot, Study, TrialSession
from trials.models.corpora import thread_with_hash, unpack_packet
from trials.services.keys import sealed
from trials.services.operations import jobs
from trials.services.studies import audit_queries, study_queries
from trials.services.studies.study_queries import readers_of
from trials.services.transactions.locks import batches, insert_rows, lock_study_row, write_in_batches

ANALYSE = "analyse_study"

_WithMessages = TypeVar("_WithMessages", PublicHistory, Packet)


def record_of(study: Study) -> Record:
    """Read everything that a study's report needs. The record holds keys, so it must never be shown to a person."""
    cells = {pk: schedule.Cell(*cell) for pk, *cell in _cells(study).values_list("pk", "history__name", "packet__arm")}
    slots = {}
    seats = [list[schedule.Cell]() for _ in range(study.seat_count)]
    in_order = Slot.objects.filter(seat__study=study).order_by("seat__number", "position")
    repeated = []
    for pk, number, position, cell, repeats in in_order.values_list(
        "pk", "seat__number", "position", "cell", "repeats"
    ).iterator():
        slots[pk] = (number, position, *cells[cell])
        if repeats is None:
            seats[number - 1].append(cells[cell])
        else:
            repeated.append(slots[repeats][:2])
    thread_of = cache(thread_with_hash)
    erased = TrialSession.objects.filter(study=study, ending=TrialSession.Ending.ERASED).exclude(slot=None)
    head = _head(study, sorted(slots[pk][:2] for pk in erased.values_list("slot", flat=True)), repeated)
    histories = {history.id: history for history in _histories(study)}
    packets = {
        schedule.Cell(shown.history, shown.arm): _without_chatter(shown.packet).restored(thread_of)
        for shown in _stored_packets(study)
    }
    answers, scores = _answers(study, slots)
    amendments = [_entry(row) for row in study.amendments.select_related("history")]
    with_effort = _cells(study).filter(packet__effort__isnull=False)
    efforts = {
        schedule.Cell(name, arm): jsontext.convert(effort, Effort)
        for name, arm, effort in with_effort.values_list("history__name", "packet__arm", "packet__effort")
    }
    return Record(head, study.protocol, histories, packets, seats, answers, scores, amendments, efforts)


def _entry(row: Amendment) -> Entry:
    history = row.history.name if row.history else None
    part = sealed.correction_of(row) if row.score_version else None
    kind: Any = row.kind
    return Entry(kind, _time(row.at), row.text, history, row.score_version, part, row.reader)


def _histories(study: Study) -> Iterator[History]:
    """Yield the histories in use, without their chatter. No estimate needs any message of a thread."""
    assert study.version is not None
    for ids in batches(set(_cells(study).values_list("history", flat=True)), 100):
        if study.version.style == "thread":
            yield from sealed.load_outlines(ids).values()
        else:
            for _, history in sealed.load_many(ids):
                yield msgspec.structs.replace(history, public=_without_chatter(history.public))


def _stored_packets(study: Study) -> Iterator[ShownPacket]:
    columns = ("history__name", "packet__arm", "packet__body__packed", "packet__effort")
    for name, arm, packed, effort in _cells(study).order_by("pk").values_list(*columns).iterator(200):
        yield ShownPacket(
            name, arm, unpack_packet(packed), None if effort is None else jsontext.convert(effort, Effort)
        )


def _cells(study: Study) -> Any:
    return study.cells.filter(qualifying=False)


def _without_chatter(whole: _WithMessages) -> _WithMessages:
    return msgspec.structs.replace(whole, messages=tuple(message for message in whole.messages if message.id))


def _answers(study: Study, slots: dict[int, tuple[int, int, str, str]]) -> tuple[list[Submitted], dict[str, Scores]]:
    latest = study_queries.rescores(study, study.score_version)
    pseudonyms = dict(study.participants.values_list("pk", "pseudonym"))
    cached = readers_of(study).cached_slots()
    found = {
        session: (unpack_packet(packed), effort and jsontext.convert(effort, Effort))
        for session, packed, effort in study_queries.searching_sessions(study)
        .values_list("pk", "packet__body__packed", "packet__effort")
        .iterator(200)
    }
    answers = []
    scores = {}
    fields = ("session", "session__participant", "session__slot", "exposed", "absence", "answer", "session__seconds")
    for session, reader, slot, exposed, absence, answer, seconds, result, retried in (
        study_queries.submissions(study).values_list(*fields, "result", "retried").iterator(2000)
    ):
        place = str(session), pseudonyms[reader], *slots[slot]
        given: Any = exposed, absence or "answered", answer, round(seconds, 1), bool(retried), slot in cached
        answers.append(Submitted(*place, *given, *found.get(session, ())))
        scores[answers[-1].session] = _scores(jsontext.encode([result, latest.get(session, [result])[0]]))
    return answers, scores


@lru_cache(maxsize=4096)
def _scores(both: bytes) -> Scores:
    """Decode a locked and a latest score. Most trials have the same scores, so the cache lets them share objects."""
    return Scores(*jsontext.decode(both, tuple[Score, Score]))


def _head(study: Study, erased: list[Any], repeated: list[Any]) -> Head:
    readers = readers_of(study)
    assert study.locked_at is not None
    return Head(
        corpus=study.protocol.corpus,
        status=study.corpus_status,
        readers=readers.kind,
        model=readers.model_name,
        lock_hash=study.lock_hash,
        manifest=study.hashed_manifest,
        locked_at=_time(study.locked_at),
        closed_at=_time(study.closed_at) if study.closed_at else None,
        erased=erased,
        cautions=[*(study.version.origin.sentences() if study.version else ()), *readers.cautions()],
        flags=readers.flags(),
        repeated=repeated,
    )


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")


def request(*, study: Study) -> None:
    """Delete the stale bundle and queue an analysis. The caller holds the study's lock."""
    Bundle.objects.filter(study=study).delete()
    jobs.enqueue(kind=ANALYSE, subject=study_queries.analysis_subject(study), steps_by_target=[(study.pk, 3)])


def analyse(study_id: int, step: Callable[[], None]) -> None:
    from trials.core.reports.study import computing  # Imported late to keep SciPy out of start-up.

    study = Study.objects.get(pk=study_id)
    basis = study_queries.basis_of(study)
    # An unfinished run has no report, and a pending rescore will queue its own analysis.
    if not study_queries.has_report(study) or study.amendments.filter(score_version__gt=study.score_version).exists():
        return
    record = record_of(study)
    step()
    estimates = computing.compute(record)
    if record.rewritten_arms:
        _store_causes(study, basis, record)
    scope = audit_queries.Scope(study.corpus, study)
    totals = audit_queries.present_totals(scope)
    stored = {
        "result": estimates,
        "cells": list(computing.cell_rates(record)),
        "choices": audit_queries.present_choices(scope),
    }
    by_cell = list(audit_queries.present_cell_totals(scope))
    with transaction.atomic():
        if _is_current(study, basis):
            Analysis.objects.filter(study=study).delete()
            analysis = Analysis.objects.create(study=study, basis=basis, **msgspec.to_builtins(stored))
            _store_totals(AuditTotal, analysis, totals)
            _store_totals(CellTotal, analysis, by_cell)
    step()
    if study.closed_at is not None:
        bundle = Bundle(study=study, content=_zipped(study, record, estimates))
        with transaction.atomic():
            if _is_current(study, basis):
                bundle.save()


def _store_causes(study: Study, basis: str, record: Record) -> None:
    """Copy to the audit's rows the report's attribution of failures to the memory's rewriting or to the reader."""
    causes = attribute(record, blind_trials(record)).causes
    rows = AuditRow.objects.filter(study=study, cause__in=CAUSES_ON_ITEMS)
    changes = [
        (pk, cause)
        for pk, session, decision_id, stored in rows.values_list("pk", "submission__session", "decision_id", "cause")
        if (cause := causes.get(str(session), {}).get(decision_id, "unattributed")) != stored
    ]

    @transaction.atomic
    def write(batch: list[tuple[int, Cause]]) -> None:
        for cause in CAUSES_ON_ITEMS if _is_current(study, basis) else ():
            rows.filter(pk__in=[pk for pk, new in batch if new == cause]).update(cause=cause)

    write_in_batches(changes, write, size=500)


def _store_totals(model: type[AuditTotal | CellTotal], analysis: Analysis, totals: list[dict[str, Any]]) -> None:
    if totals:
        insert_rows(model, ["analysis_id", *totals[0]], ((analysis.pk, *total.values()) for total in totals))


def _is_current(study: Study, basis: str) -> bool:
    """Lock the study, and return whether results computed from `basis` may still be stored.

    Any later change has queued its own job, except a new answer, which only makes the report stale.
    """
    return study_queries.basis_of(lock_study_row(study)).partition(" answers=")[0] == basis.partition(" answers=")[0]


def _zipped(study: Study, record: Record, estimates: StudyEstimates) -> bytes:
    assert study.version is not None
    files = bundle_files(
        record,
        estimates,
        salt=study.salt,
        instructions=study.instructions,
        histories=(history for _, history in sealed.load_version(study.version)),
        origin=study.version.origin,
        packets=_stored_packets(study),
        protocol=study.frozen_protocol,
        run=readers_of(study).frozen_run(),
    )
    # Threads can be a hundred times the size of the rest, and the database has them already.
    return archive_of(file for file in files if file[0] != CORPUS_FILE or study.version.style != "thread")
