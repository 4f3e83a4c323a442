"""Builds a run's packets before its first trial, and records the progress and the cost."""

import time
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from trials.core.formats import jsontext
from trials.core.memory.arm import SUFFIX, Arm
from trials.core.memory.built_in import is_built_in
from trials.core.memory.effort import Effort
from trials.core.memory.items import PrebuiltArm
from trials.core.runs.calling import StoppedError
from trials.core.runs.frozen import Frozen
from trials.core.runs.packet_builder import OutsideArm
from trials.core.runs.pipeline import NotReadyError
from trials.core.runs.spending import Account
from trials.models import Run
from trials.services.memories import building, packets
from trials.services.memories.building import Watcher, Workload
from trials.services.memories.packets import memories_behind, principals_of
from trials.services.operations import jobs
from trials.services.runs import pausing, run_queries
from trials.services.runs.stores import store_of
from trials.services.runs.stores.base import Resolved
from trials.services.transactions.locks import give_back_connection, lock_run_row, lock_together

_STORE_EVERY_SECONDS = 0.5


def build(run: Run, progress: "PacketProgress") -> None:
    """Build the run's missing packets. On a corpus, build only those of outside memories.

    Raises `ArmError` if a memory fails, or `StoppedError` if the run is stopped.
    """
    if _has_every_packet(run):
        return
    frozen = run_queries.frozen_of(run)
    arms = store_of(run).arms(frozen.protocol)
    require_unchanged(frozen, arms)
    # On a corpus, the packets of the other arms are made when its study is locked.
    for arm in memories_behind(arms) if run.study else arms:
        if isinstance(arm, OutsideArm):
            progress.fund(arm)
        building.build(
            arm,
            workload_of(run),
            scope=packets.scope_of_run(run),
            word_caps=run_queries.caps(run),
            subject=str(run),
            watch=progress,
        )


@transaction.atomic
def copy_cached_packets(run: Run) -> None:
    """Copy earlier runs' packets and flag the experiment, in one transaction so that no reuse goes unflagged."""
    together = lock_together(run)
    arms = [] if _has_every_packet(run) else principals_of(store_of(run).arms(run_queries.frozen_of(run).protocol))
    # A file's packets are as quick to read again as to copy.
    cacheable = (arm for arm in arms if not isinstance(arm, PrebuiltArm))
    scope, caps = packets.scope_of_run(run), run_queries.caps(run)
    if sum(building.copy_cached_packets(arm, workload_of(run), scope, caps) for arm in cacheable):
        Run.objects.filter(pk__in=[one.pk for one in together]).update(has_cached_packets=True)


def stored_rows(run: Run, *, outside_only: bool = False) -> Iterator[tuple[str, QuerySet[Any]]]:
    """Yield batches of the run's stored packets, by arm. This uses the frozen versions, since a memory may be gone."""
    frozen = run_queries.frozen_of(run)
    principals = {arm.removesuffix(SUFFIX): version for arm, version in frozen.memory_versions.items()}
    for name, version in (principals | frozen.memory_versions).items():
        if not (outside_only and is_built_in(name)):
            place = packets.place_in_run(run, name, version)
            yield from ((name, rows) for rows in workload_of(run).rows(None, **place))


def efforts(run: Run) -> dict[str, list[Effort]]:
    """Return each packet's effort, by outside memory."""
    found: dict[str, list[Effort]] = {}
    for name, rows in stored_rows(run, outside_only=True):
        for effort in rows.filter(effort__isnull=False).order_by("pk").values_list("effort", flat=True):
            found.setdefault(name, []).append(jsontext.convert(effort, Effort))
    return found


def _has_every_packet(run: Run) -> bool:
    return run.study is not None and run.study.locked_at is not None


def workload_of(run: Run) -> Workload:
    return store_of(run).workload(Resolved(run_queries.frozen_of(run)), run)


def require_unchanged(frozen: Frozen, today: Iterable[Arm]) -> None:
    for arm in today:
        if not frozen.has_version(arm.name, arm.packet_version):
            versions = f"Its version was {frozen.memory_versions[arm.name]}, and is {arm.packet_version}."
            raise NotReadyError(
                f"The arm {arm.name} has changed since this run was frozen. {versions} Start a new run."
            )


def fund(run: Run, memory: OutsideArm) -> None:
    """Allow the memory to spend whatever is left of `max_cost`."""
    pricing = run_queries.pricing(run)
    allowance = inf if pricing.max_cost is None else pricing.max_cost - pausing.spent(run).known
    memory.account = Account(memory.name, pricing, allowance)


class PacketProgress:
    """A `Watcher` that stores the progress and the tokens spent so far, and stops the memory when the run stops."""

    def __init__(self, run: Run, on_built: Watcher) -> None:
        self._run = run
        self._on_built = on_built
        self._stored_at = -_STORE_EVERY_SECONDS
        self._account = Account()

    def fund(self, memory: OutsideArm) -> None:
        self.settle()
        fund(self._run, memory)
        self._account = memory.account

    @transaction.atomic
    def settle(self) -> None:
        """Store the tokens spent since the last call."""
        if tokens := self._account.take():
            pausing.count_tokens(lock_run_row(self._run.pk), tokens)

    def __call__(self, memory: str, done: int, total: int) -> None:
        self._on_built(memory, done, total)
        if done < total and time.monotonic() - self._stored_at < _STORE_EVERY_SECONDS:
            return
        self._stored_at = time.monotonic()
        with transaction.atomic():
            self.settle()
            run = lock_run_row(self._run.pk)
            run.building = {"memory": memory, "done": done, "total": total} if done < total else None
            run.save(update_fields=["building"])
        self.raise_if_stopped()

    def raise_if_stopped(self) -> None:
        with transaction.atomic():
            may_continue = pausing.may_continue(lock_run_row(self._run.pk))
        give_back_connection()
        if jobs.stopping.is_set() or not may_continue:
            raise StoppedError
