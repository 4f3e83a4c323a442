"""The one runner. A command or a Celery job hosts it, and it never asks which task it has."""

from collections.abc import Callable
from concurrent.futures import Future, as_completed
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

import msgspec
from django.db import transaction
from django.utils import timezone
from msgspec.structs import asdict

from trials.adapters.calls import in_background
from trials.core.errors import InputError, ServiceError
from trials.core.formats import jsontext
from trials.core.reports.run.summary import summarise
from trials.core.runs import readiness
from trials.core.runs.pipeline import Pipeline
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.results import Result
from trials.core.tasks.task import Sample
from trials.errors import ConflictError
from trials.models import Run, RunTrial
from trials.queries import runs
from trials.services.operations import log
from trials.services.runs import outages, permission, plans
from trials.services.runs.connecting import pipelines_for
from trials.services.runs.stores import store_for
from trials.services.transactions.row_locks import lock_run_row


class Runner:
    """Its own thread does all the work on the database, and each trial's calls get another thread.

    Every step is safe to repeat, and no transaction stays open across a call.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._id = uuid4()
        self._frozen = runs.frozen_of(run)
        self._store = store_for(run.task)
        self._task = self._store.task
        self._pipelines: dict[str, Pipeline] = {}

    def go(self, keep_going: Callable[[Run], bool]) -> None:
        """Go on until the run finishes or pauses, or until `keep_going`, which is asked after each trial, says no."""
        self._claim()
        if self._may_go_on() and self._connect() and self._prepare():
            self._run_trials(keep_going)
            if self._may_go_on() and not self._run.trials.filter(disposition="").exists():
                self._finish()

    @transaction.atomic
    def _claim(self) -> None:
        Run.objects.filter(pk=self._run.pk).update(runner=self._id)
        self._run.trials.filter(taken=True).update(taken=False)  # The runner that had them in hand is gone.

    @transaction.atomic
    def _may_go_on(self) -> bool:
        """Reads the run afresh. Inside a transaction, it also keeps the run's lock."""
        self._run = lock_run_row(self._run.pk)
        if self._run.status != Run.Status.RUNNING or self._run.runner != self._id:
            return False
        try:
            permission.require_still_allowed(self._run)
        except ConflictError as error:
            outages.pause(self._run, str(error))
            return False
        return True

    def _connect(self) -> bool:
        sources = self._task.sources(self._frozen.material)
        try:
            self._pipelines = pipelines_for(self._frozen, f"revbench-{self._run.uuid.hex[:12]}", sources)
        except (InputError, ServiceError) as error:
            outages.pause(self._run, f"{error} Mend that where the run's calls are made, and resume.")
            return False
        return True

    def _prepare(self) -> bool:
        """Plan, ingest and warm up, unless that is done."""
        if self._run.ingestion is not None:
            return True
        try:
            plans.store(self._run, self._store.plan(self._run))
            ingestions = readiness.make_ready(self._pipelines.values())
        except NotReadyError as error:
            outages.pause(self._run, f"{error} No trial was run.")
            return False
        Run.objects.filter(pk=self._run.pk).update(ingestion=msgspec.to_builtins(ingestions))
        return True

    def _run_trials(self, keep_going: Callable[[Run], bool]) -> None:
        in_hand: dict[Future[Result], RunTrial] = {}
        taking = True
        while True:
            room = self._frozen.protocol.concurrency - len(in_hand)
            for trial in self._take(room) if taking else ():
                sample = self._store.sample(self._run, trial)
                in_hand[in_background(partial(self._attempt, trial, sample))] = trial
            if not in_hand:
                return
            outcome = next(as_completed(in_hand))
            self._save(in_hand.pop(outcome), outcome.result())
            taking = keep_going(self._run) and taking

    @transaction.atomic
    def _take(self, count: int) -> list[RunTrial]:
        if not self._may_go_on():
            return []
        trials = list(self._run.trials.filter(disposition="", taken=False)[:count])
        self._run.trials.filter(pk__in=[trial.pk for trial in trials]).update(taken=True)
        return trials

    def _attempt(self, trial: RunTrial, sample: Sample[Any, Any]) -> Result:
        pipeline = self._pipelines[trial.column]
        trace = pipeline.run(self._task.prompt(sample.public))
        grade = self._task.score(sample, trace, self._frozen)
        result = Result(**asdict(grade), sample=sample.id, condition=trial.column, repeat=trial.repeat, trace=trace)
        if trial.result_json:
            earlier = runs.result_of(trial)
            result.earlier_attempts = [*earlier.earlier_attempts, earlier.trace]
        if result.earlier_attempts and trace.error:
            # A trial that fails again while its service answers a probe has a fault of its own, such as being too long.
            with suppress(NotReadyError):
                readiness.probe([pipeline], trace.error.service, "a probe")
                result.service_is_up = True
        return result

    @transaction.atomic
    def _save(self, trial: RunTrial, result: Result) -> None:
        """Store a result, unless the trial already has one."""
        self._run = lock_run_row(self._run.pk)
        is_first = self._run.trials.filter(pk=trial.pk, disposition="").update(
            taken=False,
            disposition=result.trace.disposition,
            success=result.success,
            result_json=jsontext.encode(result).decode(),
        )
        if is_first:
            self._store.keep(self._run, trial, result)
            outages.note_result(self._run, trial, result)

    def _finish(self) -> None:
        try:
            # An outage that began within the last few trials is too short to have paused the run.
            for service in (service for service, streak in self._run.streaks.items() if streak):
                readiness.probe(self._pipelines.values(), service, "on the last trials, and again when probed")
        except NotReadyError as error:
            outages.pause(self._run, f"{error} {outages.ADVICE}")
            return
        Run.objects.filter(pk=self._run.pk).update(streaks={})
        self._store.wind_up(self._run)
        summary = summarise(runs.results(self._run), self._frozen.protocol, self._task.metrics)
        summary.spaces_left = readiness.tidy_up(self._pipelines.values())
        with transaction.atomic():
            run = lock_run_row(self._run.pk)
            if run.finished_at is None:
                run.status = Run.Status.FINISHED
                run.message = ""
                run.finished_at = timezone.now()
                run.figures_json = jsontext.encode(summary).decode()
                run.save()
                log.record(actor=None, action="run finished", subject=run)
                self._store.close(run)
