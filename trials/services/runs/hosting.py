"""Starts, stops and resumes runs, and hosts the runner in a command or in a Celery job."""

import time
from collections.abc import Callable
from itertools import count
from typing import Any

from django.db import transaction

from trials import access
from trials.core.errors import InputError
from trials.errors import ConflictError
from trials.models import Job, Role, Run, RunTrial, User
from trials.queries import runs
from trials.queries.jobs import any_waiting
from trials.services.operations import jobs, log
from trials.services.runs import freezing, outages, permission, resolving
from trials.services.runs.runner import Runner
from trials.services.transactions.row_locks import lock_run_row

ADVANCE = "advance_run"
# Release 0.1 sent a job for each trial, and some may still be stored.
TRIAL = "run_trial"
# A job takes trials for this long, so that a worker which is told to stop soon can.
_SECONDS_A_JOB = 5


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
        changes = frozen.differences(resolving.afresh(frozen))
    except InputError as error:
        changes = [str(error)]
    if changes:
        summary = "The run cannot go on as it was frozen. Start a new one, or have these changes undone."
        raise ConflictError("\n".join([summary, *changes]))
    failed = Job.objects.filter(subject=str(run), status=Job.Status.FAILED)
    run.advancing &= not failed.filter(kind=ADVANCE).exists()
    failed.delete()
    outages.resume(run)
    log.record(actor=actor, action="run resumed", subject=run)
    _send_next(run)
    return run


def host_in_command(*, run: Run, show_progress: Callable[[int, int], None]) -> Run:
    """Go on until the run finishes or pauses. The caller makes sure that no other command is hosting it."""
    with transaction.atomic():
        run = lock_run_row(run.pk)
        if run.status == Run.Status.FINISHED:
            return run
        permission.require_still_allowed(run)
        outages.resume(run)
    done = count(runs.done(run) + 1)

    def keep_going(current: Run) -> bool:
        show_progress(next(done), current.planned)
        return True

    try:
        Runner(run).go(keep_going)
    except KeyboardInterrupt:
        outages.pause(run, "It was interrupted.")
        raise
    return Run.objects.get(pk=run.pk)


def host_in_job(run_id: int, step: Callable[[], None]) -> None:
    """It gives way to any job that is waiting, and sends another to go on."""
    ends = time.monotonic() + _SECONDS_A_JOB
    Runner(Run.objects.get(pk=run_id)).go(lambda run: time.monotonic() < ends and not any_waiting())
    with transaction.atomic():
        Run.objects.filter(pk=run_id).update(advancing=False)
        _send_next(lock_run_row(run_id))


@transaction.atomic
def hand_over_trial(trial_id: int, step: Callable[[], None]) -> None:
    _send_next(lock_run_row(RunTrial.objects.get(pk=trial_id).run_id))


def _send_next(run: Run) -> None:
    """The caller holds the run's lock."""
    if run.status == Run.Status.RUNNING and not run.advancing:
        run.advancing = True
        run.save(update_fields=["advancing"])
        jobs.enqueue(kind=ADVANCE, subject=str(run), steps_by_target=[(run.pk, 1)])
