"""Has a worker compute a study's report and, once the study is closed, build its bundle."""

from collections.abc import Callable
from typing import Any

import msgspec
from django.db import transaction

from trials.core.formats.archives import archive_of
from trials.core.reports.study.bundle import bundle_files
from trials.core.reports.study.estimates import StudyEstimates
from trials.core.reports.study.record import Record, attribute, blind_trials
from trials.core.tasks.revision.scorer import CAUSES_ON_ITEMS, Cause
from trials.models import Analysis, AuditRow, AuditTotal, Bundle, CellTotal, Study
from trials.queries import adjudication, audit, results
from trials.queries.readers import readers_of
from trials.services.keys import sealed
from trials.services.operations import jobs
from trials.services.studies import records
from trials.services.transactions.long_writes import insert_rows, write_in_batches
from trials.services.transactions.row_locks import lock_study_row

ANALYSE = "analyse_study"


def request(*, study: Study) -> None:
    """The caller holds the study's lock."""
    Bundle.objects.filter(study=study).delete()
    jobs.enqueue(kind=ANALYSE, subject=results.analysis_subject(study), steps_by_target=[(study.pk, 3)])


def analyse(study_id: int, step: Callable[[], None]) -> None:
    from trials.core.reports.study import computing  # SciPy stays out of start-up.

    study = Study.objects.get(pk=study_id)
    basis = results.basis_of(study)
    # An unfinished run has no score, and a rescoring that is still to come asks for a job of its own.
    if not results.has_report(study) or study.amendments.filter(score_version__gt=study.score_version).exists():
        return
    record = records.record_of(study)
    step()
    estimates = computing.compute(record)
    if record.rewritten_arms:
        _store_causes(study, basis, record)
    scope = audit.Scope(study.corpus, study)
    totals = audit.present_totals(scope)
    stored = {"result": estimates, "cells": list(computing.cell_rates(record)), "choices": audit.present_choices(scope)}
    by_cell = list(adjudication.present_totals(scope))
    with transaction.atomic():
        if _still_stands(study, basis):
            Analysis.objects.filter(study=study).delete()
            analysis = Analysis.objects.create(study=study, basis=basis, **msgspec.to_builtins(stored))
            _store_totals(AuditTotal, analysis, totals)
            _store_totals(CellTotal, analysis, by_cell)
    step()
    if study.closed_at is not None:
        bundle = Bundle(study=study, content=_zipped(study, record, estimates))
        with transaction.atomic():
            if _still_stands(study, basis):
                bundle.save()


def _store_causes(study: Study, basis: str, record: Record) -> None:
    """Put the report's split of rewriting and reader into the audit's rows."""
    causes = attribute(record, blind_trials(record)).causes
    rows = AuditRow.objects.filter(study=study, cause__in=CAUSES_ON_ITEMS)
    changes = [
        (pk, cause)
        for pk, session, decision_id, stored in rows.values_list("pk", "submission__session", "decision_id", "cause")
        if (cause := causes.get(str(session), {}).get(decision_id, "unattributed")) != stored
    ]

    @transaction.atomic
    def write(batch: list[tuple[int, Cause]]) -> None:
        for cause in CAUSES_ON_ITEMS if _still_stands(study, basis) else ():
            rows.filter(pk__in=[pk for pk, new in batch if new == cause]).update(cause=cause)

    write_in_batches(changes, write, size=500)


def _store_totals(model: type[AuditTotal | CellTotal], analysis: Analysis, totals: list[dict[str, Any]]) -> None:
    if totals:
        insert_rows(model, ["analysis_id", *totals[0]], ((analysis.pk, *total.values()) for total in totals))


def _still_stands(study: Study, basis: str) -> bool:
    """A later change has asked for a job of its own. A later answer has not, and only makes the report stale."""
    return results.basis_of(lock_study_row(study)).partition(" answers=")[0] == basis.partition(" answers=")[0]


def _zipped(study: Study, record: Record, estimates: StudyEstimates) -> bytes:
    assert study.version is not None
    files = bundle_files(
        record,
        estimates,
        salt=study.salt,
        instructions=study.instructions,
        histories=(history for _, history in sealed.load_version(study.version)),
        packets=records.packets_of(study),
        protocol=study.frozen_protocol,
        run=readers_of(study).frozen_run(),
    )
    return archive_of(files)
