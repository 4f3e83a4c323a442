"""Background work whose state is in the database, so that a lost message or worker loses nothing."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from uuid import UUID

from django.db import DatabaseError, connection, transaction
from django.db.models import F, Q, QuerySet, Subquery
from django.utils import timezone

from trials import dispatch
from trials.core.errors import quoted
from trials.models import Job

LEASE = timedelta(seconds=20)
RETRY_AFTER = timedelta(seconds=2)
MAX_ATTEMPTS = 5

# Takes the job's target, and a function to call after each step.
Handler = Callable[[int, Callable[[], None]], None]

logger = logging.getLogger(__name__)


def enqueue(*, kind: str, subject: str, steps_by_target: Iterable[tuple[int, int]]) -> None:
    lease = timezone.now() + LEASE
    jobs = [Job(kind=kind, subject=subject, target=t, steps=steps, lease_until=lease) for t, steps in steps_by_target]
    Job.objects.bulk_create(jobs, batch_size=500)
    dispatch.send_on_commit([job.id for job in jobs])


def run(*, job_id: UUID, handlers: Mapping[str, Handler]) -> None:
    """Claim a job and carry it out. A second message for the same job finds nothing to claim."""
    job = Job.objects.filter(pk=job_id, status=Job.Status.QUEUED).first()
    if job is None or not Job.objects.filter(pk=job_id, status=job.status, attempts=job.attempts).update(
        status=Job.Status.RUNNING, attempts=job.attempts + 1, steps_done=0, lease_until=timezone.now() + LEASE
    ):
        return
    # A worker that lost its lease can no longer write to the job.
    claim = Job.objects.filter(pk=job_id, status=Job.Status.RUNNING, attempts=job.attempts + 1)
    try:
        with _Heartbeat(claim) as heartbeat:
            handlers[job.kind](job.target, heartbeat.step)
    except Exception as error:
        logger.exception("Job %s failed on attempt %d.", job, job.attempts + 1)
        reason = f"{type(error).__name__}: {quoted(str(error), 300)}"
        if job.attempts + 1 < MAX_ATTEMPTS:
            claim.update(status=Job.Status.QUEUED, error=reason, lease_until=timezone.now() + RETRY_AFTER)
        else:
            claim.update(status=Job.Status.FAILED, error=reason, lease_until=None)
    else:
        claim.update(status=Job.Status.DONE, steps_done=F("steps"), error="", lease_until=None)


def resend_expired(*, just_run: UUID | None = None) -> None:
    """After `just_run`, later jobs that nobody has tried are left alone. Their messages may just be waiting in line."""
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
        dispatch.send_on_commit(job_ids)


class _Heartbeat:
    """Renews the lease and saves progress each second, from a thread, however long one step takes."""

    def __init__(self, claim: QuerySet[Job]) -> None:
        self._claim, self._steps = claim, 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "_Heartbeat":
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        self._thread.join()

    def step(self) -> None:
        self._steps += 1

    def _beat(self) -> None:
        while not self._ended.wait(1):
            try:
                self._claim.update(steps_done=self._steps, lease_until=timezone.now() + LEASE)
            except DatabaseError:
                logger.warning("A job's lease could not be renewed.")
            finally:
                connection.close()
