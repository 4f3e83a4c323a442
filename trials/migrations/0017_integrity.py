import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0016_recruits"),
    ]

    operations = [
        migrations.CreateModel(
            name="IntegrityCounts",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="integrity",
                        serialize=False,
                        to="trials.trialsession",
                    ),
                ),
                ("copied_chars", models.PositiveIntegerField(default=0)),
                ("pasted_chars", models.PositiveIntegerField(default=0)),
                ("seconds_away", models.PositiveIntegerField(default=0)),
                ("scripted_events", models.PositiveIntegerField(default=0)),
                ("outside_page", models.BooleanField(default=False)),
            ],
        ),
        migrations.AddField(
            model_name="amendment",
            name="reader",
            field=models.CharField(max_length=12, null=True),
        ),
        migrations.AddConstraint(
            model_name="amendment",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kind", "exclusion")), fields=("study", "reader"), name="reader_excluded_once"
            ),
        ),
    ]
