"""The one runner. A command or Celery jobs host it, and it never asks which task it has."""

from collections.abc import Callable, Collection
from concurrent.futures import wait
from contextlib import closing, suppress
from functools import partial
from uuid import uuid4

import msgspec
from django.db import transaction
from django.utils import timezone

from trials.core.errors import TRANSIENT_KINDS, InputError, ServiceError
from trials.core.formats import jsontext
from trials.core.memory.arm import ArmError
from trials.core.reports.calls import summarise
from trials.core.runs import pipeline
from trials.core.runs.calling import DaemonPool, StoppedError
from trials.core.runs.pipeline import Ingestion, NotReadyError, Pipeline
from trials.core.runs.spending import OverBudgetError
from trials.core.tasks.registry import task_of
from trials.models import Run, RunShare, log
from trials.services.memories import building
from trials.services.memories.building import Watcher
from trials.services.memories.packets import memories_behind
from trials.services.runs import pausing, run_packets, run_queries, trial_loop
from trials.services.runs.connecting import Connection, connection_of
from trials.services.runs.run_packets import PacketProgress
from trials.services.runs.stores import base, store_of
from trials.services.runs.trial_loop import TrialLoop
from trials.services.transactions.locks import batches, lock_run_row


class Runner:
    """Each step does nothing unless its time has come, and is safe to repeat. No transaction spans a call."""

    def __init__(self, run: Run, *, use_cache: bool = False) -> None:
        self._run = run
        self._use_cache = use_cache or bool(run.use_cache)
        self._frozen = run_queries.frozen_of(run)
        self._store = store_of(run)
        self._connection: Connection | None = None

    def prepare(self, on_built: Watcher = lambda memory, done, total: None) -> None:
        """Have the memories make their packets, then plan, ingest and warm up."""
        if not self._may_go_on() or self._run.ingestion is not None or not self._may_spend():
            return
        progress = PacketProgress(self._run, on_built)
        try:
            if self._use_cache:
                run_packets.use_the_cache(self._run)
            run_packets.build(self._run, progress)
            ingestions = self._plan_and_make_ready(progress)
        except OverBudgetError:
            progress.settle()
            pausing.pause_at_the_limit(self._run)
            return
        except StoppedError:
            return
        except ArmError as error:
            pausing.pause(self._run, f"{error} No trial was run, and the packets that were made are kept.")
            return
        except (InputError, NotReadyError) as error:
            pausing.pause(self._run, f"{error} No trial was run.")
            return
        finally:
            progress.settle()
            self._save_connection()
        Run.objects.filter(pk=self._run.pk).update(ingestion=msgspec.to_builtins(ingestions))

    def _plan_and_make_ready(self, progress: PacketProgress) -> list[Ingestion]:
        # If the cache has every reply, the model need not even be up.
        make_ready = partial(pipeline.make_ready, self._pipelines, warm_the_model=not self._use_cache)
        if memory := next((one.condition.searched for one in self._pipelines if one.spaces), None):
            base.store_plan(self._run, self._store.plan(self._run))  # A stored plan shows that there may be spaces.
            with building.taking_a_turn(memory, str(self._run), progress.require_going_on):
                return make_ready()
        with closing(DaemonPool(1)) as pool:
            warming_up = pool.submit(make_ready)
            try:
                base.store_plan(self._run, self._store.plan(self._run))
            except (InputError, NotReadyError):
                wait([warming_up])
                raise
            return warming_up.result()

    def run_trials(
        self,
        share: RunShare,
        on_saved: Callable[[int], None] = lambda count: None,
        on_leaving: Callable[[Run], None] = lambda run: None,
    ) -> None:
        """`on_leaving` is called in the transaction that gives the share up, so that a crash cannot come between."""
        holder = uuid4()
        with transaction.atomic():
            lock_run_row(share.run_id)
            trial_loop.claim_share(share, holder)
        if self._may_go_on() and self._connection and self._run.ingestion is not None:
            self._connection.fill_local_memories()
            TrialLoop(share, holder, self._connection, on_saved, use_cache=self._use_cache).go()
        with transaction.atomic():
            run = lock_run_row(share.run_id)
            trial_loop.leave_share(share, holder)
            on_leaving(run)

    @transaction.atomic
    def reopen_passing_errors(self) -> int:
        """When all else is done, a trial that an outage outlasted gets one more attempt. Returns how many do.

        That is unless the protocol allows no retries.
        """
        run = lock_run_row(self._run.pk)
        if run.status != Run.Status.RUNNING or run.trials.filter(disposition="").exists():
            return 0
        services = self._frozen.protocol.services()
        reopened = []
        for trial in run.trials.filter(disposition="error").iterator(25):
            result = run_queries.result_of(trial)
            error = result.trace.error
            is_first = not (result.earlier_attempts or result.trace.copied)
            if error and error.kind in TRANSIENT_KINDS and services[error.service].retries and is_first:
                reopened.append(trial.pk)
        for batch in batches(reopened, 500):
            run.trials.filter(pk__in=batch).update(disposition="", taken=False)
        run.streaks = {service: [pk for pk in streak if pk not in reopened] for service, streak in run.streaks.items()}
        run.save(update_fields=["streaks"])
        return len(reopened)

    def finish(self) -> None:
        run = self._run
        if not self._may_go_on() or self._run.ingestion is None or run.trials.filter(disposition="").exists():
            return
        try:
            # An outage that began within the last few trials is too short to have paused the run.
            for service in (service for service, streak in self._run.streaks.items() if streak):
                pipeline.probe(self._pipelines, service, "on the last trials, and again when probed")
        except NotReadyError as error:
            pausing.pause(run, f"{error} {pausing.ADVICE}")
            return
        finally:
            self._save_connection()
        Run.objects.filter(pk=run.pk).update(streaks={})
        summary = summarise(run_queries.results(run), self._frozen.protocol, task_of(self._frozen).metrics)
        summary.has_cached_packets = bool(self._run.has_cached_packets)
        self._store.wind_up(self._run, summary)
        summary.spaces_left = self._delete_spaces()
        with transaction.atomic():
            run = lock_run_row(run.pk)
            if run.finished_at is None:
                run.status = Run.Status.FINISHED
                run.message = ""
                run.finished_at = timezone.now()
                run.figures_json = jsontext.encode(summary).decode()
                run.save()
                log.record(actor=None, action="run finished", subject=run)
                self._store.close(run)

    def delete_spaces_if_cancelled(self) -> None:
        """If the run is resumed, they are filled again."""
        with transaction.atomic():
            run = lock_run_row(self._run.pk)
            if not has_spaces_to_delete(run) or not (run.trials.exists() or building.spaces_left_by(str(run))):
                return
            run.ingestion = None
            run.save(update_fields=["ingestion"])
        problem = self._connect()
        if left := problem or ", ".join(self._delete_spaces()):
            message = f"Its banks could not all be deleted from the memory's server: {left}"
            Run.objects.filter(pk=run.pk, status=Run.Status.CANCELLED).update(message=message)

    def _delete_spaces(self) -> list[str]:
        """Returns those that are left."""
        subject = str(self._run)
        with suppress(InputError, ArmError):  # A memory may have been taken out of use since.
            for memory in (
                memories_behind(self._store.arms(self._frozen.protocol)) if building.spaces_left_by(subject) else ()
            ):
                with closing(memory):
                    building.delete_spaces_left(memory, subject)
        return pipeline.tidy_up(self._pipelines) + building.spaces_left_by(subject)

    @property
    def _pipelines(self) -> Collection[Pipeline]:
        assert self._connection is not None
        return self._connection.pipelines.values()

    def _may_go_on(self) -> bool:
        """Reads the run afresh, and connects to its services."""
        with transaction.atomic():
            self._run = lock_run_row(self._run.pk)
            if not pausing.may_go_on(self._run):
                return False
        if problem := self._connect():
            pausing.pause(self._run, f"{problem} Fix this on the machine that makes the calls, then resume.")
        return problem is None

    @transaction.atomic
    def _may_spend(self) -> bool:
        return pausing.may_spend(lock_run_row(self._run.pk))

    @transaction.atomic
    def _save_connection(self) -> None:
        if self._connection:
            self._connection.save(lock_run_row(self._run.pk))

    def _connect(self) -> str | None:
        """Returns what went wrong."""
        try:
            self._connection = connection_of(self._run.uuid, self._frozen)
        except (InputError, ServiceError) as error:
            return str(error)
        return None


def has_spaces_to_delete(run: Run) -> bool:
    """Whether it is cancelled, no trial of it is under way, and it may have left something on a memory's server."""
    memories = filter(None, (condition.searched for condition in run_queries.frozen_of(run).protocol.conditions()))
    on_a_server = any(memory.base_url and not memory.keep_banks for memory in memories)
    if run.status != Run.Status.CANCELLED or trial_loop.any_share_at_work(run):
        return False
    return on_a_server or bool(building.spaces_left_by(str(run)))
