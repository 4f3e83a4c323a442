from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import StreamingHttpResponse
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response

from trials.api.base import ApiView, pending
from trials.api.replies import Page, Pending
from trials.api.runs import Resumption, RunProgress, RunSummary, resumed, run_summary, started, visible_runs
from trials.api.schema import CACHE, PAGE, route
from trials.core.tasks.sweeps import sweep_of_any_task
from trials.models import Run
from trials.presentation.experiment_files import experiment_download
from trials.queries import experiments
from trials.services.runs import execution


class ExperimentSummary(Struct):
    """`status` is running, paused, cancelled or finished. Its `runs` take turns, in this order."""

    id: UUID
    status: str
    message: str | None
    progress: RunProgress
    frozen_hash: str
    created_at: datetime
    runs: list[RunSummary]


def _summary(of_run: Run) -> ExperimentSummary:
    experiment = experiments.of(of_run)
    status, message = experiment.state
    return ExperimentSummary(
        id=experiment.id,
        status=status,
        message=message or None,
        progress=RunProgress(experiment.done, experiment.planned),
        frozen_hash=experiment.frozen_hash,
        created_at=experiment.first.created_at,
        runs=list(map(run_summary, experiment.runs)),
    )


class _OfAnExperiment(ApiView):
    def first_run(self, experiment_id: UUID) -> Run:
        return experiments.experiment(self.person, experiment_id).first

    def download(self, experiment_id: UUID, filename: str) -> StreamingHttpResponse | Response:
        experiment = experiments.experiment(self.person, experiment_id)
        return experiment_download(self.person, experiment, filename) or pending("the scores")


class Experiments(ApiView):
    @route("list_experiments", {200: Page[ExperimentSummary]}, parameters=(PAGE,))
    def get(self, request: Request) -> Response:
        """Your experiments, newest first."""
        return self.page_of(experiments.first_runs(visible_runs(self.person).exclude(experiment=None)), _summary)

    @route("start_experiment", {202: ExperimentSummary}, body=sweep_of_any_task(), refusals=(409,), parameters=(CACHE,))
    def post(self, request: Request) -> Response:
        """Freeze a protocol whose `worker` and `word_cap` may be lists, and have workers run it."""
        return Response(_summary(started(self, as_experiment=True)), status=202)


class OneExperiment(_OfAnExperiment):
    @route("get_experiment", {200: ExperimentSummary})
    def get(self, request: Request, id: UUID) -> Response:
        """An experiment's status and progress, and those of its runs."""
        return Response(_summary(self.first_run(id)))


class Cancel(_OfAnExperiment):
    @route("cancel_experiment", {200: ExperimentSummary}, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Stop after the trials that are under way. It can be resumed."""
        return Response(_summary(execution.cancel(actor=self.person, run=self.first_run(id))))


class Resume(_OfAnExperiment):
    @route("resume_experiment", {202: ExperimentSummary}, body=Resumption, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Go on with a paused or cancelled experiment."""
        return Response(_summary(resumed(self, self.first_run(id))), status=202)


class RetryErrors(_OfAnExperiment):
    @route("retry_experiment_errors", {202: ExperimentSummary}, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Try again the trials that ended in an error, in all its runs."""
        return Response(_summary(execution.retry_errors(actor=self.person, run=self.first_run(id))), status=202)


class Results(_OfAnExperiment):
    @route("get_experiment_results", {200: dict[str, Any]})
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """Its runs and, once it has finished, its estimates and verdicts."""
        return self.download(id, "results.json")


class ReportFile(_OfAnExperiment):
    @route("get_experiment_report", {(200, "text/html"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A finished experiment's report, as one HTML file."""
        return self.download(id, "report.html")


class TrialsFile(_OfAnExperiment):
    @route("get_experiment_trials", {(200, "text/csv"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A row for each trial."""
        return self.download(id, "trials.csv")


class SummaryFile(_OfAnExperiment):
    @route("get_experiment_summary", {(200, "text/csv"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A row for each model, arm, cap and metric."""
        return self.download(id, "summary.csv")


class CategoriesFile(_OfAnExperiment):
    @route("get_experiment_categories", {(200, "text/csv"): str, 202: Pending}, refusals=(409,))
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse | Response:
        """A row for each model, arm, cap, category and metric of an experiment on conversations."""
        return self.download(id, "categories.csv")
