import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0015_bundle_parts"),
    ]

    operations = [
        migrations.CreateModel(
            name="JoinLink",
            fields=[
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.study",
                    ),
                ),
                ("secret", models.CharField(max_length=64, unique=True)),
                ("paused", models.BooleanField(default=False)),
            ],
        ),
        migrations.AddField(
            model_name="user",
            name="recruited",
            field=models.BooleanField(editable=False, null=True),
        ),
        migrations.AlterField(
            model_name="exposure",
            name="road",
            field=models.CharField(
                choices=[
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
                ],
                max_length=16,
            ),
        ),
        migrations.CreateModel(
            name="Recruit",
            fields=[
                (
                    "participant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="recruit",
                        serialize=False,
                        to="trials.participant",
                    ),
                ),
                ("platform_id", models.CharField(max_length=128)),
                ("visit_hash", models.CharField(blank=True, max_length=64)),
                ("browser_hash", models.CharField(max_length=64)),
                ("last_active", models.DateTimeField()),
                ("erased_answers", models.PositiveIntegerField(default=0)),
                ("erased_seconds", models.FloatField(default=0)),
                (
                    "study",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.study"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("platform_id", "study"), name="one_seat_a_platform_id")
                ],
            },
        ),
    ]
