from django.db import models

from trials.models.corpora import PublicPart


class UploadedArm(models.Model):
    """An arm whose packets came in files."""

    name = models.CharField(max_length=60, unique=True)
    # Raised by an upload that changes a packet, so that stored ones are not reused.
    version = models.PositiveIntegerField(default=1)

    def __str__(self) -> str:
        return self.name


class UploadedPacket(models.Model):
    arm = models.ForeignKey(UploadedArm, models.CASCADE, related_name="packets", db_index=False)
    public = models.ForeignKey(PublicPart, models.PROTECT, related_name="+", db_index=False)
    positions = models.JSONField()
    # If it came as items, these are they, and it has no positions. As text, which can hold any character.
    items_json = models.TextField(default="")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["arm", "public"], name="uploaded_packet_once"),)

    def __str__(self) -> str:
        return f"uploaded packet {self.pk}"


class SourcePacket(models.Model):
    """What an outside memory gave for one question about a source that is no history."""

    # A hash of the source's turns and the question.
    asked = models.CharField(max_length=64)
    arm = models.CharField(max_length=80)
    arm_version = models.CharField(max_length=200)
    word_cap = models.PositiveIntegerField()
    json = models.TextField()
    effort = models.JSONField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["arm", "arm_version", "word_cap", "asked"], name="source_packet_once"),
        )

    def __str__(self) -> str:
        return f"source packet {self.pk}"


class OpenSpace(models.Model):
    """A space that may exist in an outside memory. It is stored before the first call, so that a kill leaks none."""

    name = models.CharField(max_length=80, unique=True)
    arm = models.CharField(max_length=80)
    arm_version = models.CharField(max_length=200)
    # The run, the lock or the checks that opened it.
    subject = models.CharField(max_length=80, db_index=True)
    # Anyone may be deleting it, so nothing that it gives is kept.
    abandoned = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name


class MemoryLease(models.Model):
    """The right to fill one memory's spaces. Runs take turns at it, so that its concurrency holds over them all."""

    # A hash of where the memory is.
    memory = models.CharField(max_length=64, primary_key=True)
    # The run, the lock or the checks that hold it.
    subject = models.CharField(max_length=80)
    holder = models.UUIDField()
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"lease of {self.subject}"
