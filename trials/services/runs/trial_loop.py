"""Keeps one share's slots full of trials."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from msgspec.structs import asdict

from trials.adapters.calls import in_background
from trials.core.runs import readiness
from trials.core.runs.pipeline import Attempt, Pipeline
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.results import Result
from trials.core.tasks.task import Sample
from trials.models import RunShare, RunTrial
from trials.queries import runs
from trials.services.operations import jobs
from trials.services.runs import permission, saving, shares
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Ended
from trials.services.transactions.row_locks import lock_run_row

# No result waits longer than about this to be stored, and no trial starts on older news of the run's state.
_SAVE_EVERY_SECONDS = 0.5
_POLL_SECONDS = 0.1


class TrialLoop:
    """Its own thread does all the work on the database, and each trial's calls get another thread.

    It holds a few spare trials and saves results in batches, so a free slot seldom waits for the database.
    """

    def __init__(
        self, share: RunShare, holder: UUID, pipelines: Mapping[str, Pipeline], on_saved: Callable[[int], None]
    ) -> None:
        """`on_saved` is told how many more trials have a result."""
        self._share = share
        self._pipelines = pipelines
        self._on_saved = on_saved
        self._holder = holder
        self._frozen = runs.frozen_of(share.run)
        self._store = store_for(share.run.task)
        self._batch_size = max(1, share.slots // 2)
        self._in_hand: deque[tuple[RunTrial, Sample[Any, Any]]] = deque()
        self._under_way = 0
        self._ended = SimpleQueue[Future[Ended]]()
        self._unsaved: list[Ended] = []
        self._saved_at = 0.0
        self._stop = Event()

    def go(self) -> None:
        """Until no trial is left, the run is paused or cancelled, or the worker is told to stop."""
        try:
            self._save_and_take()
            while self._in_hand or self._under_way:
                self._start_trials()
                self._collect()
                if self._is_time_to_save():
                    self._save_and_take()
        except KeyboardInterrupt:
            self._stop.set()
            self._save_and_take()
            raise
        finally:
            self._stop.set()

    def _start_trials(self) -> None:
        while self._in_hand and self._under_way < self._share.slots:
            self._under_way += 1
            in_background(partial(self._attempt, *self._in_hand.popleft())).add_done_callback(self._ended.put)

    def _collect(self) -> None:
        with suppress(Empty):
            outcome = self._ended.get(timeout=_POLL_SECONDS)
            while True:
                self._under_way -= 1
                self._unsaved.append(outcome.result())
                outcome = self._ended.get_nowait()

    def _is_time_to_save(self) -> bool:
        return (
            time.monotonic() - self._saved_at >= _SAVE_EVERY_SECONDS
            or len(self._unsaved) >= self._batch_size
            or (bool(self._unsaved) and not self._in_hand)
            or any(ended.result.trace.error for ended in self._unsaved)  # It may pause the run.
        )

    def _save_and_take(self) -> None:
        self._saved_at = time.monotonic()
        taken = []
        with transaction.atomic():
            run = lock_run_row(self._share.run_id)
            if self._unsaved:
                saving.save(run, self._unsaved)
            is_ours = shares.still_holds(self._share, self._holder)
            if self._stop.is_set() or jobs.stopping.is_set() or not is_ours or not permission.may_go_on(run):
                self._stop.set()
                self._in_hand.clear()
            else:
                held = self._under_way + len(self._in_hand)
                needed = max(0, self._share.slots - held)
                spare = self._share.slots + self._share.slots // 2 - held - needed
                taken = shares.take(run, self._share, needed, spare) if needed + spare else []
        self._on_saved(sum(ended.result.trace.disposition != "postponed" for ended in self._unsaved))
        self._unsaved = []
        if taken:
            self._in_hand.extend(zip(taken, self._store.samples(run, taken), strict=True))
        if connection.vendor == "postgresql" and not connection.in_atomic_block:
            connection.close()  # Back to the pool, which has fewer connections than a worker has threads.

    def _attempt(self, trial: RunTrial, sample: Sample[Any, Any]) -> Ended:
        task = self._store.task
        pipeline = self._pipelines[trial.column]
        earlier = runs.result_of(trial) if trial.result_json else None
        trace = Attempt(pipeline, task.prompt(sample.public), earlier.trace if earlier else None, self._stop).run()
        grade = task.score(sample, trace, self._frozen)
        result = Result(**asdict(grade), sample=sample.id, condition=trial.column, repeat=trial.repeat, trace=trace)
        if earlier:
            result.earlier_attempts = [*earlier.earlier_attempts, earlier.trace]
        if earlier and trace.error and trace.disposition == "error":
            # A trial that fails again while its service answers a probe has a fault of its own, such as being too long.
            with suppress(NotReadyError):
                readiness.probe([pipeline], trace.error.service, "a probe")
                result.service_is_up = True
        return Ended(trial, sample, result)
