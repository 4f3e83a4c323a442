"""Background work whose state is in the database, so that a lost message or worker loses nothing."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, Q, Subquery
from django.utils import timezone

from trials import dispatch
from trials.core.errors import quoted, spelled_out
from trials.errors import status_of
from trials.models import Job
from trials.services.operations.leases import LEASE, renewing

RETRY_AFTER = timedelta(seconds=2)
MAX_ATTEMPTS = 5

# Takes the job's target, and a function to call after each step.
Handler = Callable[[int, Callable[[], None]], None]

# Set when this worker has been told to stop. A job that could go on for hours then hands its work on.
stopping = threading.Event()

logger = logging.getLogger(__name__)


def enqueue(*, kind: str, subject: str, steps_by_target: Iterable[tuple[int, int]], long: bool = False) -> None:
    """A `long` job waits for outside services. It never takes a process from the others."""
    lease = timezone.now() + LEASE
    jobs = [
        Job(kind=kind, subject=subject, target=target, steps=steps, long=long, lease_until=lease)
        for target, steps in steps_by_target
    ]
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
    steps_done = 0

    def step() -> None:
        nonlocal steps_done
        steps_done += 1

    try:
        with renewing(lambda: claim.update(steps_done=steps_done, lease_until=timezone.now() + LEASE)):
            handlers[job.kind](job.target, step)
    except Exception as error:
        logger.exception("Job %s failed on attempt %d.", job, job.attempts + 1)
        reason = _reason(error)
        if job.attempts + 1 < MAX_ATTEMPTS:
            claim.update(status=Job.Status.QUEUED, error=reason, lease_until=timezone.now() + RETRY_AFTER)
        else:
            claim.update(status=Job.Status.FAILED, error=reason, lease_until=None)
    else:
        claim.update(status=Job.Status.DONE, steps_done=F("steps"), error="", lease_until=None)


def _reason(error: Exception) -> str:
    """A refusal is already a sentence for people."""
    if status_of(error):
        return spelled_out(str(error)[:1000]).replace("\0", "")
    return f"The server's log has the details of this {type(error).__name__}: {quoted(str(error), 300)}"


def more_urgent_than(job_id: UUID) -> UUID | None:
    """A waiting job on a subject with a shorter backlog. So a lock never waits for all of a large corpus's checks."""
    # Every unfinished job has a lease, and that column has an index.
    waiting = Job.objects.filter(lease_until__isnull=False, status=Job.Status.QUEUED, attempts=0, long=False)
    own = waiting.filter(subject__in=waiting.filter(pk=job_id).values("subject")).count()
    if own <= 1:
        return None
    backlogs = waiting.values("subject").annotate(jobs=Count("pk")).filter(jobs__lt=own).order_by("jobs")
    shortest = waiting.filter(subject=Subquery(backlogs.values("subject")[:1]))
    return shortest.order_by("created_at").values_list("pk", flat=True).first()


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
