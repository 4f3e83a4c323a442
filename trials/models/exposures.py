from django.db import models

from trials.models.accounts import User
from trials.models.sessions import TrialSession


class Exposure(models.Model):
    """A person was served a history or saw its key. The public part's hash survives copies and versions."""

    class Source(models.TextChoices):
        SERVED = "served"
        REVEAL = "reveal"
        BENCH = "bench"
        EXPORT = "export"
        UPLOAD = "upload"
        ADMIN = "admin"
        AUDIT = "audit"
        RESULTS = "results"
        BUNDLE = "bundle"
        EARLIER_TEXT = "earlier_text", "Before an edit"
        SAME_ID = "same_id", "Under the same platform id"

    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    public_hash = models.CharField(max_length=64)
    source = models.CharField(max_length=16, choices=Source, db_column="road")
    session = models.ForeignKey(TrialSession, models.PROTECT, null=True, related_name="+")
    first_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = (models.Index(fields=["public_hash", "user"]),)
        constraints = (
            models.UniqueConstraint(
                fields=["user", "public_hash", "source"], condition=models.Q(session=None), name="exposure_once"
            ),
        )

    def __str__(self) -> str:
        return f"{self.source} {self.public_hash[:12]}"
