"""The routes of runs and of experiments, which share their handlers."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from django.urls import URLPattern, path
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response

from trials import access
from trials.api.base import CACHE, INCLUDE_PRIVATE, PAGE, ApiView, pending, route
from trials.api.replies import Page, Pending
from trials.core.formats import jsontext
from trials.core.formats.json_files import MAX_PROTOCOL_BYTES, read_document
from trials.core.runs.protocol import MaxCost
from trials.core.tasks.registry import protocol_of_any_task, sweep_of_any_task
from trials.models import Role, Run
from trials.presentation import run_files
from trials.presentation.downloads import flag_in
from trials.services.operations.deleting import ExperimentDeletion
from trials.services.runs import execution, run_queries
from trials.services.runs.run_queries import Experiment

# Each download's operation id, content type and description.
_FILES = {
    "report.html": ("report", "text/html", "Download the report, as one HTML file."),
    "bundle.zip": ("bundle", "application/zip", "Download all that `revbench verify` needs, expected answers too."),
    "trials.csv": ("trials", "text/csv", "Download a row for each trial."),
    "summary.csv": ("summary", "text/csv", "Download a row for each model, arm, cap and metric."),
    "categories.csv": ("categories", "text/csv", "Download the summary by category, for a suite of conversations."),
}


class RunProgress(Struct):
    done: int
    total: int


class PacketProgress(RunProgress):
    """How many histories or sources a memory has read. It reads them before the first trial."""

    memory: str


class RunSummary(Struct):
    """A run. `status` is running, paused, cancelled or finished, or waiting for its turn in an experiment."""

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


class ExperimentSummary(Struct):
    """An experiment. `status` is running, paused, cancelled or finished. Its `runs` take turns, in this order."""

    id: UUID
    status: str
    message: str | None
    progress: RunProgress
    frozen_hash: str
    created_at: datetime
    runs: list[RunSummary]


class Resumption(Struct, forbid_unknown_fields=True):
    """Options for resuming. `max_cost` replaces the spending limit."""

    max_cost: MaxCost | None = None


class EndpointSummary(Struct):
    name: str
    kind: str
    model: str | None


def _run_summary(run: Run) -> RunSummary:
    status, message = run_queries.state_of(run)
    return RunSummary(
        id=run.uuid,
        status=status,
        message=message or None,
        progress=RunProgress(run_queries.done(run), run.planned),
        task=run.task,
        study=run.study_slug,
        frozen_hash=run.frozen_hash,
        created_at=run.created_at,
        packets=PacketProgress(**run.building) if run.building else None,
        experiment=run.experiment,
    )


def _summary(experiment: Experiment) -> RunSummary | ExperimentSummary:
    if experiment.is_single:
        return _run_summary(experiment.first)
    status, message = experiment.state
    return ExperimentSummary(
        id=experiment.id,
        status=status,
        message=message or None,
        progress=RunProgress(experiment.done, experiment.planned),
        frozen_hash=experiment.frozen_hash,
        created_at=experiment.first.created_at,
        runs=list(map(_run_summary, experiment.runs)),
    )


class Endpoints(ApiView):
    @route("list_endpoints", {200: Page[EndpointSummary]}, parameters=(PAGE,))
    def get(self, request: Request) -> Response:
        """List the model and memory endpoints that an admin has registered."""
        endpoints = run_queries.endpoints(self.person)
        return self.page_of(endpoints, lambda row: EndpointSummary(row.name, row.kind, row.model or None))


class HypothesesFile(ApiView):
    @route("get_run_hypotheses", {(200, "application/jsonl"): str}, refusals=(409,))
    def get(self, request: Request, id: UUID, condition: str) -> StreamingHttpResponse:
        """Download one condition's answers from a finished run on conversations, for an outside judge."""
        return run_files.hypotheses_download(self.person, run_queries.run(self.person, id), condition)


def routes(noun: Literal["run", "experiment"]) -> list[URLPattern]:
    """Return the routes under runs/ or experiments/. The classes are made here because their schemas differ."""
    is_single = noun == "run"
    summary: Any = RunSummary if is_single else ExperimentSummary
    experiment_for = run_queries.as_experiment if is_single else run_queries.experiment_of

    def reply(run: Run, status: int = 200) -> Response:
        return Response(_summary(experiment_for(run)), status=status)

    class Listing(ApiView):
        @route(f"list_{noun}s", {200: Page[summary]}, parameters=(PAGE,))
        def get(self, request: Request) -> Response:
            """List those that you coordinate, newest first."""
            coordinates = access.has_role(self.person, Role.COORDINATOR)
            own = run_queries.run_by(self.person) if coordinates else Run.objects.none()
            listed = own if is_single else run_queries.first_runs(own.exclude(experiment=None))
            return self.page_of(listed, lambda run: _summary(experiment_for(run)))

        @route(
            f"start_{noun}",
            {202: summary},
            body=protocol_of_any_task() if is_single else sweep_of_any_task(),
            refusals=(409,),
            parameters=(CACHE,),
        )
        def post(self, request: Request) -> Response:
            """Freeze a protocol, as JSON or TOML, and have workers run it.

            Each service is `{"endpoint": NAME}`. In an experiment, `worker`, `word_cap` and `search` may be lists.
            """
            self.require_role(Role.COORDINATOR, "Starting a run")
            document = read_document(self.raw_body(MAX_PROTOCOL_BYTES))
            cache = flag_in(request.query_params, "cache")
            run = execution.start(actor=self.person, document=document, as_experiment=not is_single, use_cache=cache)
            return reply(run, 202)

    class DetailView(ApiView):
        @property
        def experiment(self) -> Experiment:
            return run_queries.find_experiment(self.person, **{f"{noun}_id": self.kwargs["id"]})

        def download(self, filename: str) -> StreamingHttpResponse | Response:
            return run_files.download(self.person, self.experiment, filename, self.request.GET) or pending(filename)

    class Status(DetailView):
        @route(f"get_{noun}", {200: summary})
        def get(self, request: Request, id: UUID) -> Response:
            """Get the status and progress."""
            return Response(_summary(self.experiment))

        @route(f"delete_{noun}", {204: None}, refusals=(409,))
        def delete(self, request: Request, id: UUID) -> Response:
            """Delete it for good, with its trials, traces, reports and bundles. It must not be running."""
            ExperimentDeletion(self.person, self.experiment).carry_out()
            return Response(status=204)

    class Cancel(DetailView):
        @route(f"cancel_{noun}", {200: summary}, refusals=(409,))
        def post(self, request: Request, id: UUID) -> Response:
            """Stop once the trials that are under way have finished. You can resume later."""
            return reply(execution.cancel(actor=self.person, run=self.experiment.first))

    class Resume(DetailView):
        @route(f"resume_{noun}", {202: summary}, body=Resumption, refusals=(409,))
        def post(self, request: Request, id: UUID) -> Response:
            """Resume after a pause or a cancellation, unless an endpoint or a prompt has changed."""
            run = self.experiment.first
            body = self.raw_body(MAX_PROTOCOL_BYTES)
            asked = jsontext.convert(read_document(body), Resumption) if body.strip() else Resumption()
            return reply(execution.resume(actor=self.person, run=run, max_cost=asked.max_cost), 202)

    class RetryErrors(DetailView):
        @route(f"retry_{noun}_errors", {202: summary}, refusals=(409,))
        def post(self, request: Request, id: UUID) -> Response:
            """Retry the trials that ended in an error. On a finished run this is an amendment."""
            return reply(execution.retry_errors(actor=self.person, run=self.experiment.first), 202)

    class Results(DetailView):
        @route(f"get_{noun}_results", {200: dict[str, Any]}, parameters=(INCLUDE_PRIVATE,))
        def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
            """Download what was frozen and, after the finish, the estimates. A run's file also has every trace."""
            return self.download("results.json")

    def file_route(filename: str, operation: str, content_type: str, about: str) -> URLPattern:
        replies: dict[Any, Any] = {(200, content_type): bytes if filename == "bundle.zip" else str, 202: Pending}

        class File(DetailView):
            __doc__ = about

            @route(
                f"get_{noun}_{operation}",
                replies,
                refusals=(409,),
                parameters=(INCLUDE_PRIVATE,) * (filename == "bundle.zip"),
            )
            def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
                return self.download(filename)

        return path(f"{noun}s/<uuid:id>/{filename}", File.as_view())

    return [
        path(f"{noun}s/", Listing.as_view()),
        path(f"{noun}s/<uuid:id>/", Status.as_view()),
        path(f"{noun}s/<uuid:id>/cancel/", Cancel.as_view()),
        path(f"{noun}s/<uuid:id>/resume/", Resume.as_view()),
        path(f"{noun}s/<uuid:id>/retry-errors/", RetryErrors.as_view()),
        path(f"{noun}s/<uuid:id>/results.json", Results.as_view()),
        *(file_route(name, *details) for name, details in _FILES.items() if is_single or name != "bundle.zip"),
    ]
