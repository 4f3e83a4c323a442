"""Shows how far a run's memories have got with their packets, counts what they spend, and stops them with the run."""

import time
from math import inf

from django.db import transaction

from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.spending import Account
from trials.core.runs.throttle import StoppedError
from trials.models import Run
from trials.queries import runs
from trials.services.memories.building import Watcher
from trials.services.operations import jobs
from trials.services.runs import permission, spending
from trials.services.transactions.pool import give_back_connection
from trials.services.transactions.row_locks import lock_run_row

_EVERY_SECONDS = 0.5


class PacketProgress:
    def __init__(self, run: Run, on_built: Watcher) -> None:
        self._run = run
        self._on_built = on_built
        self._stored_at = -_EVERY_SECONDS
        self._account = Account()

    def fund(self, memory: OutsideArm) -> None:
        """Lets it spend whatever is left of `max_cost`."""
        self.settle()
        pricing = runs.pricing(self._run)
        allowance = inf if pricing.max_cost is None else pricing.max_cost - spending.spent(self._run).known
        memory.account = self._account = Account(memory.name, pricing, allowance)

    @transaction.atomic
    def settle(self) -> None:
        """Stores what has been spent since the last time."""
        if tokens := self._account.take():
            spending.count(lock_run_row(self._run.pk), tokens)

    def __call__(self, memory: str, done: int, total: int) -> None:
        self._on_built(memory, done, total)
        if done < total and time.monotonic() - self._stored_at < _EVERY_SECONDS:
            return
        self._stored_at = time.monotonic()
        with transaction.atomic():
            self.settle()
            run = lock_run_row(self._run.pk)
            run.building = {"memory": memory, "done": done, "total": total} if done < total else None
            run.save(update_fields=["building"])
        self.require_going_on()

    def require_going_on(self) -> None:
        with transaction.atomic():
            may_go_on = permission.may_go_on(lock_run_row(self._run.pk))
        give_back_connection()
        if jobs.stopping.is_set() or not may_go_on:
            raise StoppedError
