"""The tables that hold answer keys. Only `services.keys.sealed` may import them."""

from django.db import models

from trials.models.corpora import History
from trials.models.studies import Amendment


class SealedPart(models.Model):
    """A history's rules, facts and key. No relation leads here, so no serializer or lookup can reach it."""

    history = models.OneToOneField(History, models.CASCADE, primary_key=True, related_name="+")
    json = models.TextField()

    def __str__(self) -> str:
        return f"sealed part {self.pk}"


class CorrectedPart(models.Model):
    """The sealed part that replaces a history's own in one study, after a key correction."""

    amendment = models.OneToOneField(Amendment, models.CASCADE, primary_key=True, related_name="+")
    json = models.TextField()

    def __str__(self) -> str:
        return f"corrected part {self.pk}"
