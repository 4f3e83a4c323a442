import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0012_threads"),
    ]

    operations = [
        migrations.CreateModel(
            name="RunScores",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.run",
                    ),
                ),
                ("basis", models.CharField(max_length=64)),
                ("overview_json", models.TextField()),
                ("sheet", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="experiment",
            field=models.UUIDField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="pricing",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="tokens",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="status",
            field=models.CharField(
                choices=[
                    ("running", "Running"),
                    ("waiting", "Waiting"),
                    ("paused", "Paused"),
                    ("cancelled", "Cancelled"),
                    ("finished", "Finished"),
                ],
                default="running",
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="CachedReply",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=64)),
                ("place", models.CharField(max_length=16)),
                ("json", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.run"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("key", "place"), name="one_cached_reply_a_place")],
            },
        ),
    ]
