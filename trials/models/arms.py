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

    class Meta:
        constraints = (models.UniqueConstraint(fields=["arm", "public"], name="uploaded_packet_once"),)

    def __str__(self) -> str:
        return f"uploaded packet {self.pk}"
