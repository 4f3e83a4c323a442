"""Renames fields in Python alone. Each keeps its column, so no table changes."""

from typing import Any

from django.db import migrations, models

_SOURCES = [
    ("served", "Served"),
    ("reveal", "Reveal"),
    ("bench", "Bench"),
    ("export", "Export"),
    ("upload", "Upload"),
    ("admin", "Admin"),
    ("audit", "Audit"),
    ("results", "Results"),
    ("bundle", "Bundle"),
    ("earlier_text", "Before an edit"),
    ("same_id", "Under the same platform id"),
]
_RENAMED: list[tuple[str, str, Any]] = [
    ("exposure", "source", models.CharField(choices=_SOURCES, db_column="road", max_length=16)),
    ("run", "dataset", models.CharField(db_column="material", db_index=True, max_length=80)),
    ("runtrial", "sample", models.CharField(db_column="row", max_length=200)),
    ("runtrial", "sample_number", models.PositiveIntegerField(db_column="row_number")),
    ("runtrial", "condition", models.CharField(db_column="column", max_length=80)),
]


class Migration(migrations.Migration):
    dependencies = [("trials", "0021_retired_suites")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveConstraint("exposure", "exposure_once"),
                migrations.RemoveConstraint("runtrial", "one_row_a_planned_trial"),
                *(migrations.RenameField(model, field.db_column, name) for model, name, field in _RENAMED),
                *(migrations.AlterField(model, name, field) for model, name, field in _RENAMED),
                migrations.AddConstraint(
                    "exposure",
                    models.UniqueConstraint(
                        condition=models.Q(session=None), fields=("user", "public_hash", "source"), name="exposure_once"
                    ),
                ),
                migrations.AddConstraint(
                    "runtrial",
                    models.UniqueConstraint(
                        fields=("run", "sample_number", "condition", "repeat"), name="one_row_a_planned_trial"
                    ),
                ),
            ]
        )
    ]
