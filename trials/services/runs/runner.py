"""Takes a run of any task through its steps, in a command's process or in Celery jobs."""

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
from trials.services.runs import pausing, run_packets, run_queries, searching, trial_loop
from trials.services.runs.connecting import Connection, connection_of
from trials.services.runs.run_packets import PacketProgress
from trials.services.runs.stores import base, store_of
from trials.services.runs.trial_loop import TrialLoop
from trials.services.transactions.locks import batches, lock_run_row


class Runner:
    """A run's steps. Each does nothing unless it is due, and is repeatable. No transaction spans an outside call."""

    def __init__(self, run: Run, *, use_cache: bool = False) -> None:
        self._run = run
        self._use_cache = use_cache or bool(run.use_cache)
        self._frozen = run_queries.frozen_of(run)
        self._store = store_of(run)
        self._connection: Connection | None = None

    def prepare(self, on_built: Watcher = lambda memory, done, total: None) -> None:
        """Build the packets, plan the trials, fill the searched memories and warm up. A failure pauses the run."""
        if not self._may_continue() or self._run.is_prepared or not self._may_spend():
            return
        progress = PacketProgress(self._run, on_built)
        try:
            if self._use_cache:
                run_packets.copy_cached_packets(self._run)
            run_packets.build(self._run, progress)
            ingestions = self._plan_and_make_ready(progress)
            for follower in searching.followers(self._run):
                progress.raise_if_stopped()
                Runner(follower, use_cache=self._use_cache)._prepare_to_follow(progress)
        except OverBudgetError:
            progress.settle()
            pausing.pause_at_max_cost(self._run)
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

    def _prepare_to_follow(self, progress: PacketProgress) -> None:
        """Prepare a waiting run, some of whose trials an earlier one will run. That one has built the packets."""
        if self._run.is_prepared:
            return
        if problem := self._connect():
            raise NotReadyError(problem)
        try:
            self._plan_and_make_ready(progress)
        finally:
            self._save_connection()
        Run.objects.filter(pk=self._run.pk).update(ingestion=[])

    def _plan_and_make_ready(self, progress: PacketProgress) -> list[Ingestion]:
        # If the cache has every reply, the model need not even be up.
        make_ready = partial(pipeline.make_ready, self._pipelines, warm_the_model=not self._use_cache)
        if memory := next((one.condition.searched for one in self._pipelines if one.spaces), None):
            base.store_plan(self._run, self._store.plan(self._run))  # A stored plan shows that spaces may exist.
            with building.memory_lease(memory, str(self._run), progress.raise_if_stopped):
                return make_ready()
        with closing(DaemonPool(1)) as pool:
            readiness = pool.submit(make_ready)
            try:
                base.store_plan(self._run, self._store.plan(self._run))
            except (InputError, NotReadyError):
                wait([readiness])
                raise
            return readiness.result()

    def run_trials(
        self,
        share: RunShare,
        on_saved: Callable[[int], None] = lambda count: None,
        on_leaving: Callable[[Run], None] = lambda run: None,
    ) -> None:
        """Claim a share, run trials in it, and give it up.

        `on_leaving` is called in the transaction that gives up the share, so that a crash cannot separate the two.
        """
        holder = uuid4()
        with transaction.atomic():
            lock_run_row(share.run_id)
            trial_loop.claim_share(share, holder)
        if self._may_continue() and self._connection and self._run.is_prepared:
            self._connection.fill_local_memories()
            try:
                TrialLoop(share, holder, on_saved, use_cache=self._use_cache).run()
            except OverBudgetError:
                pausing.pause_at_max_cost(self._run)
            except StoppedError:
                pass
            except (ArmError, InputError, NotReadyError, ServiceError) as error:
                pausing.pause(self._run, f"{error} Every result so far is kept.")
        with transaction.atomic():
            run = lock_run_row(share.run_id)
            trial_loop.leave_share(share, holder)
            on_leaving(run)

    @transaction.atomic
    def reopen_transient_errors(self) -> int:
        """Once all trials have ended, reopen each whose first attempt hit a transient error. Return their number.

        A trial is not reopened if the protocol allows the failed service no retries.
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
        """Summarise the run, delete its spaces and mark it as finished, once every trial has a result."""
        if not self._may_continue() or not self._run.is_prepared or self._run.trials.filter(disposition="").exists():
            return
        run = self._run
        try:
            # An outage that began within the last few trials is too short to have paused the run.
            for service in (service for service, streak in run.streaks.items() if streak):
                pipeline.probe(self._pipelines, service, "on the last trials, and again when probed")
        except NotReadyError as error:
            pausing.pause(run, f"{error} {pausing.RESUME_ADVICE}")
            return
        finally:
            self._save_connection()
        Run.objects.filter(pk=run.pk).update(streaks={})
        summary = summarise(run_queries.results(run), self._frozen.protocol, task_of(self._frozen).metrics)
        summary.has_cached_packets = bool(run.has_cached_packets)
        self._store.wind_up(run, summary)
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
        """Delete a cancelled run's spaces from its memories. They are filled again if the run is resumed."""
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
        """Delete the run's spaces, and return the names of any that remain."""
        subject = str(self._run)
        if building.spaces_left_by(subject):
            with suppress(InputError, ArmError):  # A memory may have been taken out of use since the freeze.
                for memory in memories_behind(self._store.arms(self._frozen.protocol)):
                    with closing(memory):
                        building.delete_spaces_left(memory, subject)
        return pipeline.tidy_up(self._pipelines) + building.spaces_left_by(subject)

    @property
    def _pipelines(self) -> Collection[Pipeline]:
        assert self._connection is not None
        return self._connection.pipelines.values()

    def _may_continue(self) -> bool:
        """Reload the run and connect to its services. Return whether it is running and connected."""
        with transaction.atomic():
            self._run = lock_run_row(self._run.pk)
            if not pausing.may_continue(self._run):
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
        """Connect to the run's services. Return an error message, or None on success."""
        try:
            self._connection = connection_of(self._run.uuid, self._frozen)
        except (InputError, ServiceError) as error:
            return str(error)
        return None


def has_spaces_to_delete(run: Run) -> bool:
    """Return whether the run is cancelled, has no trial under way, and may have left spaces on a memory's server."""
    return run.status == Run.Status.CANCELLED and not trial_loop.any_share_active(run) and may_have_spaces(run)


def may_have_spaces(run: Run) -> bool:
    memories = filter(None, (condition.searched for condition in run_queries.frozen_of(run).protocol.conditions()))
    on_a_server = any(memory.base_url and not memory.keep_banks for memory in memories)
    return on_a_server or bool(building.spaces_left_by(str(run)))
