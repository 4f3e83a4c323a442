"""Starts, stops and resumes runs, and hosts the runner in a command or in Celery jobs."""

from collections.abc import Callable
from threading import Thread
from typing import Any

from django.db import transaction
from django.utils import timezone

from trials import access
from trials.core.errors import InputError
from trials.errors import ConflictError
from trials.models import Job, Role, Run, RunShare, RunTrial, User
from trials.queries import runs
from trials.services.operations import jobs, log
from trials.services.runs import freezing, outages, permission, resolving, retrying, shares
from trials.services.runs.runner import Runner, has_spaces_to_delete
from trials.services.runs.stores import store_for
from trials.services.transactions.row_locks import lock_run_row

# Prepares a run, shares its trials out, finishes it, or tidies up after it: whichever is due.
ADVANCE = "advance_run"
SHARE = "run_share"
# Release 0.1 sent a job for each trial, and some may still be stored.
TRIAL = "run_trial"


def start(*, actor: User, document: Any) -> Run:
    access.require_role(actor, Role.COORDINATOR)
    return freezing.freeze(owner=actor, resolved=resolving.for_person(actor, document), begin=_send_next)


@transaction.atomic
def cancel(*, actor: User, run: Run) -> Run:
    """A trial that is under way still ends and is kept."""
    run = lock_run_row(run.pk)
    if run.status == Run.Status.FINISHED:
        raise ConflictError("The run has finished.")
    if run.status != Run.Status.CANCELLED:
        run.status = Run.Status.CANCELLED
        run.message = ""
        run.save()
        log.record(actor=actor, action="run cancelled", subject=run)
        _forget_failed_jobs(run)
        _send_next(run)
    return run


@transaction.atomic
def resume(*, actor: User, run: Run) -> Run:
    run = lock_run_row(run.pk)
    if run.status == Run.Status.FINISHED:
        raise ConflictError("The run has finished.")
    if run.by_command:
        raise ConflictError("A command started this run. Resume it by running the same `revbench run` again.")
    if runs.state_of(run)[0] == Run.Status.RUNNING:
        return run
    permission.require_still_allowed(run)
    frozen = runs.frozen_of(run)
    try:
        changes = frozen.obstacles_to_resuming(resolving.afresh(frozen))
    except InputError as error:
        changes = [str(error)]
    if changes:
        summary = "The run cannot go on as it was frozen. Start a new one, or have these changes undone."
        raise ConflictError("\n".join([summary, *changes]))
    _forget_failed_jobs(run)
    outages.resume(run)
    log.record(actor=actor, action="run resumed", subject=run)
    _send_next(run)
    return run


@transaction.atomic
def retry_errors(*, actor: User, run: Run) -> Run:
    run = lock_run_row(run.pk)
    if run.by_command:
        raise ConflictError("A command started this run. Run the same `revbench run` again, with --retry-errors.")
    if runs.state_of(run)[0] == Run.Status.RUNNING:
        raise ConflictError("The run is still going. Try its errors again when it has stopped.")
    if not retrying.reopen_errors(actor=actor, run=run):
        raise ConflictError("No trial of this run ended in an error.")
    return resume(actor=actor, run=run)


def host_in_command(*, run: Run, retry_errors: bool, show_progress: Callable[[str, int, int], None]) -> Run:
    """Go on until the run finishes or pauses. The caller makes sure that no other command is hosting it.

    `show_progress` is told what is being counted, how many are done, and how many there are.
    """
    with transaction.atomic():
        run = lock_run_row(run.pk)
        if retry_errors:
            retrying.reopen_errors(actor=None, run=run)
        if run.status == Run.Status.FINISHED:
            return run
        if Job.objects.filter(subject=str(run), status=Job.Status.RUNNING, lease_until__gt=timezone.now()).exists():
            raise ConflictError("The run was cancelled, and a worker is deleting its banks. Try again in a moment.")
        permission.require_still_allowed(run)
        outages.resume(run)
        run.shares.all().delete()
        (share,) = shares.open_shares(run, 1)
    done = runs.done(run)

    def count_saved(count: int) -> None:
        nonlocal done
        done += count
        show_progress("Trials", done, run.planned)

    runner = Runner(run)
    try:
        runner.prepare(lambda memory, built, total: show_progress(f"Packets from {memory}", built, total))
        run.refresh_from_db(fields=["planned"])
        count_saved(0)
        loading = Thread(target=store_for(run.task).load_what_the_end_needs, daemon=True)
        loading.start()
        runner.run_trials(share, on_saved=count_saved)
        loading.join()  # A package that another thread has half imported can fail to import here.
        runner.finish()
        runner.delete_spaces_if_cancelled()
    except KeyboardInterrupt:
        outages.pause(run, "It was interrupted.")
        run.shares.all().delete()
        raise
    return Run.objects.get(pk=run.pk)


def advance(run_id: int, step: Callable[[], None]) -> None:
    run = Run.objects.get(pk=run_id)
    runner = Runner(run)
    if not run.by_command:
        runner.prepare()
        runner.finish()
    runner.delete_spaces_if_cancelled()
    with transaction.atomic():
        Run.objects.filter(pk=run_id).update(advancing=False)
        run = lock_run_row(run_id)
        is_ready = run.ingestion is not None
        if _is_for_the_workers(run) and is_ready and run.trials.filter(disposition="").exists():
            new = [(share.pk, 1) for share in shares.open_shares(run, shares.MOST_SHARES)]
            jobs.enqueue(kind=SHARE, subject=str(run), steps_by_target=new, long=True)
        elif is_ready or run.status == Run.Status.RUNNING:  # It was cancelled or resumed while this job ran.
            _send_next(run)


def run_share(share_id: int, step: Callable[[], None]) -> None:
    share = RunShare.objects.filter(pk=share_id).first()
    if share is not None:
        Runner(share.run).run_trials(share, on_leaving=_after_a_share)


def _after_a_share(run: Run) -> None:
    """The last share to stop has the run finished. One that stops early has its slots shared out again."""
    if shares.any_trial_waiting(run) or not run.shares.exists():
        _send_next(run)


@transaction.atomic
def hand_over_trial(trial_id: int, step: Callable[[], None]) -> None:
    _send_next(lock_run_row(RunTrial.objects.get(pk=trial_id).run_id))


def _is_for_the_workers(run: Run) -> bool:
    return run.status == Run.Status.RUNNING and not run.by_command


def _forget_failed_jobs(run: Run) -> None:
    """The caller holds the run's lock."""
    failed = Job.objects.filter(subject=str(run), status=Job.Status.FAILED)
    if failed.filter(kind=ADVANCE).exists():
        run.advancing = False
        run.save(update_fields=["advancing"])
    run.shares.filter(pk__in=failed.filter(kind=SHARE).values("target")).delete()
    failed.delete()


def _send_next(run: Run) -> None:
    """The caller holds the run's lock."""
    if not run.advancing and (_is_for_the_workers(run) or has_spaces_to_delete(run)):
        run.advancing = True
        run.save(update_fields=["advancing"])
        jobs.enqueue(kind=ADVANCE, subject=str(run), steps_by_target=[(run.pk, 1)], long=True)
