"""A study's join link, and the people who came by it from a crowd platform."""

from django.conf import settings
from django.db import models
from django.utils import timezone

from trials.core.studies.recruitment import MAX_ID_CHARS
from trials.models.seats import Participant
from trials.models.studies import Study


class JoinLink(models.Model):
    study = models.OneToOneField(Study, models.PROTECT, primary_key=True, related_name="+")
    # Not hashed, because the coordinator must be able to look it up, and every participant is given it.
    secret = models.CharField(max_length=64, unique=True)
    paused = models.BooleanField(default=False)
    # Whether the ids are erased without being asked. Not so in a study that was locked before readers were told that.
    erases_ids = models.BooleanField(default=False)
    ids_erased_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"join link of {self.study}"

    @property
    def url(self) -> str:
        return f"{settings.REVBENCH_URL}/join/{self.secret}/"

    @property
    def address_to_paste(self) -> str:
        assert self.study.protocol.recruitment is not None
        return self.study.protocol.recruitment.address_to_paste(self.url)


class Recruit(models.Model):
    """The only row that holds a platform's id, which is personal data."""

    participant = models.OneToOneField(Participant, models.PROTECT, primary_key=True, related_name="recruit")
    study = models.ForeignKey(Study, models.PROTECT, related_name="+")
    # Empty once it has been erased.
    platform_id = models.CharField(max_length=MAX_ID_CHARS, blank=True)
    # A keyed hash of the id, which outlives it. Exposures follow it from study to study.
    id_hash = models.CharField(max_length=64, db_index=True, default="")
    # Either of these lets them back in. The first is empty if the platform named no visit.
    visit_hash = models.CharField(max_length=64, blank=True)
    browser_hash = models.CharField(max_length=64)
    # When they last did something, and when one of their pages last said that it was open.
    last_active = models.DateTimeField()
    last_seen = models.DateTimeField(default=timezone.now)
    # What a withdrawal took out of their totals, which they must still be paid for.
    erased_answers = models.PositiveIntegerField(default=0)
    erased_seconds = models.FloatField(default=0)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["platform_id", "study"], condition=~models.Q(platform_id=""), name="one_seat_a_platform_id"
            ),
        )

    def __str__(self) -> str:
        return f"recruit {self.pk}"


class TurnedAway(models.Model):
    """Someone who came by the join link and got no seat. The hash only keeps a reload from counting twice."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="+", db_index=False)
    id_hash = models.CharField(max_length=64)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["study", "id_hash"], name="turned_away_once"),)

    def __str__(self) -> str:
        return f"turned away {self.pk}"


class IdKey(models.Model):
    """One row: the key of the ids' hashes. It is not the site's secret key, which no backup holds."""

    secret = models.CharField(max_length=64)

    def __str__(self) -> str:
        return "key of the ids' hashes"
