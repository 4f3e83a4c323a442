"""A study's report and bundle, and comparisons, for a person who may have them. Each road records the exposure."""

from collections.abc import Sequence

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.reports.study import comparison
from trials.core.reports.study.comparison import Comparison
from trials.core.reports.study.figures import CellRate
from trials.core.reports.study.report import StudyReport
from trials.errors import ConflictError
from trials.models import Analysis, Bundle, Exposure, Study, User
from trials.queries import jobs, results
from trials.queries.results import AnalysisState
from trials.services.keys import exposures, showing
from trials.services.operations import log

MOST_COMPARED = 8


def report_state(*, actor: User, study: Study) -> AnalysisState:
    showing.open_study(actor=actor, study=study, road=Exposure.Road.RESULTS)
    if not results.has_report(study):
        raise ConflictError("The run has no report until it has finished.")
    return results.analysis_of(study)


def finished_report(*, actor: User, study: Study) -> tuple[StudyReport, bool] | None:
    """The report, and whether it is stale. None while a worker is computing it."""
    state = report_state(actor=actor, study=study)
    _require_not_failed(state.progress)
    return None if state.report is None or state.progress else (state.report, state.stale)


def bundle(*, actor: User | None, study: Study) -> bytes | None:
    """None while a worker is building it. It holds the whole corpus, so it exposes every history."""
    if study.closed_at is None or study.version is None:
        raise ConflictError("The bundle is built when the study closes. Close it first.")
    content = Bundle.objects.filter(study=study).values_list("content", flat=True).first()
    if content is None:
        for subject in (results.rescore_subject(study), results.analysis_subject(study)):
            _require_not_failed(jobs.unfinished(subject))
        return None
    hashes = study.version.histories.values_list("public", flat=True)
    exposures.record(person=actor, public_hashes=hashes, road=Exposure.Road.BUNDLE)
    log.record(actor=actor, action="bundle exported", subject=study)
    return bytes(content)


def compare(*, actor: User, studies: Sequence[Study]) -> tuple[Comparison, dict[str, StudyReport]]:
    if not 2 <= len(studies) <= MOST_COMPARED or len({study.corpus_id for study in studies}) > 1:
        raise InputError(f"Choose 2 to {MOST_COMPARED} studies or runs on one corpus.")
    reports = {}
    cells = {}
    for study in studies:
        if not (study.closed_at and (finished := finished_report(actor=actor, study=study))):
            raise ConflictError(f"{study.slug} has no report yet. It must be closed, and a worker must compute it.")
        reports[study.slug], _ = finished
        stored = Analysis.objects.values_list("cells", flat=True).get(study=study)
        cells[study.slug] = jsontext.convert(stored, list[CellRate])
    return comparison.compare(cells), reports


def _require_not_failed(progress: jobs.Progress | None) -> None:
    if progress and progress.error:
        raise ConflictError(f"The analysis failed: {progress.error} Run it again from the study's report page.")
