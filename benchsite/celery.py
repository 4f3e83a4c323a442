"""The Celery application. Job state lives in the database, and a message only carries a job's id."""

import os
from pathlib import Path
from typing import Any

from celery import Celery, bootsteps

RUN_JOB = "revbench.run_job"
RESEND_JOBS = "revbench.resend_jobs"
_RESEND_SECONDS = 5

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "benchsite.settings")
app = Celery("revbench", include=["trials.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")


class _ResendTimer(bootsteps.StartStopStep):
    """Each worker looks for lost jobs on a timer, so no separate scheduler has to run.

    The timer sends a task and does not query, because this process forks and must hold no database connection.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _entry: Any = None

    def start(self, parent: Any) -> None:
        self._entry = parent.timer.call_repeatedly(_RESEND_SECONDS, self._send)

    def stop(self, parent: Any) -> None:
        if self._entry is not None:
            self._entry.cancel()

    def _send(self) -> None:
        app.send_task(RESEND_JOBS, expires=_RESEND_SECONDS, retry=False)
        if alive_file := os.environ.get("REVBENCH_WORKER_ALIVE_FILE"):  # For a container's health check.
            Path(alive_file).touch()


app.steps["consumer"].add(_ResendTimer)
