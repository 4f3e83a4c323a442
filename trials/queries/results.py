"""A study's outcomes. Callers have had `services.keys` open the study, or are workers."""

from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from trials.core.formats import jsontext
from trials.core.reports.estimates import Results
from trials.core.reports.study.estimates import StudyEstimates, study_results
from trials.models import Amendment, Analysis, Rescore, Study, Submission
from trials.queries.jobs import Progress, unfinished
from trials.queries.progress import answered_in


class AnalysisState(NamedTuple):
    results: Results | None
    stale: bool
    progress: Progress | None


def excluded_ids(study: Study) -> set[int]:
    """Of histories."""
    exclusions = study.amendments.filter(kind=Amendment.Kind.EXCLUSION, history__isnull=False)
    return set(exclusions.values_list("history", flat=True))


def excluded_readers(study: Study) -> set[str | None]:
    return set(study.amendments.filter(reader__isnull=False).values_list("reader", flat=True))


def submissions(study: Study) -> QuerySet[Submission]:
    return Submission.objects.filter(session__study=study, session__slot__isnull=False).order_by("submitted_at", "pk")


def rescores(study: Study, version: int) -> dict[UUID, tuple[Any, int]]:
    """By session: the score that a correction gave it, as of a version, and the version that last changed it."""
    rows = Rescore.objects.filter(submission__session__study=study, version__lte=version).order_by("version")
    found = rows.values_list("submission__session", "result", "version") if version > 1 else ()
    return {session: (result, scored_in) for session, result, scored_in in found}


def basis_of(study: Study) -> str:
    """Changes whenever the figures could. A withdrawal is an amendment by the time that figures exist."""
    answered = answered_in(study)
    return f"{study.status} scores={study.score_version} amendments={study.amendments.count()} answers={answered}"


def analysis_subject(study: Study) -> str:
    return f"analysis:{study.pk}"


def rescore_subject(study: Study) -> str:
    return f"rescore:{study.pk}"


def has_report(study: Study) -> bool:
    return study.closed_at is not None or study.unblinded_at is not None


def analysis_of(study: Study) -> AnalysisState:
    """`progress` is of the work that the report still waits for."""
    analysis = Analysis.objects.filter(study=study).defer("cells", "choices").first()
    rescoring = unfinished(rescore_subject(study))
    stale = analysis is None or analysis.basis != basis_of(study) or rescoring is not None
    progress = (rescoring or unfinished(analysis_subject(study))) if stale else None
    if analysis is None or study.manifest is None:
        return AnalysisState(None, stale, progress)
    estimates = jsontext.convert(analysis.result, StudyEstimates)
    return AnalysisState(study_results(estimates, study.manifest["scorer_version"]), stale, progress)
