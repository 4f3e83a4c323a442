from django.db import models

from trials.models.accounts import User


class Event(models.Model):
    """An entry in the log of who did what. A trigger refuses to change or delete one."""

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
