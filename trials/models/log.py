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
    """Text has been erased from its rows, and is still to be purged from the database's file."""

    at = models.DateTimeField(auto_now_add=True)
    # While such a row exists, the triggers let permanent text be changed. It is true only inside one transaction.
    is_under_way = models.BooleanField(default=False)
    is_vacuumed = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"erasure {self.pk}"


def record(*, actor: User | None, action: str, subject: object, detail: str = "") -> None:
    """Call this inside the change's transaction. An entry never holds a key, a secret or an answer."""
    Event.objects.create(actor=actor, action=action, subject=str(subject), detail=detail)
