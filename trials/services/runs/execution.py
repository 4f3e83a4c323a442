"""Starts, cancels, resumes and retries runs, and drives the runner from Celery jobs or from a command.

An action on any run of an experiment applies to the whole experiment, and so to its first unfinished run.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from threading import Thread
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from trials import access
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.reports.calls import scores_line
from trials.core.reports.estimates import AmendmentNote
from trials.core.runs.frozen import Frozen
from trials.core.runs.protocol import MaxCost
from trials.core.runs.settings import MODEL
from trials.core.runs.spending import Pricing, pricing_of
from trials.errors import ConflictError
from trials.models import Job, Role, Run, RunShare, RunTrial, User, log
from trials.services.operations import jobs
from trials.services.runs import creating, pausing, run_queries, tabulation, trial_loop
from trials.services.runs.runner import Runner, has_spaces_to_delete
from trials.services.runs.stores import snapshot
from trials.services.transactions.locks import lock_run_row, lock_together

# Job kinds, which are stored with each job.
ADVANCE = "advance_run"
SHARE = "run_share"
# Release 0.1 queued a job for each trial, and some may still be stored.
TRIAL = "run_trial"

# Takes the label of what is being counted, the number done, and the total.
ShowProgress = Callable[[str, int, int], None]


def start(*, actor: User, document: Any, as_experiment: bool | None = None, use_cache: bool = False) -> Run:
    """Freeze a protocol, queue its first job, and return its first run.

    If `as_experiment` is None, the protocol makes an experiment only if it lists several models, caps or searches.
    """
    access.require_role(actor, Role.COORDINATOR)
    resolved = creating.for_person(actor, document)
    if resolved.later and as_experiment is False:
        raise InputError(
            "Several models, caps or searches make an experiment. Send the protocol to experiments/ instead."
        )
    return creating.freeze(
        owner=actor, resolved=resolved, as_experiment=bool(as_experiment), use_cache=use_cache, begin=_queue_advance
    )


@transaction.atomic
def cancel(*, actor: User, run: Run) -> Run:
    """Cancel a run. A trial that is under way still ends, and its result is kept."""
    run = _first_unfinished(lock_together(run))
    if run.status != Run.Status.CANCELLED:
        run.status = Run.Status.CANCELLED
        run.message = ""
        run.save()
        log.record(actor=actor, action="run cancelled", subject=run)
        _forget_failed_jobs(run)
        _queue_advance(run)
    return run


@transaction.atomic
def resume(*, actor: User, run: Run, max_cost: float | None = None) -> Run:
    """Resume a paused or cancelled run. `max_cost`, if given, replaces its spending limit."""
    together = lock_together(run)
    run = _first_unfinished(together)
    if run.by_command:
        raise ConflictError("A command started this run. Resume it by running the same `revbench run` again.")
    if max_cost is not None:
        _set_max_cost(actor, together, max_cost)
    if run_queries.state_of(run)[0] == Run.Status.RUNNING:
        return run
    pausing.require_still_allowed(run)
    _require_as_frozen(run)
    _forget_failed_jobs(run)
    pausing.resume(run)
    log.record(actor=actor, action="run resumed", subject=run)
    _queue_advance(run)
    return run


@transaction.atomic
def retry_errors(*, actor: User, run: Run) -> Run:
    together = lock_together(run)
    if run.by_command:
        raise ConflictError("A command started this run. Run the same `revbench run` again, with --retry-errors.")
    if any(run_queries.state_of(one)[0] == Run.Status.RUNNING for one in together):
        raise ConflictError("The run is still going. Try its errors again when it has stopped.")
    if not _reopen_errors(actor, together):
        raise ConflictError("No trial of this run ended in an error.")
    return resume(actor=actor, run=run)


def _reopen_errors(actor: User | None, together: Sequence[Run]) -> int:
    """Reopen the trials that ended in an error, and return their number.

    The caller holds the locks of these runs, and then resumes the first unfinished one.
    """
    count = sum(_reopen_errors_of(actor, run) for run in together)
    for run in [run for run in together if run.status != Run.Status.FINISHED][1:]:
        run.status = Run.Status.WAITING
        run.save(update_fields=["status"])
    return count


def _reopen_errors_of(actor: User | None, run: Run) -> int:
    errors = run.trials.filter(disposition="error")
    count = errors.count()
    if not count:
        return 0
    if summary := run_queries.summary_of(run):
        text = f"Trials that had ended in an error were tried again: {count}. "
        text += f"The scores before that: {scores_line(summary, run_queries.condition_names(run))}."
        note = AmendmentNote("retry", timezone.now().isoformat(timespec="seconds"), None, text)
        run.amendments = [*run.amendments, msgspec.to_builtins(note)]
        if _needs_ingestion_again(run):
            run.ingestion = None
        run.status = Run.Status.PAUSED
        run.finished_at = None
        run.figures_json = ""
        run.save()
        snapshot.forget_bundle(run)
    errors.update(disposition="", taken=False)
    log.record(actor=actor, action="errors retried", subject=run, detail=str(count))
    return count


def _needs_ingestion_again(run: Run) -> bool:
    """Return whether a retried trial will search a space, which a finished run has deleted. Only failed recalls do."""
    if "memory" not in run_queries.frozen_of(run).protocol.services():
        return False
    failures = (result.trace.error for result in run_queries.results(run, disposition="error"))
    return any(failure and failure.stage == "recall" for failure in failures)


def _first_unfinished(together: Sequence[Run]) -> Run:
    for run in together:
        if run.status != Run.Status.FINISHED:
            return run
    raise ConflictError("The run has finished.")


def _set_max_cost(actor: User, together: Sequence[Run], max_cost: float) -> None:
    max_cost = jsontext.convert(max_cost, MaxCost, "max_cost")
    for run in together:
        prices = run_queries.pricing(run).prices
        if MODEL not in prices:
            raise InputError.at("max_cost", "it needs the model's price, and this run has none.")
        pausing.reprice(actor=actor, run=run, pricing=Pricing(prices, max_cost))


def _require_as_frozen(run: Run) -> None:
    frozen = run_queries.frozen_of(run)
    summary = "The run cannot go on as it was frozen. Start a new one, or have these changes undone."
    try:
        changes = creating.obstacles_to_resuming(frozen, creating.refreeze(frozen))
    except InputError as error:
        raise ConflictError(summary, "\n", *error.parts) from None
    if changes:
        raise ConflictError(summary, *(part for change in changes for part in ("\n", change)))


def advance(run_id: int, step: Callable[[], None]) -> None:
    """Job: prepare a run, share out its trials, finish it or clean up after it, whichever is due."""
    run = Run.objects.get(pk=run_id)
    runner = Runner(run)
    if not run.by_command:
        runner.prepare()
        runner.reopen_transient_errors()
        runner.finish()
        tabulation.tabulate(run)
        _start_next_run(run)
    runner.delete_spaces_if_cancelled()
    with transaction.atomic():
        Run.objects.filter(pk=run_id).update(advancing=False)
        run = lock_run_row(run_id)
        is_ready = run.is_prepared
        if _is_running_on_workers(run) and is_ready and run.trials.filter(disposition="").exists():
            new = [(share.pk, 1) for share in trial_loop.open_shares(run, trial_loop.MAX_SHARES)]
            jobs.enqueue(kind=SHARE, subject=str(run), steps_by_target=new, long=True)
        elif is_ready or run.status == Run.Status.RUNNING:  # The run was cancelled or resumed during this job.
            _queue_advance(run)


@transaction.atomic
def _start_next_run(run: Run) -> None:
    """Start the experiment's next run, once all earlier ones have finished."""
    unfinished = [one for one in lock_together(run) if one.status != Run.Status.FINISHED] if run.experiment else []
    if unfinished and unfinished[0].status == Run.Status.WAITING:
        pausing.resume(unfinished[0])
        _queue_advance(unfinished[0])


def run_share(share_id: int, step: Callable[[], None]) -> None:
    """Job: run trials in one share's slots."""
    share = RunShare.objects.filter(pk=share_id).first()
    if share is not None:
        Runner(share.run).run_trials(share, on_leaving=_after_share)


def _after_share(run: Run) -> None:
    """Queue a job to finish the run if this was its last share, or to reassign the slots if trials are waiting."""
    if trial_loop.any_trial_waiting(run) or not run.shares.exists():
        _queue_advance(run)


@transaction.atomic
def hand_over_trial(trial_id: int, step: Callable[[], None]) -> None:
    """Job: turn a trial job from release 0.1 into a job that advances its run."""
    _queue_advance(lock_run_row(RunTrial.objects.get(pk=trial_id).run_id))


def _is_running_on_workers(run: Run) -> bool:
    return run.status == Run.Status.RUNNING and not run.by_command


def _forget_failed_jobs(run: Run) -> None:
    """Delete the run's failed jobs, and release what they held. The caller holds the run's lock."""
    failed = Job.objects.filter(subject=str(run), status=Job.Status.FAILED)
    if failed.filter(kind=ADVANCE).exists():
        run.advancing = False
        run.save(update_fields=["advancing"])
    run.shares.filter(pk__in=failed.filter(kind=SHARE).values("target")).delete()
    failed.delete()


def _queue_advance(run: Run) -> None:
    """Queue a job to advance the run, if it needs one and has none. The caller holds the run's lock."""
    if not run.advancing and (_is_running_on_workers(run) or has_spaces_to_delete(run)):
        run.advancing = True
        run.save(update_fields=["advancing"])
        jobs.enqueue(kind=ADVANCE, subject=str(run), steps_by_target=[(run.pk, 1)], long=True)


@transaction.atomic
def reprice(first: Run, today: Sequence[Frozen]) -> None:
    """Update the prices and `max_cost` of each run of an experiment. `today` is what each would freeze now."""
    for run, frozen in zip(lock_together(first), today, strict=True):
        predates_memory_prices = run_queries.frozen_of(run).version <= 2
        pricing = pricing_of(replace(frozen, memory_prices={}) if predates_memory_prices else frozen)
        pausing.reprice(actor=None, run=run, pricing=pricing)


def run_in_this_process(
    *, first: Run, retry_errors: bool, use_cache: bool, show_progress: ShowProgress, load_more: Callable[[], None]
) -> None:
    """Run an experiment's runs in order, until all have finished or one stops.

    `load_more` imports what the caller will need afterwards. It is called in a thread while the trials run.
    """
    if retry_errors:
        with transaction.atomic():
            _reopen_errors(None, lock_together(first))
    experiment = run_queries.experiment_of(first)
    done = experiment.done

    def count_saved(count: int) -> None:
        nonlocal done
        done += count
        show_progress("Trials", done, experiment.planned)

    def load() -> None:
        preload_report_modules(first)
        load_more()

    current = experiment.current
    for run in experiment.runs:
        if run != current and Run.objects.filter(pk=run.pk, status=Run.Status.CANCELLED).exists():
            return  # The run was cancelled on its page, just as the previous one finished.
        _run_one(run, use_cache, show_progress, count_saved, load)
        run.refresh_from_db()
        if run.status != Run.Status.FINISHED:
            return


def preload_report_modules(run: Run) -> None:
    """Import the report's slow modules. A command does this while it waits for the model."""
    import_module("trials.core.reports.estimator")
    if run.study_id:
        import_module("trials.core.reports.study.computing")
        import_module("celery.app.amqp")  # Closing the study sends a job.


def _run_one(
    run: Run, use_cache: bool, show_progress: ShowProgress, on_saved: Callable[[int], None], load: Callable[[], None]
) -> None:
    with transaction.atomic():
        locked = lock_run_row(run.pk)
        if locked.status == Run.Status.FINISHED:
            return
        if Job.objects.filter(subject=str(run), status=Job.Status.RUNNING, lease_until__gt=timezone.now()).exists():
            raise ConflictError("The run was cancelled, and a worker is deleting its banks. Try again in a moment.")
        pausing.require_still_allowed(locked)
        pausing.resume(locked)
        locked.shares.all().delete()
        (share,) = trial_loop.open_shares(locked, 1)
    runner = Runner(locked, use_cache=use_cache)
    try:
        runner.prepare(lambda memory, built, total: show_progress(f"Packets from {memory}", built, total))
        run.refresh_from_db(fields=["planned"])
        on_saved(0)
        loading = Thread(target=load, daemon=True)
        loading.start()
        runner.run_trials(share, on_saved=on_saved)
        if reopened := runner.reopen_transient_errors():
            on_saved(-reopened)
            with transaction.atomic():
                (share,) = trial_loop.open_shares(lock_run_row(run.pk), 1)
            runner.run_trials(share, on_saved=on_saved)
        loading.join()  # A package that another thread has half imported can fail to import here.
        runner.finish()
        runner.delete_spaces_if_cancelled()
    except KeyboardInterrupt:
        pausing.pause(locked, "It was interrupted.")
        locked.shares.all().delete()
        raise
