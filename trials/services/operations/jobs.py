"""Background jobs whose state is in the database, so that a lost message or a killed worker loses nothing.

A Celery message carries only a job's id. A worker claims the job's row with a conditional UPDATE, and renews its lease
while it works. Jobs whose lease has expired are resent every five seconds, and after each job. A job fails, with its
reason, after `MAX_ATTEMPTS` attempts. Any job may therefore run more than once, so handlers must be safe to repeat.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import Count, F, Q, Subquery, Sum
from django.utils import timezone

from trials.core.errors import quoted, spelled_out
from trials.errors import status_of
from trials.models import Job

# Work counts as in progress for this long after its lease was last renewed.
LEASE = timedelta(seconds=20)
MAX_ATTEMPTS = 5
_RETRY_AFTER = timedelta(seconds=2)

# A handler takes the id of the job's target, and a function to call after each step.
Handler = Callable[[int, Callable[[], None]], None]

# Set when this worker has been told to stop. A job that could take hours then leaves its work to a later job.
stopping = threading.Event()

logger = logging.getLogger(__name__)


class Progress(NamedTuple):
    done: int
    total: int
    started: bool
    error: str | None

    @property
    def running(self) -> bool:
        return self.error is None


def progress_of(subject: str) -> Progress:
    """Return the combined progress of a subject's jobs. The caller has checked that the person may see it."""
    jobs = Job.objects.filter(subject=subject)
    sums = jobs.aggregate(
        done=Sum("steps_done", default=0),
        total=Sum("steps", default=0),
        started=Count("pk", filter=Q(attempts__gt=0)),
    )
    error = jobs.filter(status=Job.Status.FAILED).values_list("error", flat=True).first()
    return Progress(sums["done"], sums["total"], bool(sums["started"]), error)


def unfinished(subject: str) -> Progress | None:
    """Return the progress of a subject's latest job, or None if that is done or there is none."""
    job = Job.objects.filter(subject=subject).order_by("created_at").last()
    if job is None or job.status == Job.Status.DONE:
        return None
    return Progress(job.steps_done, job.steps, job.attempts > 0, job.error if job.status == Job.Status.FAILED else None)


def send_on_commit(job_ids: Sequence[UUID]) -> None:
    if job_ids:
        transaction.on_commit(partial(_send, job_ids))


def _send(job_ids: Sequence[UUID]) -> None:
    from benchsite.celery import RUN_JOB, app  # Imported late to keep start-up fast.

    try:
        long_jobs = set(Job.objects.filter(lease_until__isnull=False, long=True).values_list("pk", flat=True))
        for job_id in job_ids:
            queue = settings.LONG_QUEUE if job_id in long_jobs else settings.CELERY_TASK_DEFAULT_QUEUE
            app.send_task(RUN_JOB, args=[str(job_id)], queue=queue, retry=False)
    except Exception as error:
        # The jobs are stored and will be resent, so a broker failure must not fail the request that made them.
        logger.warning("The broker took no message (%s). A worker will pick the jobs up.", type(error).__name__)


def broker_answers() -> bool:
    from benchsite.celery import app

    try:
        with app.connection_for_write() as broker:
            broker.default_channel.queue_declare(app.conf.task_default_queue)  # type: ignore[attr-defined]
    except Exception:
        return False
    return True


@contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    """Call `renew` every second while the block runs, on a thread so that a long step cannot delay it."""
    ended = threading.Event()

    def keep_renewing() -> None:
        while not ended.wait(1):
            try:
                renew()
            except DatabaseError:
                logger.warning("A lease could not be renewed.")
            finally:
                connection.close()

    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def enqueue(*, kind: str, subject: str, steps_by_target: Iterable[tuple[int, int]], long: bool = False) -> None:
    """Create a job for each (target id, number of steps), and send them when the transaction commits.

    Set `long` for a job that waits on outside services: a run's jobs, and locks and checks with an outside memory.
    It runs on the worker's threads, so it never takes a process from the other jobs.
    """
    lease = timezone.now() + LEASE
    jobs = [
        Job(kind=kind, subject=subject, target=target, steps=steps, long=long, lease_until=lease)
        for target, steps in steps_by_target
    ]
    Job.objects.bulk_create(jobs, batch_size=500)
    send_on_commit([job.id for job in jobs])


def run(*, job_id: UUID, handlers: Mapping[str, Handler]) -> None:
    """Claim a job and run it. A duplicate message finds nothing to claim."""
    job = Job.objects.filter(pk=job_id, status=Job.Status.QUEUED).first()
    if job is None:
        return
    attempt = job.attempts + 1
    unclaimed = Job.objects.filter(pk=job_id, status=job.status, attempts=job.attempts)
    lease = timezone.now() + LEASE
    if not unclaimed.update(status=Job.Status.RUNNING, attempts=attempt, steps_done=0, lease_until=lease):
        return
    # A worker that lost its lease can no longer write to the job.
    claim = Job.objects.filter(pk=job_id, status=Job.Status.RUNNING, attempts=attempt)
    steps_done = 0

    def step() -> None:
        nonlocal steps_done
        steps_done += 1

    try:
        with renewing(lambda: claim.update(steps_done=steps_done, lease_until=timezone.now() + LEASE)):
            handlers[job.kind](job.target, step)
    except Exception as error:
        logger.exception("Job %s failed on attempt %d.", job, attempt)
        reason = _reason(error)
        if attempt < MAX_ATTEMPTS:
            claim.update(status=Job.Status.QUEUED, error=reason, lease_until=timezone.now() + _RETRY_AFTER)
        else:
            claim.update(status=Job.Status.FAILED, error=reason, lease_until=None)
    else:
        claim.update(status=Job.Status.DONE, steps_done=F("steps"), error="", lease_until=None)


def _reason(error: Exception) -> str:
    """Describe a failure for users. A refusal's message is already written for them."""
    if status_of(error):
        return spelled_out(str(error)[:1000]).replace("\0", "")
    return f"The server's log has the details of this {type(error).__name__}: {quoted(str(error), 300)}"


def more_urgent_than(job_id: UUID) -> UUID | None:
    """Return a waiting job whose subject has a shorter backlog than this job's, if there is one.

    Running it first means that a study's lock waits for at most one batch of a large corpus's checks.
    """
    # Every unfinished job has a lease, and that column has an index.
    waiting = Job.objects.filter(lease_until__isnull=False, status=Job.Status.QUEUED, attempts=0, long=False)
    own = waiting.filter(subject__in=waiting.filter(pk=job_id).values("subject")).count()
    if own <= 1:
        return None
    backlogs = waiting.values("subject").annotate(jobs=Count("pk")).filter(jobs__lt=own).order_by("jobs")
    shortest = waiting.filter(subject=Subquery(backlogs.values("subject")[:1]))
    return shortest.order_by("created_at").values_list("pk", flat=True).first()


def resend_expired(*, just_run: UUID | None = None) -> None:
    """Resend jobs whose lease has expired, or fail them if they have no attempts left.

    Untried jobs that are newer than `just_run` are skipped, since their messages may still be in the queue.
    """
    now = timezone.now()
    expired = Job.objects.filter(lease_until__lt=now)
    if just_run is not None:
        reached = Job.objects.filter(pk=just_run).values("created_at")
        expired = expired.filter(Q(attempts__gt=0) | Q(created_at__lt=Subquery(reached)))
    if not expired.exists():
        return
    with transaction.atomic():
        expired.filter(attempts__gte=MAX_ATTEMPTS).update(
            status=Job.Status.FAILED, lease_until=None, error=f"Its worker was lost {MAX_ATTEMPTS} times."
        )
        job_ids = list(expired.order_by("created_at").values_list("pk", flat=True)[:500])
        expired.filter(pk__in=job_ids).update(status=Job.Status.QUEUED, lease_until=now + LEASE)
        send_on_commit(job_ids)
