from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from msgspec import Struct
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from trials import access
from trials.api.base import ApiView, pending
from trials.api.replies import Page, Pending
from trials.api.schema import CACHE, PAGE, route
from trials.core.formats import jsontext
from trials.core.formats.protocol_files import MAX_PROTOCOL_BYTES, read_document
from trials.core.runs.protocol import MaxCost
from trials.core.tasks.registry import protocol_of_any_task
from trials.models import Role, Run, User
from trials.presentation.downloads import flag_in
from trials.presentation.run_files import hypotheses_download, run_download
from trials.queries import runs
from trials.services.runs import execution


class RunProgress(Struct):
    done: int
    total: int


class PacketProgress(RunProgress):
    """The histories or sources that a memory has read, before the first trial."""

    memory: str


class RunSummary(Struct):
    """`status` is running, paused, cancelled or finished, or in an experiment also waiting."""

    id: UUID
    status: str
    message: str | None
    progress: RunProgress
    task: str
    study: str | None
    frozen_hash: str
    created_at: datetime
    packets: PacketProgress | None
    experiment: UUID | None


class Resumption(Struct, forbid_unknown_fields=True):
    """`max_cost` replaces the limit."""

    max_cost: MaxCost | None = None


class EndpointSummary(Struct):
    name: str
    kind: str
    model: str | None


def run_summary(run: Run) -> RunSummary:
    status, message = runs.state_of(run)
    progress = RunProgress(runs.done(run), run.planned)
    packets = PacketProgress(**run.building) if run.building else None
    return RunSummary(
        id=run.uuid,
        status=status,
        message=message or None,
        progress=progress,
        task=run.task,
        study=run.study_slug,
        frozen_hash=run.frozen_hash,
        created_at=run.created_at,
        packets=packets,
        experiment=run.experiment,
    )


def visible_runs(person: User) -> QuerySet[Run]:
    return runs.run_by(person) if access.has_role(person, Role.COORDINATOR) else Run.objects.none()


def started(view: ApiView, *, as_experiment: bool) -> Run:
    if not access.has_role(view.person, Role.COORDINATOR):
        raise PermissionDenied("Starting a run takes the coordinator role. Ask an admin for it.")
    document = read_document(view.raw_body(MAX_PROTOCOL_BYTES))
    use_cache = flag_in(view.request.query_params, "cache")
    return execution.start(actor=view.person, document=document, as_experiment=as_experiment, use_cache=use_cache)


def resumed(view: ApiView, run: Run) -> Run:
    """The body may be left out. Earlier releases did not read it, so only one that names `max_cost` is checked."""
    body = view.raw_body(MAX_PROTOCOL_BYTES)
    asked = jsontext.convert(read_document(body), Resumption) if b"max_cost" in body else Resumption()
    return execution.resume(actor=view.person, run=run, max_cost=asked.max_cost)


class Endpoints(ApiView):
    @route("list_endpoints", {200: Page[EndpointSummary]}, parameters=(PAGE,))
    def get(self, request: Request) -> Response:
        """The services that an admin has registered."""
        return self.page_of(runs.endpoints(self.person), lambda e: EndpointSummary(e.name, e.kind, e.model or None))


class Runs(ApiView):
    @route("list_runs", {200: Page[RunSummary]}, parameters=(PAGE,))
    def get(self, request: Request) -> Response:
        """Your runs, newest first."""
        return self.page_of(visible_runs(self.person), run_summary)

    @route("start_run", {202: RunSummary}, body=protocol_of_any_task(), refusals=(409,), parameters=(CACHE,))
    def post(self, request: Request) -> Response:
        """Freeze a protocol, as JSON or TOML, and have workers run it. Each service is `{"endpoint": NAME}`."""
        return Response(run_summary(started(self, as_experiment=False)), status=202)


class OneRun(ApiView):
    @route("get_run", {200: RunSummary})
    def get(self, request: Request, id: UUID) -> Response:
        """A run's status and progress."""
        return Response(run_summary(runs.run(self.person, id)))


class Cancel(ApiView):
    @route("cancel_run", {200: RunSummary}, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Stop after the trials that are under way. The run can be resumed."""
        return Response(run_summary(execution.cancel(actor=self.person, run=runs.run(self.person, id))))


class Resume(ApiView):
    @route("resume_run", {202: RunSummary}, body=Resumption, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Go on with a paused or cancelled run, unless an endpoint or a prompt has changed."""
        return Response(run_summary(resumed(self, runs.run(self.person, id))), status=202)


class RetryErrors(ApiView):
    @route("retry_run_errors", {202: RunSummary}, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Try the trials that ended in an error again. On a finished run this is an amendment."""
        return Response(
            run_summary(execution.retry_errors(actor=self.person, run=runs.run(self.person, id))), status=202
        )


class Results(ApiView):
    @route("get_run_results", {200: dict[str, Any]})
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | None:
        """The protocol, every trace and, once the run has finished, the summary."""
        return run_download(self.person, runs.run(self.person, id), "results.json")


class ReportFile(ApiView):
    @route("get_run_report", {(200, "text/html"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A finished run's report, as one HTML file."""
        return run_download(self.person, runs.run(self.person, id), "report.html") or pending("the report")


class BundleFile(ApiView):
    @route("get_run_bundle", {(200, "application/zip"): bytes, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """All that `revbench verify` needs, expected answers included."""
        return run_download(self.person, runs.run(self.person, id), "bundle.zip") or pending("the bundle")


class TrialsFile(ApiView):
    @route("get_run_trials", {(200, "text/csv"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A row for each trial of a finished run."""
        return run_download(self.person, runs.run(self.person, id), "trials.csv") or pending("the scores")


class SummaryFile(ApiView):
    @route("get_run_summary", {(200, "text/csv"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A row for each arm and metric of a finished run."""
        return run_download(self.person, runs.run(self.person, id), "summary.csv") or pending("the scores")


class CategoriesFile(ApiView):
    @route("get_run_categories", {(200, "text/csv"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A row for each arm, category and metric of a finished run on conversations."""
        return run_download(self.person, runs.run(self.person, id), "categories.csv") or pending("the scores")


class HypothesesFile(ApiView):
    @route("get_run_hypotheses", {(200, "application/jsonl"): str}, refusals=(409,))
    def get(self, request: Request, id: UUID, condition: str) -> StreamingHttpResponse:
        """One condition's answers in a finished run on conversations, for an outside judge."""
        return hypotheses_download(self.person, runs.run(self.person, id), condition)
