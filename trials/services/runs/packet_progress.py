"""Shows how far a run's memories have got with their packets, and stops them when the run must stop."""

import time

from django.db import transaction

from trials.core.runs.throttle import StoppedError
from trials.models import Run
from trials.services.memories.building import Watcher
from trials.services.operations import jobs
from trials.services.runs import permission
from trials.services.transactions.pool import give_back_connection
from trials.services.transactions.row_locks import lock_run_row

_EVERY_SECONDS = 0.5


class PacketProgress:
    def __init__(self, run: Run, on_built: Watcher) -> None:
        self._run = run
        self._on_built = on_built
        self._stored_at = -_EVERY_SECONDS

    def __call__(self, memory: str, done: int, total: int) -> None:
        self._on_built(memory, done, total)
        if done < total and time.monotonic() - self._stored_at < _EVERY_SECONDS:
            return
        self._stored_at = time.monotonic()
        with transaction.atomic():
            run = lock_run_row(self._run.pk)
            run.building = {"memory": memory, "done": done, "total": total} if done < total else None
            run.save(update_fields=["building"])
            may_go_on = permission.may_go_on(run)
        give_back_connection()
        if jobs.stopping.is_set() or not may_go_on:
            raise StoppedError
