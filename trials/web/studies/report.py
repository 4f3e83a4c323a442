"""A study's report, and its downloads."""

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials.errors import ConflictError, NotFoundError
from trials.presentation import report_files
from trials.presentation.downloads import bundle_download, codebook_download, results_download
from trials.presentation.reports import report_of_study
from trials.presentation.requests import SignedInRequest
from trials.services.operations import jobs
from trials.services.studies import amending, reports, study_queries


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
    if download := bundle_download(request.user, study_queries.run(request.user, slug)):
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
