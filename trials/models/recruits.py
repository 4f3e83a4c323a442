"""A study's join link, and the people who came by it from a crowd platform."""

from django.conf import settings
from django.db import models

from trials.core.studies.recruitment import MAX_ID_CHARS
from trials.models.seats import Participant
from trials.models.studies import Study


class JoinLink(models.Model):
    study = models.OneToOneField(Study, models.PROTECT, primary_key=True, related_name="+")
    # Not hashed, because the coordinator must be able to look it up, and every participant is given it.
    secret = models.CharField(max_length=64, unique=True)
    paused = models.BooleanField(default=False)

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
    platform_id = models.CharField(max_length=MAX_ID_CHARS)
    # Either of these lets them back in. The first is empty if the platform named no visit.
    visit_hash = models.CharField(max_length=64, blank=True)
    browser_hash = models.CharField(max_length=64)
    last_active = models.DateTimeField()
    # What a withdrawal took out of their totals, which they must still be paid for.
    erased_answers = models.PositiveIntegerField(default=0)
    erased_seconds = models.FloatField(default=0)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["platform_id", "study"], name="one_seat_a_platform_id"),)

    def __str__(self) -> str:
        return f"recruit {self.pk}"
