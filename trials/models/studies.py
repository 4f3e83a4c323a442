from functools import cached_property

from django.db import models

from trials.core.formats import jsontext
from trials.core.formats.jsontext import FrozenDocument
from trials.core.memory.built_in import Tag
from trials.core.studies.manifest import tag_as_locked
from trials.core.studies.protocol import StudyProtocol
from trials.core.tasks.revision.scorer import SCORER_VERSION
from trials.models.accounts import User
from trials.models.corpora import Corpus, CorpusVersion, History


class Study(models.Model):
    class Status(models.TextChoices):
        DESIGN = "DESIGN"
        LOCKED = "LOCKED"
        CLOSED = "CLOSED"

    slug = models.CharField(max_length=60, unique=True)
    # Null for a model run that a command started.
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    # It holds a model run's answers. The run fills and closes it, and nothing in it is blind to its owner.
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
    # As locked, since a later release may reword them.
    instructions = models.TextField(blank=True)
    # 1 as locked, and one more for each key correction that has been applied.
    score_version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)
    locked_at = models.DateTimeField(null=True)
    unblinded_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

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
        """The one that it locked."""
        return int((self.manifest or {}).get("scorer_version", SCORER_VERSION))

    @property
    def rewritten_arms(self) -> list[str]:
        """Those that show a memory's own words."""
        return list((self.manifest or {}).get("rewritten_arms", ()))

    def tag(self, arm: str) -> Tag:
        return tag_as_locked(arm, self.manifest or {})

    @property
    def corpus_status(self) -> str:
        return (self.version or self.corpus.current).status


class Amendment(models.Model):
    """A dated entry that goes with a study's results. A trigger refuses to change or delete one."""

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
    # An exclusion has a history, or else this: a reader's pseudonym.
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
    # What the figures were computed from. If the study's differs now, they are stale.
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
    content = models.BinaryField()

    def __str__(self) -> str:
        return f"bundle:{self.pk}"
