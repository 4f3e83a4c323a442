"""Health checks for the database, the broker and the workers."""

from datetime import timedelta

from django.db import Error
from django.utils import timezone

from trials.models import Job, Pulse
from trials.services.operations import jobs

_LONGEST_SILENCE = timedelta(seconds=20)


def note_pulse() -> None:
    Pulse.objects.bulk_create(
        [Pulse(1, timezone.now())], update_conflicts=True, unique_fields=["id"], update_fields=["at"]
    )


def worker_is_alive() -> bool:
    now = timezone.now()
    # A fully busy worker takes no messages and so sends no heartbeat, but it still renews its jobs' leases.
    busy = Job.objects.filter(status=Job.Status.RUNNING, lease_until__gt=now)
    return Pulse.objects.filter(at__gt=now - _LONGEST_SILENCE).exists() or busy.exists()


def readiness() -> dict[str, bool]:
    try:
        database = True
        worker = worker_is_alive()
    except Error:
        database = worker = False
    return {"database": database, "broker": jobs.broker_answers(), "worker": worker}
