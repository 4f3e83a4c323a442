"""The routes of runs and of experiments, which share their handlers."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from django.urls import URLPattern, path
from msgspec import Struct
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from trials import access
from trials.api.base import CACHE, PAGE, ApiView, pending, route
from trials.api.replies import Page, Pending
from trials.core.formats import jsontext
from trials.core.formats.json_files import MAX_PROTOCOL_BYTES, read_document
from trials.core.runs.protocol import MaxCost
from trials.core.tasks.registry import protocol_of_any_task, sweep_of_any_task
from trials.models import Role, Run
from trials.presentation import run_files
from trials.presentation.downloads import flag_in
from trials.services.runs import execution, run_queries
from trials.services.runs.run_queries import Experiment

# For each file: the end of its operation's id, its type, and what it holds.
_FILES = {
    "report.html": ("report", "text/html", "The report, as one HTML file."),
    "bundle.zip": ("bundle", "application/zip", "All that `revbench verify` needs, expected answers included."),
    "trials.csv": ("trials", "text/csv", "A row for each trial."),
    "summary.csv": ("summary", "text/csv", "A row for each model, arm, cap and metric."),
    "categories.csv": (
        "categories",
        "text/csv",
        "On conversations, a row for each model, arm, cap, category and metric.",
    ),
}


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


class ExperimentSummary(Struct):
    """`status` is running, paused, cancelled or finished. Its `runs` take turns, in this order."""

    id: UUID
    status: str
    message: str | None
    progress: RunProgress
    frozen_hash: str
    created_at: datetime
    runs: list[RunSummary]


class Resumption(Struct, forbid_unknown_fields=True):
    """`max_cost` replaces the limit."""

    max_cost: MaxCost | None = None


class EndpointSummary(Struct):
    name: str
    kind: str
    model: str | None


def _run_summary(run: Run) -> RunSummary:
    status, message = run_queries.state_of(run)
    progress = RunProgress(run_queries.done(run), run.planned)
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
        """The services that an admin has registered."""
        return self.page_of(
            run_queries.endpoints(self.person), lambda e: EndpointSummary(e.name, e.kind, e.model or None)
        )


class HypothesesFile(ApiView):
    @route("get_run_hypotheses", {(200, "application/jsonl"): str}, refusals=(409,))
    def get(self, request: Request, id: UUID, condition: str) -> StreamingHttpResponse:
        """One condition's answers in a finished run on conversations, for an outside judge."""
        return run_files.hypotheses_download(self.person, run_queries.run(self.person, id), condition)


def routes(noun: Literal["run", "experiment"]) -> list[URLPattern]:
    """The routes under runs/ or under experiments/. The classes are made here because their schemas differ."""
    is_single = noun == "run"
    summary: Any = RunSummary if is_single else ExperimentSummary
    as_asked = run_queries.as_experiment if is_single else run_queries.experiment_of

    def reply(run: Run, status: int = 200) -> Response:
        return Response(_summary(as_asked(run)), status=status)

    class Listing(ApiView):
        @route(f"list_{noun}s", {200: Page[summary]}, parameters=(PAGE,))
        def get(self, request: Request) -> Response:
            """Yours, newest first."""
            own = (
                run_queries.run_by(self.person)
                if access.has_role(self.person, Role.COORDINATOR)
                else Run.objects.none()
            )
            listed = own if is_single else run_queries.first_runs(own.exclude(experiment=None))
            return self.page_of(listed, lambda run: _summary(as_asked(run)))

        @route(
            f"start_{noun}",
            {202: summary},
            body=protocol_of_any_task() if is_single else sweep_of_any_task(),
            refusals=(409,),
            parameters=(CACHE,),
        )
        def post(self, request: Request) -> Response:
            """Freeze a protocol, as JSON or TOML, and have workers run it.

            Each service is `{"endpoint": NAME}`. In an experiment, `worker` and `word_cap` may be lists.
            """
            if not access.has_role(self.person, Role.COORDINATOR):
                raise PermissionDenied("Starting a run takes the coordinator role. Ask an admin for it.")
            document = read_document(self.raw_body(MAX_PROTOCOL_BYTES))
            use_cache = flag_in(request.query_params, "cache")
            return reply(
                execution.start(actor=self.person, document=document, as_experiment=not is_single, use_cache=use_cache),
                202,
            )

    class OfOne(ApiView):
        @property
        def experiment(self) -> Experiment:
            return run_queries.find_experiment(self.person, **{f"{noun}_id": self.kwargs["id"]})

    class Status(OfOne):
        @route(f"get_{noun}", {200: summary})
        def get(self, request: Request, id: UUID) -> Response:
            """Its status and progress."""
            return Response(_summary(self.experiment))

    class Cancel(OfOne):
        @route(f"cancel_{noun}", {200: summary}, refusals=(409,))
        def post(self, request: Request, id: UUID) -> Response:
            """Stop after the trials that are under way. It can be resumed."""
            return reply(execution.cancel(actor=self.person, run=self.experiment.first))

    class Resume(OfOne):
        @route(f"resume_{noun}", {202: summary}, body=Resumption, refusals=(409,))
        def post(self, request: Request, id: UUID) -> Response:
            """Go on after a pause or a cancellation, unless an endpoint or a prompt has changed."""
            run = self.experiment.first
            body = self.raw_body(MAX_PROTOCOL_BYTES)
            asked = jsontext.convert(read_document(body), Resumption) if body.strip() else Resumption()
            return reply(execution.resume(actor=self.person, run=run, max_cost=asked.max_cost), 202)

    class RetryErrors(OfOne):
        @route(f"retry_{noun}_errors", {202: summary}, refusals=(409,))
        def post(self, request: Request, id: UUID) -> Response:
            """Try the trials that ended in an error again. On a finished run this is an amendment."""
            return reply(execution.retry_errors(actor=self.person, run=self.experiment.first), 202)

    def file_route(
        filename: str, operation: str, replies: dict[Any, Any], about: str, refusals: tuple[int, ...] = ()
    ) -> URLPattern:
        class File(OfOne):
            __doc__ = about

            @route(f"get_{noun}_{operation}", replies, refusals=refusals)
            def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
                return run_files.download(self.person, self.experiment, filename) or pending(filename)

        return path(f"{noun}s/<uuid:id>/{filename}", File.as_view())

    return [
        path(f"{noun}s/", Listing.as_view()),
        path(f"{noun}s/<uuid:id>/", Status.as_view()),
        path(f"{noun}s/<uuid:id>/cancel/", Cancel.as_view()),
        path(f"{noun}s/<uuid:id>/resume/", Resume.as_view()),
        path(f"{noun}s/<uuid:id>/retry-errors/", RetryErrors.as_view()),
        file_route(
            "results.json",
            "results",
            {200: dict[str, Any]},
            "What was frozen and, once it has finished, the estimates. A run's has every trace.",
        ),
        *(
            file_route(
                name, operation, {(200, kind): bytes if name == "bundle.zip" else str, 202: Pending}, about, (409,)
            )
            for name, (operation, kind, about) in _FILES.items()
            if is_single or name != "bundle.zip"
        ),
    ]
