from typing import NamedTuple

from django.db.models import Count, Q, Sum

from trials.models import Job


class Progress(NamedTuple):
    done: int
    total: int
    started: bool
    error: str | None

    @property
    def running(self) -> bool:
        return self.error is None


def progress_of(subject: str) -> Progress:
    """How far the jobs on one subject have come. The caller has checked that the person may see it."""
    jobs = Job.objects.filter(subject=subject)
    sums = jobs.aggregate(
        done=Sum("steps_done", default=0),
        total=Sum("steps", default=0),
        started=Count("pk", filter=Q(attempts__gt=0)),
    )
    error = jobs.filter(status=Job.Status.FAILED).values_list("error", flat=True).first()
    return Progress(sums["done"], sums["total"], bool(sums["started"]), error)


def unfinished(subject: str) -> Progress | None:
    """The progress of a subject's latest job, unless that is done."""
    job = Job.objects.filter(subject=subject).order_by("created_at").last()
    if job is None or job.status == Job.Status.DONE:
        return None
    return Progress(job.steps_done, job.steps, job.attempts > 0, job.error if job.status == Job.Status.FAILED else None)
