"""Trial sessions, their submissions, and who has seen which history."""

import uuid
from functools import cached_property
from typing import Literal

import msgspec
from django.db import models

from trials.core.studies.recruitment import Counts
from trials.core.tasks.revision.examples import THREAD_HISTORY, WORKED_HISTORY
from trials.core.tasks.revision.scorer import Score
from trials.models.accounts import User
from trials.models.corpora import History, Packet
from trials.models.fields import ExactTextField
from trials.models.studies import Participant, Seat, Slot, Study


class TrialSession(models.Model):
    """One reader, one history and one packet."""

    class Purpose(models.TextChoices):
        PRACTICE = "practice"
        PREVIEW = "preview"
        QUALIFICATION = "qualification"
        STUDY = "study"

    class Ending(models.TextChoices):
        """Why a trial can no longer be answered."""

        REPLACED = "replaced"
        CLOSED = "closed"
        WITHDRAWN = "withdrawn"
        EXCLUDED = "excluded"
        # The trial's answer was erased when its reader withdrew.
        ERASED = "erased"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    purpose = models.CharField(max_length=13, choices=Purpose, default=Purpose.PRACTICE)
    reader = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    history = models.ForeignKey(History, models.PROTECT, related_name="+")
    packet = models.ForeignKey(Packet, models.PROTECT, related_name="+", db_index=False)
    study = models.ForeignKey(Study, models.PROTECT, null=True, related_name="+")
    participant = models.ForeignKey(Participant, models.PROTECT, null=True, related_name="sessions")
    seat = models.ForeignKey(Seat, models.PROTECT, null=True, related_name="sessions")
    slot = models.ForeignKey(Slot, models.PROTECT, null=True, related_name="+", db_index=False)
    opened_at = models.DateTimeField(auto_now_add=True)
    scored_at = models.DateTimeField(null=True)
    revealed_at = models.DateTimeField(null=True)
    ending = models.CharField(max_length=9, choices=Ending, blank=True)
    # Time on task. The clock runs from `clock_from`, and is stopped while that is null.
    seconds = models.FloatField(default=0)
    clock_from = models.DateTimeField(null=True)
    # True if a page sends heartbeats, so that silence means the reader is away. A script sends none.
    watched = models.BooleanField(default=False)

    class Meta:
        indexes = (
            models.Index(fields=["reader", "opened_at"]),
            models.Index(fields=["slot"], name="sessions_of_a_slot"),
            models.Index(fields=["packet"], name="sessions_of_a_packet"),
        )
        constraints = (
            models.CheckConstraint(
                condition=models.Q(revealed_at__isnull=True) | models.Q(scored_at__isnull=False),
                name="no_reveal_before_a_score",
            ),
            models.CheckConstraint(condition=models.Q(ending="") | models.Q(scored_at=None), name="scored_or_ended"),
            models.CheckConstraint(
                condition=models.Q(purpose="study", slot__isnull=False, seat__isnull=False, participant__isnull=False)
                | ~models.Q(purpose="study") & models.Q(slot=None),
                name="only_a_study_trial_has_a_slot",
            ),
            models.UniqueConstraint(
                fields=["seat"], condition=models.Q(scored_at=None, ending=""), name="one_open_trial_a_seat"
            ),
            models.UniqueConstraint(fields=["slot"], condition=models.Q(ending=""), name="one_result_a_slot"),
        )

    def __str__(self) -> str:
        return str(self.id)

    @property
    def state(self) -> Literal["open", "scored", "revealed", "unanswered"]:
        if self.ending:
            return "unanswered"
        return "revealed" if self.revealed_at else "scored" if self.scored_at else "open"

    @property
    def is_practice(self) -> bool:
        return self.purpose == self.Purpose.PRACTICE

    @property
    def is_exercise(self) -> bool:
        """Whether this is practice on one of the Guide's two examples, whose answers everyone is shown."""
        is_an_example = self.history.name in (WORKED_HISTORY, THREAD_HISTORY)
        return self.is_practice and is_an_example and self.history.version.corpus.builtin

    @property
    def is_qualifying(self) -> bool:
        return self.purpose == self.Purpose.QUALIFICATION

    @property
    def is_self_chosen(self) -> bool:
        """Whether the reader opened this through their own access to the corpus, and not through a seat in a study."""
        return self.purpose in (self.Purpose.PRACTICE, self.Purpose.PREVIEW)

    @property
    def has_integrity_counts(self) -> bool:
        return self.participant_id is not None and self.study is not None and self.study.protocol.integrity

    @property
    def feedback_held(self) -> bool:
        """Whether the score and the key must wait for the study to close. A recruit never gets them."""
        if self.purpose != self.Purpose.STUDY or self.study is None:
            return False
        if self.study.closed_at is None:
            return self.study.protocol.feedback == "after_close"
        return self.study.protocol.recruitment is not None and bool(self.reader.recruited)


class Draft(models.Model):
    """The answer as it is being typed."""

    session = models.OneToOneField(TrialSession, models.CASCADE, primary_key=True, related_name="+")
    text = ExactTextField()
    # A version vector: for each page that has led to this text, how many edits it made.
    version = models.JSONField(null=True)
    # The number of saves. It stands in for `version` in a draft from release 0.2, which has none.
    revision = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"draft of {self.pk}"


class Submission(models.Model):
    """An answer as given, with its score. A trigger refuses any change to a row, except in an erasure."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    session = models.ForeignKey(TrialSession, models.PROTECT, related_name="submissions")
    answer = ExactTextField()
    result = models.JSONField()
    scorer_version = models.PositiveSmallIntegerField()
    after_reveal = models.BooleanField()
    # Outside practice, the first submission is the only one.
    final = models.BooleanField()
    exposed = models.BooleanField()
    # Why a model gave no answer: "withheld", "refused" or "error". Such a trial scores 0, and is counted apart.
    absence = models.CharField(max_length=8, blank=True)
    # True if this submission replaced an error after the study had closed.
    retried = models.BooleanField(null=True)
    submitted_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["session"], condition=models.Q(final=True), name="one_final_submission"),
        )

    def __str__(self) -> str:
        return str(self.id)

    @cached_property
    def score(self) -> Score:
        return msgspec.convert(self.result, Score)

    @property
    def shown_score(self) -> Score | None:
        """The score as its own reader may see it."""
        return None if self.session.feedback_held else self.score


class IntegrityCounts(models.Model):
    """What the Read page counted on a trial. The fields are those of `core.studies.recruitment.Counts`."""

    session = models.OneToOneField(TrialSession, models.CASCADE, primary_key=True, related_name="integrity")
    copied_chars = models.PositiveIntegerField(default=0)
    pasted_chars = models.PositiveIntegerField(default=0)
    seconds_away = models.PositiveIntegerField(default=0)
    scripted_events = models.PositiveIntegerField(default=0)
    outside_page = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"counts of {self.pk}"

    @property
    def counts(self) -> Counts:
        return msgspec.convert(self, Counts, from_attributes=True)


class Problem(models.Model):
    """What a reader reported about a trial."""

    session = models.ForeignKey(TrialSession, models.PROTECT, related_name="+")
    text = ExactTextField()
    at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"problem {self.pk}"


class Exposure(models.Model):
    """A record that a person was served a history or saw its key.

    It names the history by its public part's hash, which stays the same across copies and versions.
    """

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


class Twin(models.Model):
    """Says that a history has the keys of another's family, in other words. An exposure to one holds for both."""

    public_hash = models.CharField(max_length=64)
    twin_hash = models.CharField(max_length=64)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["public_hash", "twin_hash"], name="twin_once"),)

    def __str__(self) -> str:
        return f"twin {self.pk}"
