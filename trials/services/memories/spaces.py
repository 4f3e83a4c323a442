"""Keeps track of the spaces that are open in outside memories, so that none is left behind."""

from django.db.models import Q

from trials.core.memory.arm import ArmError
from trials.core.memory.turns import new_space
from trials.core.runs.outside_arm import OutsideArm
from trials.models import OpenSpace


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
