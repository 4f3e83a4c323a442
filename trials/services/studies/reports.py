"""A study's report and bundle, for a person who may have them. Each road records the exposure."""

from trials.core.reports.estimates import Results
from trials.errors import ConflictError
from trials.models import Bundle, Exposure, Study, User, log
from trials.queries import jobs, results
from trials.queries.results import AnalysisState
from trials.services.keys import exposures, showing


def report_state(*, actor: User, study: Study) -> AnalysisState:
    showing.open_study(actor=actor, study=study, source=Exposure.Source.RESULTS)
    if not results.has_report(study):
        raise ConflictError("The run has no report until it has finished.")
    return results.analysis_of(study)


def finished_report(*, actor: User, study: Study) -> tuple[Results, bool] | None:
    """The results, and whether they are stale. None while a worker is computing them."""
    state = report_state(actor=actor, study=study)
    _require_not_failed(state.progress)
    return None if state.results is None or state.progress else (state.results, state.stale)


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
    exposures.record(person=actor, public_hashes=hashes, source=Exposure.Source.BUNDLE)
    log.record(actor=actor, action="bundle exported", subject=study)
    return bytes(content)


def _require_not_failed(progress: jobs.Progress | None) -> None:
    if progress and progress.error:
        raise ConflictError(f"The analysis failed: {progress.error} Run it again from the study's report page.")
