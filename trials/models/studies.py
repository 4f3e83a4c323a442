"""Studies, with their schedules, seats and participants."""

from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from trials.core.formats import jsontext
from trials.core.formats.jsontext import FrozenDocument
from trials.core.memory.built_in import Tag
from trials.core.studies.manifest import agents_in, tag_as_locked
from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.recruitment import MAX_ID_CHARS
from trials.core.tasks.revision.scorer import SCORER_VERSION
from trials.models.accounts import User
from trials.models.corpora import Corpus, CorpusVersion, History, Packet
from trials.models.fields import NotDeleted


class Study(models.Model):
    class Status(models.TextChoices):
        DESIGN = "DESIGN"
        LOCKED = "LOCKED"
        CLOSED = "CLOSED"

    slug = models.CharField(max_length=60, unique=True)
    # Null for a model run that a command started.
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    # True if the study holds a model run's answers. The run fills and closes it, and its owner is not blinded.
    read_by_model = models.BooleanField(default=False)
    corpus = models.ForeignKey(Corpus, models.PROTECT, related_name="+")
    # Set when a lock is asked for. From then on an edit to the corpus makes a new version.
    version = models.ForeignKey(CorpusVersion, models.PROTECT, null=True, related_name="+")
    protocol_json = models.TextField()
    status = models.CharField(max_length=6, choices=Status, default=Status.DESIGN)
    seat_count = models.PositiveIntegerField()
    lock_error = models.TextField(blank=True)
    lock_hash = models.CharField(max_length=64, blank=True)
    manifest = models.JSONField(null=True)
    salt = models.CharField(max_length=64, blank=True)
    # The reader's instructions as locked, since a later release may reword them.
    instructions = models.TextField(blank=True)
    # 1 as locked, and one more for each key correction that has been applied.
    score_version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)
    locked_at = models.DateTimeField(null=True)
    unblinded_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)

    objects = NotDeleted["Study"]()
    with_deleted = models.Manager["Study"]()

    class Meta:
        constraints = (
            models.CheckConstraint(
                condition=models.Q(status="DESIGN", lock_hash="", locked_at=None, closed_at=None)
                | models.Q(status="LOCKED", version__isnull=False, locked_at__isnull=False, closed_at=None)
                | models.Q(status="CLOSED", version__isnull=False, locked_at__isnull=False, closed_at__isnull=False),
                name="study_status_has_its_times",
            ),
        )

    def __str__(self) -> str:
        return f"study:{self.slug}"

    @cached_property
    def protocol(self) -> StudyProtocol:
        return jsontext.decode(self.protocol_json, StudyProtocol)

    @property
    def frozen_protocol(self) -> FrozenDocument:
        return FrozenDocument(self.protocol_json)

    @property
    def scorer_version(self) -> int:
        """The scorer version that the study locked, or the current one before the lock."""
        return int((self.manifest or {}).get("scorer_version", SCORER_VERSION))

    @property
    def rewritten_arms(self) -> list[str]:
        """The arms that show a memory's own words."""
        return list((self.manifest or {}).get("rewritten_arms", ()))

    @property
    def agents(self) -> list[str]:
        return agents_in(self.manifest or {})

    @property
    def hashed_manifest(self) -> dict[str, Any]:
        """The manifest with its arms in the order in which they were hashed, which PostgreSQL does not keep."""
        parts = dict(self.manifest or {})
        for key in parts.keys() & {"searches", "arm_labels"}:
            parts[key] = {arm: parts[key][arm] for arm in self.protocol.arms if arm in parts[key]}
        return parts

    def tag(self, arm: str) -> Tag:
        return tag_as_locked(arm, self.manifest or {})

    @property
    def corpus_status(self) -> str:
        return (self.version or self.corpus.current).status


class Amendment(models.Model):
    """A dated entry that goes with a study's results. A trigger refuses to change one, or to delete it alone."""

    class Kind(models.TextChoices):
        NOTE = "note"
        UNBLINDING = "unblinding"
        EXCLUSION = "exclusion"
        CORRECTION = "correction"
        WITHDRAWAL = "withdrawal"
        RETRY = "retry"

    study = models.ForeignKey(Study, models.PROTECT, related_name="amendments")
    kind = models.CharField(max_length=12, choices=Kind)
    history = models.ForeignKey(History, models.PROTECT, null=True, related_name="+")
    # An exclusion names either a history or, here, a reader's pseudonym.
    reader = models.CharField(max_length=12, null=True)  # noqa: DJ001  With a default, SQLite would drop the triggers.
    # The version of the scores that a correction makes.
    score_version = models.PositiveIntegerField(null=True)
    text = models.TextField()
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("pk",)
        constraints = (
            models.UniqueConstraint(fields=["study", "score_version"], name="score_version_once"),
            models.UniqueConstraint(
                fields=["study", "history"], condition=models.Q(kind="exclusion"), name="excluded_once"
            ),
            models.UniqueConstraint(
                fields=["study", "reader"], condition=models.Q(kind="exclusion"), name="reader_excluded_once"
            ),
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"


class Analysis(models.Model):
    """A study's report, as a worker last computed it."""

    study = models.OneToOneField(Study, models.CASCADE, primary_key=True, related_name="+")
    # What the report was computed from. If the study's basis now differs, the report is stale.
    basis = models.CharField(max_length=80)
    result = models.JSONField()
    # Each cell's outcome, for comparing studies.
    cells = models.JSONField()
    # What the audit's filters offer.
    choices = models.JSONField()
    computed_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"analysis:{self.pk}"


class Bundle(models.Model):
    """A closed study's zip file. Any amendment deletes it, so a withdrawn answer is in no stored bundle."""

    study = models.OneToOneField(Study, models.CASCADE, primary_key=True, related_name="+")
    # On threads it lacks the corpus, which is added at each download. See `services.studies.reports.bundle`.
    content = models.BinaryField()

    def __str__(self) -> str:
        return f"bundle:{self.pk}"


class Cell(models.Model):
    """One history under one arm."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="cells", db_index=False)
    history = models.ForeignKey(History, models.PROTECT, related_name="+")
    packet = models.ForeignKey(Packet, models.PROTECT, related_name="+", db_index=False)
    # A qualifying cell is in the qualification round, and in no seat.
    qualifying = models.BooleanField(default=False)
    known_to_all = models.BooleanField()
    # Maintained by a trigger, so that the progress page never counts submissions.
    answers = models.PositiveIntegerField(default=0)

    class Meta:
        indexes = (models.Index(fields=["packet"], name="cells_of_a_packet"),)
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
    # For a slot added after the lock, the slot that it replaces, which an excluded reader had answered.
    # It has no database constraint, because checking one would scan the table for each deleted slot.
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
        # They had answered their share when some of the seat's trials were freed, so the seat is free again.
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
    # True for the study's coordinator or an admin, who could read its seed and so work out its schedule.
    insider = models.BooleanField(default=False)
    status = models.CharField(max_length=12, choices=Status, default=Status.SEATED)
    consent_version = models.CharField(max_length=200, blank=True)
    consented_at = models.DateTimeField(null=True)
    qualified_at = models.DateTimeField(null=True)
    # Totals of their study trials, updated with each answer.
    answered = models.PositiveIntegerField(default=0)
    seconds = models.FloatField(default=0)
    last_answer = models.DateTimeField(null=True)
    # They were excluded while the study was open, so their answers fill none of the seat's trials.
    is_set_aside = models.BooleanField(default=False)
    # The likely position of their next trial in the seat.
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
        """How many of their study answers were erased when they withdrew."""
        is_withdrawn = self.status == self.Status.WITHDRAWN
        return self.sessions.filter(ending="erased", purpose="study").count() if is_withdrawn else 0

    @property
    def has_answered_all(self) -> bool:
        """Whether they answered their whole share. Unlike `has_finished`, this stays true after a withdrawal."""
        return self.answered + self.erased_answers >= self.share

    @property
    def standing(self) -> str:
        """The participant's progress, as pages show it."""
        if self.has_finished:
            return "finished"
        if self.status == self.Status.WITHDRAWN and self.needs_consent:
            return "declined"
        if self.status != self.Status.SEATED:
            return self.status
        if self.needs_consent:
            return "no consent yet"
        return "qualifying" if self.needs_qualifying else "seated"


class JoinLink(models.Model):
    study = models.OneToOneField(Study, models.PROTECT, primary_key=True, related_name="+")
    # Not hashed, because the coordinator must be able to look it up, and every participant is given it.
    secret = models.CharField(max_length=64, unique=True)
    paused = models.BooleanField(default=False)
    # Whether platform ids are erased automatically. False if the study was locked before readers were told of that.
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
    # Empty once the id has been erased.
    platform_id = models.CharField(max_length=MAX_ID_CHARS, blank=True)
    # A keyed hash of the id, which stays after the id is erased. Exposures follow the hash from study to study.
    id_hash = models.CharField(max_length=64, db_index=True, default="")
    # Either hash lets the recruit back in. `visit_hash` is empty if the platform named no visit.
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
    """One row: the key for hashing platform ids. It is not the site's secret key, which no backup holds."""

    secret = models.CharField(max_length=64)

    def __str__(self) -> str:
        return "key of the ids' hashes"
