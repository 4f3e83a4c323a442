"""Tells the workers about jobs, once the transaction that made them has committed."""

import logging
from collections.abc import Sequence
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import transaction

from trials.models import Job

logger = logging.getLogger(__name__)


def send_on_commit(job_ids: Sequence[UUID]) -> None:
    if job_ids:
        transaction.on_commit(partial(_send, job_ids))


def _send(job_ids: Sequence[UUID]) -> None:
    from benchsite.celery import RUN_JOB, app  # Celery stays out of start-up.

    try:
        long_jobs = set(Job.objects.filter(lease_until__isnull=False, long=True).values_list("pk", flat=True))
        for job_id in job_ids:
            queue = settings.LONG_QUEUE if job_id in long_jobs else settings.CELERY_TASK_DEFAULT_QUEUE
            app.send_task(RUN_JOB, args=[str(job_id)], queue=queue, retry=False)
    except Exception as error:
        # The jobs are stored, so whatever ails the broker must not fail the request that made them.
        logger.warning("The broker took no message (%s). A worker will pick the jobs up.", type(error).__name__)


def broker_answers() -> bool:
    from benchsite.celery import app

    try:
        with app.connection_for_write() as broker:
            broker.default_channel.queue_declare(app.conf.task_default_queue)  # type: ignore[attr-defined]
    except Exception:
        return False
    return True
