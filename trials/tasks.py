"""The Celery tasks, and the handler for each kind of job."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from celery.signals import worker_init, worker_shutting_down

from benchsite.celery import RESEND_JOBS, RUN_JOB, app
from trials.services.corpora import checks, generation, rewording
from trials.services.operations import health, jobs, purging, sweeping
from trials.services.runs import execution, tabulation
from trials.services.studies import amending, analysis, closing, locking
from trials.services.transactions import repeats

HANDLERS: dict[str, jobs.Handler] = {
    checks.CHECK_BATCH: checks.check_batch,
    checks.CHECK_IN_TURN: checks.check_in_turn,
    checks.SUM_UP: checks.sum_up,
    generation.GENERATE: generation.generate,
    rewording.REWORD: rewording.reword,
    locking.LOCK: locking.lock_now,
    amending.RESCORE: amending.rescore,
    analysis.ANALYSE: tabulation.analyse_study,
    execution.ADVANCE: execution.advance,
    execution.SHARE: execution.run_share,
    execution.TRIAL: execution.hand_over_trial,
    sweeping.SWEEP: sweeping.sweep,
    tabulation.ANALYSE: tabulation.backfill,
}


@app.task(name=RUN_JOB)
def run_job(job_id: str) -> None:
    handlers = {kind: partial(_run_then_note_pulse, handler) for kind, handler in HANDLERS.items()}
    if first := jobs.more_urgent_than(UUID(job_id)):
        jobs.run(job_id=first, handlers=handlers)
    jobs.run(job_id=UUID(job_id), handlers=handlers)
    # In a long queue, the timer's `resend_jobs` message expires before a worker reaches it.
    jobs.resend_expired(just_run=UUID(job_id))


def _run_then_note_pulse(handler: jobs.Handler, target: int, step: Callable[[], None]) -> None:
    """Record a heartbeat after the job. Otherwise the worker would look dead from then until the timer next fires."""
    try:
        handler(target, step)
    finally:
        health.note_pulse()


@app.task(name=RESEND_JOBS)
def resend_jobs() -> None:
    health.note_pulse()
    jobs.resend_expired()
    repeats.forget_expired()
    sweeping.request()
    generation.forget_failed()
    closing.erase_ids_that_are_due()
    purging.purge()


@worker_init.connect
def _collect_garbage_less_often(**details: Any) -> None:
    """By default the collector runs many times in each trial, and sometimes scans all of Django's objects."""
    gc.freeze()
    gc.set_threshold(10_000)


@worker_shutting_down.connect
def _stop_long_jobs(**details: Any) -> None:
    jobs.stopping.set()
