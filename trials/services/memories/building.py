"""Builds an arm's packets for a whole dataset. Each space's packets are stored as they come, so a kill loses none."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, ArmError
from trials.core.memory.effort import Built, Effort
from trials.core.memory.items import new_space
from trials.core.memory.search import AGENT
from trials.core.runs.calling import DaemonPool, StoppedError
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.packet_builder import OutsideArm, Reading, Space, build_packets, reading_of
from trials.models import MemoryLease, OpenSpace, Packet, PublicPart, SourcePacket
from trials.models.corpora import unpack_packet
from trials.services.memories.arm_queries import why_withdrawn
from trials.services.memories.packets import Scope, store_packets
from trials.services.operations.jobs import LEASE, renewing
from trials.services.transactions.locks import batches, give_back_connection, lock_shared_content

_LEASE_POLL_SECONDS = 0.25
_POLL_SECONDS = 0.5
_KEY_FIELDS = {Packet: "public_id", SourcePacket: "asked"}

# Takes the memory's name, the number of spaces done, and the total. It may raise `StoppedError` to stop the work.
Watcher = Callable[[str, int, int], None]


@contextmanager
def memory_lease(memory: MemorySettings, subject: str, while_waiting: Callable[[], None]) -> Iterator[None]:
    """Hold a lease on a memory, so that only one job fills it at a time. `while_waiting` may raise to give up."""
    if memory.kind == "builtin":
        yield
        return
    name = lease_name(memory)
    holder = uuid4()
    while not _take_lease(name, subject, holder):
        while_waiting()
        give_back_connection()
        time.sleep(_LEASE_POLL_SECONDS)
    own = MemoryLease.objects.filter(memory=name, holder=holder)
    try:
        with renewing(lambda: own.update(until=timezone.now() + LEASE)):
            yield
    finally:
        own.delete()


def lease_name(memory: MemorySettings) -> str:
    place = [memory.kind, (memory.base_url or "").rstrip("/"), memory.model_name or "", memory.entry_point or ""]
    return jsontext.digest([*place, memory.config or {}, *(memory.command or ())])


def _take_lease(memory: str, subject: str, holder: UUID) -> bool:
    """Try to take the lease. One that the same subject holds was left by a killed attempt, so it is taken over."""
    now = timezone.now()
    lease = {"subject": subject, "holder": holder, "until": now + LEASE}
    MemoryLease.objects.bulk_create([MemoryLease(memory=memory, **lease)], ignore_conflicts=True)
    return bool(MemoryLease.objects.filter(Q(until__lt=now) | Q(subject=subject), memory=memory).update(**lease))


def open_space(arm: OutsideArm, subject: str) -> str:
    """Name a new space, and record it before the memory hears of it."""
    return OpenSpace.objects.create(name=new_space(), arm=arm.name, arm_version=arm.version, subject=subject).name


def spaces_still_open(names: Collection[str]) -> set[str]:
    return set(OpenSpace.objects.filter(name__in=names, abandoned=False).values_list("name", flat=True))


def close_space(name: str, deletion: Future[None]) -> None:
    if isinstance(deletion.exception(), ArmError):
        # Any later work with the same memory tries to delete an abandoned space.
        OpenSpace.objects.filter(name=name).update(abandoned=True)
    else:
        deletion.result()
        OpenSpace.objects.filter(name=name).delete()


def delete_spaces_left(arm: OutsideArm, subject: str) -> None:
    """Delete the spaces of an earlier attempt on this subject, and any that could not be deleted before."""
    left = OpenSpace.objects.filter(Q(subject=subject) | Q(abandoned=True, arm_version=arm.version), arm=arm.name)
    left.update(abandoned=True)
    for space in list(left.filter(abandoned=True)):
        try:
            arm.delete(space.name)
        except ArmError:  # Give up, since waiting for a time-out on each other space would hold up the work.
            return
        OpenSpace.objects.filter(pk=space.pk).delete()


def spaces_left_by(subject: str) -> list[str]:
    return list(OpenSpace.objects.filter(subject=subject).order_by("pk").values_list("name", flat=True))


def packet_row(
    table: type[Packet] | type[SourcePacket], key: str, arm: str, version: str, word_cap: int, effort: Effort | None
) -> Packet | SourcePacket:
    own: dict[str, Any] = {_KEY_FIELDS[table]: key} | ({"tested": True} if table is Packet else {})
    effort = effort if table is Packet else effort or Effort()  # Only a history's packet may have none.
    return table(**own, arm=arm, arm_version=version, word_cap=word_cap, effort=msgspec.to_builtins(effort))


class Workload(NamedTuple):
    """A dataset's spaces, and the table that holds their packets."""

    table: type[Packet] | type[SourcePacket]
    spaces: Sequence[Space]

    @property
    def key_field(self) -> str:
        return _KEY_FIELDS[self.table]

    def rows(self, keys: Iterable[str] | None = None, **fields: object) -> Iterator[QuerySet[Any]]:
        """Yield the stored packets for some keys, or for all, as one queryset for each batch of keys."""
        keys = (key for space in self.spaces for key in space.keys) if keys is None else keys
        for batch in batches(keys, 200):
            yield self.table.objects.filter(**{f"{self.key_field}__in": batch}, **fields)


def of_histories(hashes: Collection[str]) -> Workload:
    """Return the workload of the histories whose public parts have these hashes."""

    def read(on_one_thread: list[str]) -> Reading:
        return reading_of([part.value for part in PublicPart.objects.filter(pk__in=on_one_thread).order_by("pk")])

    return Workload(Packet, [Space(keys, partial(read, keys)) for keys in _by_space(hashes)])


def _by_space(hashes: Collection[str]) -> list[list[str]]:
    """Group the hashes by thread. The groups are sorted by hash, so that their order does not reveal the pairs."""
    shared: dict[str, list[str]] = {}
    for batch in batches(sorted(set(hashes)), 500):
        for public_hash, thread in PublicPart.objects.filter(pk__in=batch).values_list("pk", "thread"):
            shared.setdefault(thread or public_hash, []).append(public_hash)
    return [sorted(shared[name]) for name in sorted(shared)]


def build(
    arm: Arm, workload: Workload, *, scope: Scope, word_caps: Sequence[int], subject: str, watch: Watcher
) -> None:
    """Make and store every packet that the scope lacks.

    Args:
        arm: Any arm that does not use the answer key.
        workload: What the arm must read and answer.
        scope: The run, lock or round of checks that owns the packets.
        word_caps: A space is read once for all of these.
        subject: The job subject. A later attempt with the same subject deletes any spaces that a kill left behind.
        watch: Called with the progress.
    """
    if arm.search == AGENT:  # Its trials make its packets.
        return
    total = len(workload.spaces)
    every = (_DueSpace(arm, scope.version_of(arm), workload, space, word_caps) for space in workload.spaces)
    due = deque(one for one in every if one.missing())
    if not isinstance(arm, OutsideArm):
        while due:
            watch(arm.name, total - len(due), total)
            if (one := due.popleft()).load():
                one.store(one.build())
        watch(arm.name, total, total)
        return
    with closing(arm):
        delete_spaces_left(arm, subject)
        if not due:
            watch(arm.name, total, total)
            return
        lease = memory_lease(arm.settings, subject, lambda: watch(arm.name, total - len(due), total))
        with lease, closing(DaemonPool(arm.settings.concurrency)) as pool:
            _Builder(arm, pool, due, subject).run(lambda left: watch(arm.name, total - left, total))


@dataclass
class _DueSpace:
    """One space that lacks some of its packets."""

    arm: Arm
    version: str
    workload: Workload
    space: Space
    word_caps: Sequence[int]

    def missing(self) -> dict[int, set[str]]:
        """Return the keys that have no packet, by cap. A cap that lacks none is left out."""
        missing = {cap: set(self.space.keys) for cap in self.word_caps}
        stored = {"arm": self.arm.name, "arm_version": self.version, "word_cap__in": self.word_caps}
        for rows in self.workload.rows(self.space.keys, **stored):
            for cap, key in rows.values_list("word_cap", self.workload.key_field):
                missing[cap].discard(key)
        return {cap: keys for cap, keys in missing.items() if keys}

    def load(self) -> bool:
        """Read the turns and the questions for the packets that are still missing. Return False if none is."""
        missing = self.missing()
        self._caps = list(missing)
        wanted = set[str]().union(*missing.values())
        if wanted:
            reading = self.space.read()
            asked = {key: one for key, one in zip(self.space.keys, reading.asked, strict=True) if key in wanted}
            turns = reading.turns()  # Read now, since `build` may run in a thread with no database connection.
            self._keys = list(asked)
            self._reading = Reading(lambda: turns, list(asked.values()))
        return bool(wanted)

    def build(self, space_name: str = "") -> dict[int, list[Built]]:
        return build_packets(self.arm, self._reading, self._caps, space_name)

    def store(self, built: Mapping[int, Sequence[Built]]) -> None:
        store_packets(
            [
                (packet_row(self.workload.table, key, self.arm.name, self.version, cap, effort or Effort()), packet)
                for cap, packets in built.items()
                for key, (packet, effort) in zip(self._keys, packets, strict=True)
            ]
        )


def load(workload: Workload, place: Mapping[str, object], keys: Iterable[str] | None = None) -> Iterator[Built]:
    """Yield the stored packets for some keys, or for all. `place` is from `packets.place_in_run`."""
    for rows in workload.rows(keys, **place):
        for packed, effort in rows.order_by("pk").values_list("body__packed", "effort"):
            yield Built(unpack_packet(packed), None if effort is None else jsontext.convert(effort, Effort))


def copy_cached_packets(arm: Arm, workload: Workload, scope: Scope, word_caps: Sequence[int]) -> int:
    """Copy each packet that the scope lacks from the newest other scope that has it. Return the number copied.

    A copy shares the original's body.
    """
    own = scope.version_of(arm)
    version, is_scoped, _ = own.rpartition("@")
    if not (scope.name and is_scoped) or arm.search == AGENT:
        return 0
    key = workload.key_field
    copied = 0
    lock_shared_content()
    for rows in (rows for cap in word_caps for rows in workload.rows(arm=arm.name, word_cap=cap)):
        earlier = rows.filter(arm_version__startswith=f"{version}@")
        lacking = earlier.exclude(**{f"{key}__in": rows.filter(arm_version=own).values(key)})
        newest = dict(lacking.order_by("pk").values_list(key, "pk"))
        copies = list(rows.filter(pk__in=newest.values()))
        for copy in copies:
            copy.pk = None
            copy.arm_version = own
        rows.bulk_create(copies, batch_size=100, ignore_conflicts=True)
        copied += len(copies)
    return copied


class _Builder:
    """Fills several spaces at once, each in a thread of the pool. Only the calling thread uses the database."""

    def __init__(self, arm: OutsideArm, pool: DaemonPool, due: deque[_DueSpace], subject: str) -> None:
        self._arm = arm
        self._pool = pool
        self._due = due
        self._subject = subject
        self._left = len(due)
        # Each running future, with the function that handles its outcome.
        self._under_way: dict[Future[Any], Callable[[Future[Any]], None]] = {}
        self._error: BaseException | None = None

    def run(self, report_remaining: Callable[[int], None]) -> None:
        self._arm.stop.clear()
        self._arm.withdrawn.clear()
        while True:
            try:
                report_remaining(self._left)
            except StoppedError as error:
                self._stop(error)
            self._stop_if_withdrawn()
            self._start_readings()
            if not self._under_way:
                break
            for ended in wait(self._under_way, _POLL_SECONDS, FIRST_COMPLETED).done:
                self._under_way.pop(ended)(ended)
        if self._error:
            raise self._error

    def _stop_if_withdrawn(self) -> None:
        """Stop if an admin has taken the memory out of use. It is sent nothing more, even for a half-filled space."""
        endpoint = self._arm.settings.endpoint
        if self._left and endpoint and (reason := why_withdrawn([endpoint])):
            self._arm.withdrawn.set()
            self._stop(ArmError(reason))

    def _start_readings(self) -> None:
        while self._due and self._error is None and len(self._under_way) < self._arm.settings.concurrency:
            due = self._due.popleft()
            if not due.load():
                self._left -= 1
                continue
            space = open_space(self._arm, self._subject)
            reading = self._pool.submit(partial(due.build, space))
            self._under_way[reading] = partial(self._after_reading, due, space)

    def _after_reading(self, due: _DueSpace, space: str, outcome: Future[dict[int, list[Built]]]) -> None:
        """Store a space's packets and then delete the space, so that a kill in between costs no second reading."""
        with transaction.atomic():
            if not spaces_still_open([space]):
                # Another attempt presumed this builder lost, and may have emptied the space, so read it again.
                self._due.append(due)
            elif error := outcome.exception():
                self._stop(error)
            else:
                due.store(outcome.result())
                self._left -= 1
        deleting = self._pool.submit(partial(self._arm.delete, space))
        self._under_way[deleting] = partial(close_space, space)

    def _stop(self, error: BaseException) -> None:
        """Start no more readings. Those under way continue, unless they are waiting to retry."""
        self._error = self._error or error
        self._arm.stop.set()


def in_steps(step: Callable[[], None]) -> Watcher:
    """Return a `Watcher` that calls a job's `step` once for each finished space."""
    reported: dict[str, int] = {}

    def watch(memory: str, done: int, total: int) -> None:
        for _ in range(done - reported.get(memory, 0)):
            step()
        reported[memory] = done

    return watch
