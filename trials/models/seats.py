"""A locked study's schedule, and the people who take its seats."""

from django.db import models

from trials.models.accounts import User
from trials.models.corpora import History, Packet
from trials.models.studies import Study


class Cell(models.Model):
    """One history under one arm."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="cells", db_index=False)
    history = models.ForeignKey(History, models.PROTECT, related_name="+")
    packet = models.ForeignKey(Packet, models.PROTECT, related_name="+", db_index=False)
    # Part of the qualification round, and of no seat.
    qualifying = models.BooleanField(default=False)
    known_to_all = models.BooleanField()
    # Kept by a trigger, so that the progress page never counts submissions.
    answers = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["study", "history", "packet", "qualifying"], name="cell_once"),)

    def __str__(self) -> str:
        return f"cell {self.pk}"


class Seat(models.Model):
    study = models.ForeignKey(Study, models.PROTECT, related_name="seats", db_index=False)
    number = models.PositiveIntegerField()
    size = models.PositiveIntegerField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["study", "number"], name="seat_number_once"),)

    def __str__(self) -> str:
        return f"seat {self.number}"


class Slot(models.Model):
    """One planned trial: a cell at its place in a seat."""

    seat = models.ForeignKey(Seat, models.PROTECT, related_name="slots", db_index=False)
    position = models.PositiveIntegerField()
    cell = models.ForeignKey(Cell, models.PROTECT, related_name="+")
    # Set if it was added after the lock, to take the place of one that an excluded reader had answered.
    # Without a constraint, because checking one would scan the table for each slot that is deleted.
    repeats = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )

    class Meta:
        indexes = (models.Index(fields=["repeats"], condition=models.Q(repeats__isnull=False), name="repeated_slots"),)
        constraints = (models.UniqueConstraint(fields=["seat", "position"], name="slot_position_once"),)

    def __str__(self) -> str:
        return f"slot {self.pk}"


class Participant(models.Model):
    """A person in a study. Whatever changes their trials locks this row first."""

    class Status(models.TextChoices):
        SEATED = "seated"
        REPLACED = "replaced"
        UNQUALIFIED = "unqualified"
        WITHDRAWN = "withdrawn"
        # Excluded before they had finished.
        EXCLUDED = "excluded"
        # Had answered their share when some of the seat's trials were freed, so the seat is free again.
        FINISHED = "finished"
        # Still seated when the study closed.
        CLOSED = "closed"

    study = models.ForeignKey(Study, models.PROTECT, related_name="participants", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    seat = models.ForeignKey(Seat, models.PROTECT, related_name="participants")
    pseudonym = models.CharField(max_length=12)
    # The coordinator's own reminder of who this is. It is in no export.
    label = models.CharField(max_length=80, blank=True)
    # The account was made for this study, so its coordinator may issue links to it.
    invited = models.BooleanField()
    # How many of the seat's trials are theirs to answer.
    share = models.PositiveIntegerField()
    # As the study's coordinator or an admin they could read its seed, and so its schedule.
    insider = models.BooleanField(default=False)
    status = models.CharField(max_length=12, choices=Status, default=Status.SEATED)
    consent_version = models.CharField(max_length=200, blank=True)
    consented_at = models.DateTimeField(null=True)
    qualified_at = models.DateTimeField(null=True)
    # Totals of their study trials, kept with each answer.
    answered = models.PositiveIntegerField(default=0)
    seconds = models.FloatField(default=0)
    last_answer = models.DateTimeField(null=True)
    # They were excluded while the study was open, so their answers fill none of the seat's trials.
    is_set_aside = models.BooleanField(default=False)
    # Where in the seat their next trial most likely is.
    position = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["study", "user"], name="one_seat_a_person"),
            models.UniqueConstraint(fields=["study", "pseudonym"], name="pseudonym_once"),
            models.UniqueConstraint(fields=["seat"], condition=models.Q(status="seated"), name="one_person_a_seat"),
        )

    def __str__(self) -> str:
        return self.pseudonym

    @property
    def needs_consent(self) -> bool:
        return bool(self.study.protocol.consent_text) and self.consented_at is None

    @property
    def needs_qualifying(self) -> bool:
        return self.study.protocol.qualification and self.qualified_at is None

    @property
    def has_finished(self) -> bool:
        held_to_the_end = self.status in (self.Status.SEATED, self.Status.FINISHED, self.Status.CLOSED)
        return held_to_the_end and self.answered >= self.share

    @property
    def erased_answers(self) -> int:
        """How many of their study trials had an answer until they withdrew."""
        is_withdrawn = self.status == self.Status.WITHDRAWN
        return self.sessions.filter(ending="erased", purpose="study").count() if is_withdrawn else 0

    @property
    def has_answered_all(self) -> bool:
        """Unlike `has_finished`, it still holds after a withdrawal."""
        return self.answered + self.erased_answers >= self.share

    @property
    def standing(self) -> str:
        """How far they have come, in the words that pages use."""
        if self.has_finished:
            return "finished"
        if self.status == self.Status.WITHDRAWN and self.needs_consent:
            return "declined"
        if self.status != self.Status.SEATED:
            return self.status
        if self.needs_consent:
            return "no consent yet"
        return "qualifying" if self.needs_qualifying else "seated"
