"""What a Celery worker runs."""

from uuid import UUID

from benchsite.celery import RESEND_JOBS, RUN_JOB, app
from trials.services.corpora import checks, generation, staging
from trials.services.operations import health, jobs
from trials.services.runs import backfill, hosting
from trials.services.studies import analysis, corrections, locking
from trials.services.transactions import repeats

HANDLERS: dict[str, jobs.Handler] = {
    checks.CHECK_BATCH: checks.check_batch,
    checks.SUM_UP: checks.sum_up,
    generation.GENERATE: generation.generate,
    locking.LOCK: locking.build,
    corrections.RESCORE: corrections.rescore,
    analysis.ANALYSE: analysis.analyse,
    hosting.ADVANCE: hosting.host_in_job,
    hosting.TRIAL: hosting.hand_over_trial,
    backfill.ANALYSE: backfill.analyse,
}


@app.task(name=RUN_JOB)
def run_job(job_id: str) -> None:
    jobs.run(job_id=UUID(job_id), handlers=HANDLERS)
    # Behind a backlog, the timer's own message expires before it is taken.
    jobs.resend_expired(just_run=UUID(job_id))


@app.task(name=RESEND_JOBS)
def resend_jobs() -> None:
    health.note_pulse()
    jobs.resend_expired()
    repeats.forget_expired()
    staging.discard_abandoned()
