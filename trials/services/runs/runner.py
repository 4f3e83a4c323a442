"""Runs that `revbench run` carries out itself, by the same steps that a worker takes."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, as_completed
from functools import partial
from uuid import uuid4

from django.db import connection, transaction

from trials.adapters.calls import in_background
from trials.core.memory.interface import Turn
from trials.core.reports.run.summary import Result
from trials.core.runs import readiness
from trials.core.runs.frozen import Frozen
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.trial import Rig
from trials.models import Run, RunTrial
from trials.queries import runs
from trials.services.runs import permission, steps
from trials.services.transactions.row_locks import lock_run


def drive(*, run: Run, report: Callable[[int, int], None]) -> Run:
    """Go on until the run finishes or pauses. The caller makes sure that no other command is driving it."""
    with transaction.atomic():
        run = lock_run(run.pk)
        if run.status == Run.Status.FINISHED:
            return run
        permission.require_still_allowed(run)
        steps.reopen_outage(run)
        run.trials.filter(taken=True).update(taken=False)  # The command that had them in hand is gone.
        run.status, run.message = Run.Status.RUNNING, ""
        run.save()
    if rig := steps.connect(run):
        if run.ingestion is None:
            steps.prepare(run, rig)
        _run_trials(run.pk, rig, report)
        run.refresh_from_db()
        if run.status == Run.Status.RUNNING:
            steps.finish(run, rig)
    run.refresh_from_db()
    return run


def _run_trials(run_id: int, rig: Rig, report: Callable[[int, int], None]) -> None:
    in_hand: dict[Future[Result], RunTrial] = {}
    done = runs.done(Run.objects.get(pk=run_id))
    while True:
        with transaction.atomic():
            run = lock_run(run_id)
            taken = steps.take_trials(run) if run.status == Run.Status.RUNNING else []
        report(done, run.planned)
        for trial in run.trials.filter(pk__in=taken):
            in_hand[in_background(partial(_attempt, run, trial, rig))] = trial
        if not in_hand:
            return
        outcome = next(as_completed(in_hand))
        with transaction.atomic():
            steps.save(lock_run(run_id), in_hand.pop(outcome), outcome.result())
        done += 1


def _attempt(run: Run, trial: RunTrial, rig: Rig) -> Result:
    try:
        return steps.attempt(run, trial, rig)
    finally:
        connection.close()


def check_services(frozen: Frozen) -> Iterator[tuple[str, str | None]]:
    """Call each service once, storing nothing. Yields its name, and what is wrong with it if anything is."""
    rig, bank = Rig(frozen.protocol, frozen.prompts, {}), f"revbench-check-{uuid4().hex[:12]}"
    for service in frozen.protocol.services():
        banks = {"check": {bank: list[Turn]()}} if service == "memory" else {}
        try:
            readiness.ingest(rig, banks)
            readiness.probe(rig, service, bank, "the check")
            yield service, None
        except NotReadyError as error:
            yield service, str(error)
        finally:
            readiness.delete_banks(rig, banks)
