"""The audit's rows and precomputed totals, with rescores, notes and rulings."""

from typing import get_args

from django.db import models

from trials.core.formats.text import MAX_NAME_CHARS
from trials.core.tasks.revision.scorer import Failure
from trials.models.accounts import User
from trials.models.corpora import Corpus, History
from trials.models.sessions import Submission
from trials.models.studies import Analysis, Cell, Study

FORMAT = "format"
# The causes of a decision that has no well-formed answer. All have the failure FORMAT.
UNANSWERED = (FORMAT, "withheld", "refused", "error")
FAILURE_BITS = {name: 1 << bit for bit, name in enumerate((*get_args(Failure), FORMAT))}


class AuditRow(models.Model):
    """One decision of one submission under the latest scores, denormalised for the audit's filters.

    It holds the keyed action, so it is read only within a scope that `services.keys` has opened.
    """

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="+")
    # A study's row has a study and a cell. A practice row has neither.
    study = models.ForeignKey(Study, models.PROTECT, null=True, related_name="+", db_index=False)
    cell = models.ForeignKey(Cell, models.PROTECT, null=True, related_name="+")
    corpus = models.ForeignKey(Corpus, models.PROTECT, related_name="+", db_index=False)
    history = models.ForeignKey(History, models.PROTECT, related_name="+", db_index=False)
    family = models.CharField(max_length=MAX_NAME_CHARS)
    reader = models.CharField(max_length=12)
    arm = models.CharField(max_length=80)
    # For a practice row, whether the answer was submitted after a reveal.
    exposed = models.BooleanField()
    decision_id = models.CharField(max_length=200)
    is_target = models.BooleanField()
    expected = models.CharField(max_length=6)
    given = models.CharField(max_length=6, blank=True)
    failure_bits = models.PositiveSmallIntegerField()
    cause = models.CharField(max_length=12, blank=True)
    # Equal for two submissions that say the same, however each accepted citation was chosen.
    stance = models.CharField(max_length=16)

    class Meta:
        db_table = "trials_mark"
        indexes = (
            models.Index(fields=["study", "id"]),
            models.Index(fields=["study", "reader", "id"]),
            models.Index(fields=["study", "family", "id"]),
            models.Index(fields=["corpus", "id"], condition=models.Q(study=None), name="practice_marks"),
            models.Index(fields=["history"], name="marks_of_a_history"),
        )

    def __str__(self) -> str:
        return f"audit row {self.pk}"

    @property
    def failures(self) -> list[str]:
        return [name for name, bit in FAILURE_BITS.items() if self.failure_bits & bit]


class AuditTotal(models.Model):
    """A precomputed count of a closed study's audit rows that are alike in all but reader and family."""

    analysis = models.ForeignKey(Analysis, models.CASCADE, related_name="totals")
    arm = models.CharField(max_length=80)
    kind = models.CharField(max_length=MAX_NAME_CHARS)
    exposed = models.BooleanField()
    excluded = models.BooleanField()
    is_target = models.BooleanField()
    expected = models.CharField(max_length=6)
    given = models.CharField(max_length=6)
    failure_bits = models.PositiveSmallIntegerField()
    cause = models.CharField(max_length=12)
    weight = models.PositiveIntegerField()

    class Meta:
        db_table = "trials_marktotal"

    def __str__(self) -> str:
        return f"total {self.pk}"


class CellTotal(models.Model):
    """Precomputed counts of a cell's blind, well-formed answers, for the adjudication queue."""

    analysis = models.ForeignKey(Analysis, models.CASCADE, related_name="+")
    cell = models.ForeignKey(Cell, models.PROTECT, related_name="+", db_index=False)
    # The name of the cell's history.
    name = models.CharField(max_length=MAX_NAME_CHARS)
    arm = models.CharField(max_length=80)
    excluded = models.BooleanField()
    answers = models.PositiveIntegerField()
    stances = models.PositiveIntegerField()
    failed = models.PositiveIntegerField()
    unsupported = models.PositiveIntegerField()

    class Meta:
        indexes = (models.Index(fields=["cell"], name="totals_of_a_cell"),)

    def __str__(self) -> str:
        return f"total of cell {self.cell_id}"


class Rescore(models.Model):
    """A submission's score after a key correction. The submission keeps the score as locked."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="+", db_index=False)
    version = models.PositiveIntegerField()
    result = models.JSONField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["submission", "version"], name="rescore_once"),)

    def __str__(self) -> str:
        return f"version {self.version}"


class Note(models.Model):
    """A tag, a comment or both, on one row of the audit."""

    row = models.ForeignKey(AuditRow, models.CASCADE, related_name="notes", db_column="mark_id")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    tag = models.CharField(max_length=40, blank=True)
    text = models.TextField(blank=True)
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        return self.tag or "comment"


class Ruling(models.Model):
    """An adjudicator's decision on a cell. The latest one stands."""

    class Verdict(models.TextChoices):
        READER_ERROR = "reader_error", "reader error"
        AMBIGUOUS = "ambiguous", "ambiguous"
        KEY_WRONG = "key_wrong", "key wrong"

    cell = models.ForeignKey(Cell, models.PROTECT, related_name="rulings")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    verdict = models.CharField(max_length=12, choices=Verdict)
    reason = models.TextField(blank=True)
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        return self.verdict
