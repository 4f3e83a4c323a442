"""Runs that Celery workers carry out: one job for each trial, each of which sends the next."""

from collections.abc import Callable
from typing import Any

from django.db import transaction

from trials import access
from trials.core.errors import InputError
from trials.errors import ConflictError
from trials.models import Job, Role, Run, RunTrial, User
from trials.queries import runs
from trials.services.operations import jobs, log
from trials.services.runs import freezing, permission, resolving, steps
from trials.services.transactions.row_locks import lock_run

ADVANCE = "advance_run"
TRIAL = "run_trial"


def start(*, actor: User, document: Any) -> Run:
    access.require_role(actor, Role.COORDINATOR)
    return freezing.freeze(owner=actor, frozen=resolving.for_person(actor, document), begin=_send_next)


@transaction.atomic
def cancel(*, actor: User, run: Run) -> Run:
    """A trial that is under way still ends and is kept."""
    run = lock_run(run.pk)
    if run.status == Run.Status.FINISHED:
        raise ConflictError("The run has finished.")
    if run.status != Run.Status.CANCELLED:
        run.status, run.message = Run.Status.CANCELLED, ""
        run.save()
        log.record(actor=actor, action="run cancelled", subject=run)
    return run


@transaction.atomic
def resume(*, actor: User, run: Run) -> Run:
    run = lock_run(run.pk)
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
    run.trials.filter(pk__in=failed.filter(kind=TRIAL).values("target")).update(taken=False)
    run.advancing &= not failed.filter(kind=ADVANCE).exists()
    failed.delete()
    steps.reopen_outage(run)
    run.status, run.message = Run.Status.RUNNING, ""
    run.save()
    log.record(actor=actor, action="run resumed", subject=run)
    _send_next(run)
    return run


def _send_next(run: Run) -> None:
    """The caller holds the run's lock."""
    if run.status != Run.Status.RUNNING:
        return
    if run.ingestion is not None and run.trials.filter(disposition="").exists():
        jobs.enqueue(kind=TRIAL, subject=str(run), steps_by_target=[(pk, 1) for pk in steps.take_trials(run)])
    elif not run.advancing:
        run.advancing = True
        run.save(update_fields=["advancing"])
        jobs.enqueue(kind=ADVANCE, subject=str(run), steps_by_target=[(run.pk, 1)])


def advance_job(run_id: int, step: Callable[[], None]) -> None:
    """The work before the first trial, or after the last."""
    run = Run.objects.get(pk=run_id)
    if run.status == Run.Status.RUNNING and (rig := steps.connect(run)):
        if run.ingestion is None:
            steps.prepare(run, rig)
        elif not run.trials.filter(disposition="").exists():
            steps.finish(run, rig)
    with transaction.atomic():
        Run.objects.filter(pk=run_id).update(advancing=False)
        _send_next(lock_run(run_id))


def trial_job(trial_id: int, step: Callable[[], None]) -> None:
    trial = RunTrial.objects.select_related("run").get(pk=trial_id)
    if trial.disposition:
        return
    run = trial.run
    rig = steps.connect(run) if run.status == Run.Status.RUNNING else None
    result = steps.attempt(run, trial, rig) if rig else None
    with transaction.atomic():
        run = lock_run(run.pk)
        if result is None:
            run.trials.filter(pk=trial_id).update(taken=False)
        else:
            steps.save(run, trial, result)
        _send_next(run)
