"""Starts, stops and resumes runs, and hosts the runner in Celery jobs.

Whatever is done to a run of an experiment is done to the experiment, and so to the run whose turn it is.
"""

from collections.abc import Callable, Sequence
from typing import Any

from django.db import transaction

from trials import access
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.runs.protocol import MaxCost
from trials.core.runs.settings import MODEL
from trials.core.runs.spending import Pricing
from trials.errors import ConflictError
from trials.models import Job, Role, Run, RunShare, RunTrial, User, log
from trials.queries import runs
from trials.services.operations import jobs
from trials.services.runs import freezing, outages, permission, resolving, retrying, shares, spending, tabulation
from trials.services.runs.runner import Runner, has_spaces_to_delete
from trials.services.transactions.row_locks import lock_run_row, lock_together

# Prepares a run, shares its trials out, finishes it, or tidies up after it: whichever is due.
ADVANCE = "advance_run"
SHARE = "run_share"
# Release 0.1 sent a job for each trial, and some may still be stored.
TRIAL = "run_trial"


def start(*, actor: User, document: Any, as_experiment: bool | None = None, use_cache: bool = False) -> Run:
    """Returns the first run. If `as_experiment` is None, it is one if the protocol lists several models or caps."""
    access.require_role(actor, Role.COORDINATOR)
    resolved = resolving.for_person(actor, document)
    if resolved.later and as_experiment is False:
        raise InputError("Several models or caps make an experiment. Send the protocol to experiments/ instead.")
    return freezing.freeze(
        owner=actor, resolved=resolved, as_experiment=bool(as_experiment), use_cache=use_cache, begin=_send_next
    )


@transaction.atomic
def cancel(*, actor: User, run: Run) -> Run:
    """A trial that is under way still ends and is kept."""
    run = _unfinished(lock_together(run))
    if run.status != Run.Status.CANCELLED:
        run.status = Run.Status.CANCELLED
        run.message = ""
        run.save()
        log.record(actor=actor, action="run cancelled", subject=run)
        _forget_failed_jobs(run)
        _send_next(run)
    return run


@transaction.atomic
def resume(*, actor: User, run: Run, max_cost: float | None = None) -> Run:
    """`max_cost` replaces the limit, if it is given."""
    together = lock_together(run)
    run = _unfinished(together)
    if run.by_command:
        raise ConflictError("A command started this run. Resume it by running the same `revbench run` again.")
    if max_cost is not None:
        _set_max_cost(actor, together, max_cost)
    if runs.state_of(run)[0] == Run.Status.RUNNING:
        return run
    permission.require_still_allowed(run)
    _require_as_frozen(run)
    _forget_failed_jobs(run)
    outages.resume(run)
    log.record(actor=actor, action="run resumed", subject=run)
    _send_next(run)
    return run


@transaction.atomic
def retry_errors(*, actor: User, run: Run) -> Run:
    together = lock_together(run)
    if run.by_command:
        raise ConflictError("A command started this run. Run the same `revbench run` again, with --retry-errors.")
    if any(runs.state_of(one)[0] == Run.Status.RUNNING for one in together):
        raise ConflictError("The run is still going. Try its errors again when it has stopped.")
    if not retrying.reopen_errors(actor=actor, together=together):
        raise ConflictError("No trial of this run ended in an error.")
    return resume(actor=actor, run=run)


def _unfinished(together: Sequence[Run]) -> Run:
    """The one whose turn it is."""
    for run in together:
        if run.status != Run.Status.FINISHED:
            return run
    raise ConflictError("The run has finished.")


def _set_max_cost(actor: User, together: Sequence[Run], max_cost: float) -> None:
    max_cost = jsontext.convert(max_cost, MaxCost, "max_cost")
    for run in together:
        prices = runs.pricing(run).prices
        if MODEL not in prices:
            raise InputError("max_cost: it needs the model's price, and this run has none.")
        spending.reprice(actor=actor, run=run, pricing=Pricing(prices, max_cost))


def _require_as_frozen(run: Run) -> None:
    frozen = runs.frozen_of(run)
    try:
        changes = resolving.obstacles_to_resuming(frozen, resolving.afresh(frozen))
    except InputError as error:
        changes = [str(error)]
    if changes:
        summary = "The run cannot go on as it was frozen. Start a new one, or have these changes undone."
        raise ConflictError("\n".join([summary, *changes]))


def advance(run_id: int, step: Callable[[], None]) -> None:
    run = Run.objects.get(pk=run_id)
    runner = Runner(run)
    if not run.by_command:
        runner.prepare()
        runner.reopen_passing_errors()
        runner.finish()
        tabulation.tabulate(run)
        _start_the_next(run)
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


@transaction.atomic
def _start_the_next(run: Run) -> None:
    """Of its experiment, once all before that one have finished."""
    unfinished = [one for one in lock_together(run) if one.status != Run.Status.FINISHED] if run.experiment else []
    if unfinished and unfinished[0].status == Run.Status.WAITING:
        outages.resume(unfinished[0])
        _send_next(unfinished[0])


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
