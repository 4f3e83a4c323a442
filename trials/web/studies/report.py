"""A study's report and its downloads, and the Compare page."""

from typing import Any, NamedTuple
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.views.decorators.http import require_POST, require_safe

from trials import access
from trials.core.errors import InputError
from trials.core.reports import comparison
from trials.errors import ConflictError, NotFoundError
from trials.models import Run, User
from trials.presentation import report_files
from trials.presentation.downloads import bundle_download, codebook_download, results_download
from trials.presentation.forms import SignedInRequest
from trials.presentation.reports import report_of_comparison, report_of_study
from trials.services.operations import jobs
from trials.services.runs import run_queries, viewing
from trials.services.studies import amending, reports, study_queries
from trials.services.studies.study_queries import readers_of

_READER_NAMES = {"people": "people", "simulated": "SIMULATED readers"}


@require_safe
def page(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    state = reports.report_state(actor=request.user, study=study)
    job = jobs.unfinished(study_queries.analysis_subject(study))
    context = {"study": study, "state": state, "links": request.path, "failed": job and job.error}
    if state.results:
        context["report"] = report_of_study(request.user, study, state.results)
    return render(request, "studies/report.html", context)


@require_safe
def file(request: SignedInRequest, slug: str, name: str, extension: str) -> StreamingHttpResponse:
    study = study_queries.run(request.user, slug)
    found, stale = reports.finished_report(actor=request.user, study=study) or (None, True)
    if found is None or stale:
        raise ConflictError("The report does not include the latest changes yet. Open its page.")
    files = report_files.files_of(report_of_study(request.user, study, found), "report.md")
    if (write := files.get(f"{name}.{extension}")) is None:
        raise NotFoundError("This report has no such file.")
    return report_files.download(write(), f"{slug}-{name}.{extension}")


@require_safe
def bundle(request: SignedInRequest, slug: str) -> HttpResponseBase:
    if download := bundle_download(request.user, study_queries.run(request.user, slug), request.GET):
        return download
    messages.info(request, "A worker is still building the bundle. Try again in a moment.")
    return redirect("report", slug)


@require_POST
def recompute(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    reports.report_state(actor=request.user, study=study)
    amending.bring_up_to_date(study=study)
    return redirect("report", slug)


@require_safe
def download(request: SignedInRequest, slug: str, extension: str) -> StreamingHttpResponse:
    return results_download(request.user, study_queries.run(request.user, slug), extension, request.GET)


@require_safe
def codebook(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    return codebook_download(study_queries.run(request.user, slug))


class _Offer(NamedTuple):
    field: str
    value: str
    name: str
    detail: str


@require_safe
def compare(request: SignedInRequest) -> HttpResponseBase:
    person = request.user
    slugs, run_ids = (list(dict.fromkeys(request.GET.getlist(field))) for field in ("study", "run"))
    context: dict[str, Any] = {"offered": _offered(person), "chosen": slugs + run_ids}
    if len(slugs + run_ids) < 2:
        problem = "Tick at least two to compare." if slugs or run_ids or "asked" in request.GET else ""
        return render(request, "studies/compare.html", context | {"problem": problem})
    try:
        tables = viewing.tables_of(
            actor=person,
            studies=[study_queries.run(person, slug) for slug in slugs],
            runs=[_run(person, run_id) for run_id in run_ids],
        )
        found = comparison.compare(tables)
    except (InputError, ConflictError) as error:
        return render(request, "studies/compare.html", context | {"problem": str(error)})
    report = report_of_comparison(found, "Study")
    filename = request.GET.get("file", "")
    if filename and (write := report_files.files_of(report).get(filename)):
        return report_files.download(write(), f"comparison-{filename}")
    links = f"?{urlencode({'study': slugs, 'run': run_ids}, doseq=True)}&file="
    return render(request, "studies/compare.html", context | {"found": found, "report": report, "links": links})


def _run(person: User, run_id: str) -> Run:
    try:
        return run_queries.run(person, UUID(run_id))
    except ValueError:
        raise NotFoundError(access.NOTHING_HERE) from None


def _offered(person: User) -> dict[str, list[_Offer]]:
    """Return what can be compared, grouped by corpus or suite. A run that has a study is listed as that study."""
    offers: dict[str, list[_Offer]] = {}
    closed = (
        study_queries.run_by(person)
        .exclude(closed_at=None)
        .select_related("run", "corpus", "version")
        .order_by("corpus", "-pk")
    )
    for study in closed:
        assert study.version is not None
        readers = readers_of(study)
        who = readers.model_name or _READER_NAMES[readers.kind]
        detail = f"{who}, {study.protocol.word_cap:,} words, on version {study.version.number}"
        offers.setdefault(study.corpus.name, []).append(_Offer("study", study.slug, study.slug, detail))
    for run in run_queries.run_by(person).filter(status=Run.Status.FINISHED, study=None):
        offer = _Offer("run", str(run.uuid), run.short_name, f"{run.model_name}, {run.created_at:%d %b %Y}")
        offers.setdefault(f"{run.dataset} ({run.task})", []).append(offer)
    return offers
