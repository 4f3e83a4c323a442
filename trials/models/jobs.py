"""Background jobs, and the stored replies that make a form safe to send twice."""

import uuid

from django.db import models

from trials.models.accounts import User


class Job(models.Model):
    """One piece of background work, which is safe to repeat."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=40)
    # The id of the row that the job works on.
    target = models.BigIntegerField()
    # Jobs with one subject share a progress bar.
    subject = models.CharField(max_length=100, db_index=True)
    # A long job mostly waits for outside services, so it goes to a worker with many threads.
    long = models.BooleanField(default=False)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    steps_done = models.PositiveIntegerField(default=0)
    steps = models.PositiveIntegerField(default=1)
    attempts = models.PositiveSmallIntegerField(default=0)
    # If the job has not ended by this time, its message or its worker is presumed lost, and it is sent again.
    lease_until = models.DateTimeField(null=True, db_index=True)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = (
            models.CheckConstraint(
                condition=models.Q(status__in=["queued", "running"], lease_until__isnull=False)
                | models.Q(status__in=["done", "failed"], lease_until__isnull=True),
                name="unfinished_job_has_lease",
            ),
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.target}"


class Pulse(models.Model):
    """The workers' heartbeat, in one row: when one last ended a job, or took the timer's message from the broker."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"pulse at {self.at}"


class StoredReply(models.Model):
    """The reply to a request that changed something, stored in case the same request is sent again.

    It may hold a link or a token, so it is encrypted with a key that is derived from the request itself.
    """

    request_hash = models.CharField(max_length=64, primary_key=True)
    # The requester, so that the reply can be deleted when their access ends.
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    # Empty while the first request is still being carried out.
    encrypted = models.BinaryField(default=b"")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"reply {self.request_hash[:12]}"
