"""Keeps track of who is using each outside memory, and of the spaces that are open in it, so that none is left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import UUID, uuid4

from django.db.models import Q
from django.utils import timezone

from trials.core.formats import jsontext
from trials.core.memory.arm import ArmError
from trials.core.memory.items import new_space
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.packet_builder import OutsideArm
from trials.models import MemoryLease, OpenSpace
from trials.services.operations.leases import LEASE, renewing
from trials.services.transactions.pool import give_back_connection

_POLL_SECONDS = 0.25


@contextmanager
def taking_a_turn(memory: MemorySettings, subject: str, while_waiting: Callable[[], None]) -> Iterator[None]:
    """Waits until nothing else on the bench is filling this memory. `while_waiting` may raise to give up."""
    if memory.kind == "builtin":
        yield
        return
    place = [memory.kind, (memory.base_url or "").rstrip("/"), memory.model_name or "", memory.entry_point or ""]
    name = jsontext.digest([*place, memory.config or {}])
    holder = uuid4()
    while not _take(name, subject, holder):
        while_waiting()
        give_back_connection()
        time.sleep(_POLL_SECONDS)
    own = MemoryLease.objects.filter(memory=name, holder=holder)
    try:
        with renewing(lambda: own.update(until=timezone.now() + LEASE)):
            yield
    finally:
        own.delete()


def _take(memory: str, subject: str, holder: UUID) -> bool:
    """A lease of the same subject is that of an attempt which was killed."""
    now = timezone.now()
    lease = {"subject": subject, "holder": holder, "until": now + LEASE}
    MemoryLease.objects.bulk_create([MemoryLease(memory=memory, **lease)], ignore_conflicts=True)
    return bool(MemoryLease.objects.filter(Q(until__lt=now) | Q(subject=subject), memory=memory).update(**lease))


def open_space(arm: OutsideArm, subject: str) -> OpenSpace:
    return OpenSpace.objects.create(name=new_space(), arm=arm.name, arm_version=arm.version, subject=subject)


def is_untouched(space: OpenSpace) -> bool:
    """False once someone else has taken its builder for lost, and may have emptied it."""
    return OpenSpace.objects.filter(pk=space.pk, abandoned=False).exists()


def abandon(space: OpenSpace) -> None:
    """Any later work with the same memory tries to delete it."""
    OpenSpace.objects.filter(pk=space.pk).update(abandoned=True)


def delete_those_left(arm: OutsideArm, subject: str) -> None:
    """Those of an earlier attempt on this subject, and any that could not be deleted before."""
    left = OpenSpace.objects.filter(Q(subject=subject) | Q(abandoned=True, arm_version=arm.version), arm=arm.name)
    left.update(abandoned=True)
    for space in list(left.filter(abandoned=True)):
        try:
            arm.delete(space.name)
        except ArmError:  # Waiting out a time-out for each of the others would hold up the work.
            return
        OpenSpace.objects.filter(pk=space.pk).delete()


def left_by(subject: str) -> list[str]:
    return list(OpenSpace.objects.filter(subject=subject).order_by("pk").values_list("name", flat=True))
