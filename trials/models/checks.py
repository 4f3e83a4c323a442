from django.db import models

from trials.models.corpora import CorpusVersion


class CheckReport(models.Model):
    """Preflight and both tables for one content, cap and recipe. `result` is null until workers finish."""

    version = models.ForeignKey(CorpusVersion, models.CASCADE, related_name="reports")
    content_hash = models.CharField(max_length=64)
    word_cap = models.PositiveIntegerField()
    recipe = models.TextField()
    arms = models.JSONField()
    result = models.JSONField(null=True)
    computed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.CheckConstraint(
                condition=models.Q(result__isnull=True, computed_at__isnull=True)
                | models.Q(result__isnull=False, computed_at__isnull=False),
                name="report_result_has_time",
            ),
        )

    def __str__(self) -> str:
        return f"checks:{self.pk}"


class CheckBatch(models.Model):
    """One worker's share of a report. Batches are deleted once they have been added up."""

    report = models.ForeignKey(CheckReport, models.CASCADE, related_name="batches")
    history_ids = models.JSONField()
    tally = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"batch {self.pk}"
