"""A study's report, bundle and results. Each function that takes an actor records their exposure."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django.db import transaction
from msgspec.structs import replace

from trials import access
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.archives import with_file
from trials.core.reports.estimates import Results
from trials.core.reports.study.bundle import corpus_file
from trials.core.reports.study.estimates import CellRate
from trials.core.reports.study.record import with_causes
from trials.core.reports.table import ArmNote, Row, SampleNote, TrialTable, trial_table
from trials.core.tasks.revision.scorer import Score
from trials.core.tasks.revision.task import history_columns
from trials.errors import ConflictError
from trials.models import Analysis, Bundle, Exposure, Study, User, log
from trials.services.keys import exposures, sealed, showing
from trials.services.operations import jobs
from trials.services.studies import audit_queries, study_queries
from trials.services.studies.study_queries import AnalysisState, readers_of
from trials.services.transactions.locks import snapshot


def report_state(*, actor: User, study: Study) -> AnalysisState:
    showing.open_study(actor=actor, study=study, source=Exposure.Source.RESULTS)
    if not study_queries.has_report(study):
        raise ConflictError("The run has no report until it has finished.")
    return study_queries.analysis_of(study)


def finished_report(*, actor: User, study: Study) -> tuple[Results, bool] | None:
    """Return the results and whether they are stale, or None while a worker is computing them."""
    state = report_state(actor=actor, study=study)
    _require_not_failed(state.progress)
    return None if state.results is None or state.progress else (state.results, state.stale)


def bundle(*, actor: User | None, study: Study, include_private: bool = False) -> Iterator[bytes] | None:
    """Return the zip file, or None while a worker builds it. It holds the whole corpus, so exposes every history."""
    if study.closed_at is None or study.version is None:
        raise ConflictError("The bundle is built when the study closes. Close it first.")
    access.require_shareable(study.corpus_status, include_private)
    content = Bundle.objects.filter(study=study).values_list("content", flat=True).first()
    if content is None:
        for subject in (study_queries.rescore_subject(study), study_queries.analysis_subject(study)):
            _require_not_failed(jobs.unfinished(subject))
        return None
    hashes = study.version.histories.values_list("public", flat=True)
    exposures.record(person=actor, public_hashes=hashes, source=Exposure.Source.BUNDLE)
    log.record(actor=actor, action="bundle exported", subject=study)
    histories = (history for _, history in sealed.load_version(study.version))
    return with_file(
        bytes(content), *corpus_file(study.protocol.corpus, study.corpus_status, histories, study.version.origin)
    )


def _require_not_failed(progress: jobs.Progress | None) -> None:
    if progress and progress.error:
        raise ConflictError(f"The analysis failed: {progress.error} Run it again from the study's report page.")


def history_notes(study: Study) -> dict[str, SampleNote]:
    """Describe each history for a trial table. One whose key was corrected gets its corrected fingerprint."""
    assert study.version is not None
    corrected = set(study.amendments.filter(score_version__isnull=False).values_list("history", flat=True))
    notes = {}
    for row in study.version.histories.all():
        content_hash = row.content_hash
        if row.pk in corrected:
            content_hash = sealed.load_corrected(study, row, study.score_version).content_hash()
        columns = history_columns(row.family, row.pair, row.name, row.kind, row.level)
        notes[row.name] = SampleNote(row.family, content_hash[:16], columns)
    return notes


def table_by_cell(study: Study, results: Results) -> TrialTable:
    """Build a human study's table for comparisons: a row per cell, scored by the share of readers who were right."""
    (part,) = results.parts
    weighting = "Each history counts once, by the share of its readers who were right."
    heading = replace(results.heading, warnings=[*results.heading.warnings, weighting])
    cells = jsontext.convert(Analysis.objects.values_list("cells", flat=True).get(study=study), list[CellRate])
    rows = [
        Row(model=part.model, arm=arm, word_cap=part.word_cap, sample=history, scores={"primary": primary})
        for arm, history, _, _, primary in cells
    ]
    arms = {name: ArmNote(note.label, ranked=False) for name, note in part.arms.items()}
    return trial_table(heading, arms, history_notes(study), rows)


@transaction.atomic
def result_rows(*, actor: User, study: Study, score_version: int | None = None) -> Iterator[dict[str, Any]]:
    """Log an export, and return a lazy iterator of its rows, with the latest scores or an earlier version."""
    showing.open_study(actor=actor, study=study, source=Exposure.Source.RESULTS)
    version = study.score_version if score_version is None else score_version
    if not 1 <= version <= study.score_version:
        raise InputError(f"The scores have versions 1 to {study.score_version}.")
    log.record(actor=actor, action="results exported", subject=study, detail=f"score version {version}")
    return _rows(study, version)


def _rows(study: Study, version: int) -> Iterator[dict[str, Any]]:
    assert study.version is not None
    of_session = ("participant", "history", "packet__arm", "seconds", "opened_at")
    columns = ("session", *(f"session__{name}" for name in of_session), "submitted_at", "exposed", "absence", "answer")
    with snapshot():
        excluded = study_queries.excluded_ids(study)
        excluded_readers = study_queries.excluded_readers(study)
        rescores = study_queries.rescores(study, version)
        causes = audit_queries.attributed_causes(study) if version == study.score_version else {}
        readers = dict(study.participants.values_list("pk", "pseudonym"))
        histories = {
            row.pk: {"family": row.family, "pair": row.pair or None, "kind": row.kind or None, "history": row.name}
            for row in study.version.histories.all()
        }
        shared = {"simulated": study.protocol.simulated, "status": study.corpus_status}
        flags = " ".join(readers_of(study).flags())
        labels = {arm: study.tag(arm).label for arm in study.protocol.arms}
        for row in study_queries.submissions(study).values_list(*columns, "result").iterator(500):
            session, reader, history, arm, seconds, opened_at, submitted_at, exposed, absence, answer, locked = row
            score, scored_in = rescores.get(session, (locked, 1))
            # Round-trip through `Score`, because PostgreSQL does not keep the order of a JSON object's keys.
            plain = msgspec.to_builtins(msgspec.convert(score, Score))
            plain.pop("claimed_share", None)  # Only some rows would have it. The report gives it by arm.
            yield {
                "session": str(session),
                "reader": readers[reader],
                **shared,
                **histories[history],
                "arm": arm,
                "label": labels[arm],
                "exposed": exposed,
                "excluded": history in excluded or readers[reader] in excluded_readers,
                "disposition": absence or "answered",
                "answer": answer,
                **with_causes(plain, causes.get((str(histories[history]["history"]), arm, readers[reader]), {})),
                "score_version": scored_in,
                "seconds": round(seconds, 1),
                "opened_at": opened_at.isoformat(timespec="seconds"),
                "submitted_at": submitted_at.isoformat(timespec="seconds"),
                "flags": flags,
            }
