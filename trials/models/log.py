"""The log of who did what, and the erasures that are still to be purged."""

from django.db import models

from trials.models.accounts import User


class Event(models.Model):
    """An entry in the log of who did what. A trigger refuses to delete one, or to change it except in an erasure."""

    at = models.DateTimeField(auto_now_add=True)
    # Null for a command run on the server.
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    action = models.CharField(max_length=40)
    subject = models.CharField(max_length=200, db_index=True)
    detail = models.TextField(blank=True)

    class Meta:
        verbose_name = "log entry"
        verbose_name_plural = "log"

    def __str__(self) -> str:
        return f"{self.action}: {self.subject}"


class Erasure(models.Model):
    """A record that text has been erased from its rows, and is still to be purged from the database's file."""

    at = models.DateTimeField(auto_now_add=True)
    # While a row has this set, the triggers allow changes to permanent text. It is true only inside one transaction.
    is_under_way = models.BooleanField(default=False)
    is_vacuumed = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"erasure {self.pk}"


def record(*, actor: User | None, action: str, subject: object, detail: str = "") -> None:
    """Add a log entry. Call this inside the change's transaction, and never pass a key, a secret or an answer."""
    Event.objects.create(actor=actor, action=action, subject=str(subject), detail=detail)
