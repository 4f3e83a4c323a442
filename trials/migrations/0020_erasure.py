import hmac
import secrets
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

from trials.migrations._triggers import refuse_outside_an_erasure


def hash_the_ids(apps: Any, editor: Any) -> None:
    if not apps.get_model("trials", "JoinLink").objects.exists():
        return
    key = apps.get_model("trials", "IdKey").objects.create(pk=1, secret=secrets.token_hex(32)).secret.encode()
    recruits = apps.get_model("trials", "Recruit").objects
    for pk, platform_id in list(recruits.values_list("pk", "platform_id")):
        recruits.filter(pk=pk).update(id_hash=hmac.new(key, platform_id.lower().encode(), "sha256").hexdigest())
    if editor.connection.vendor == "postgresql":  # It alters no table that has checks pending.
        editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0019_draft_versions"),
    ]

    operations = [
        migrations.CreateModel(
            name="Erasure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("is_under_way", models.BooleanField(default=False)),
                ("is_vacuumed", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="IdKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("secret", models.CharField(max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="TurnedAway",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("id_hash", models.CharField(max_length=64)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="recruit",
            name="one_seat_a_platform_id",
        ),
        migrations.AddField(
            model_name="joinlink",
            name="erases_ids",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="joinlink",
            name="ids_erased_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="participant",
            name="is_set_aside",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="recruit",
            name="id_hash",
            field=models.CharField(db_index=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="recruit",
            name="last_seen",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="slot",
            name="repeats",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="trials.slot",
            ),
        ),
        migrations.AlterField(
            model_name="participant",
            name="status",
            field=models.CharField(
                choices=[
                    ("seated", "Seated"),
                    ("replaced", "Replaced"),
                    ("unqualified", "Unqualified"),
                    ("withdrawn", "Withdrawn"),
                    ("excluded", "Excluded"),
                    ("finished", "Finished"),
                    ("closed", "Closed"),
                ],
                default="seated",
                max_length=12,
            ),
        ),
        migrations.AlterField(
            model_name="recruit",
            name="platform_id",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AlterField(
            model_name="trialsession",
            name="ending",
            field=models.CharField(
                blank=True,
                choices=[
                    ("replaced", "Replaced"),
                    ("closed", "Closed"),
                    ("withdrawn", "Withdrawn"),
                    ("excluded", "Excluded"),
                    ("erased", "Erased"),
                ],
                max_length=9,
            ),
        ),
        migrations.AddIndex(
            model_name="slot",
            index=models.Index(
                condition=models.Q(("repeats__isnull", False)), fields=["repeats"], name="repeated_slots"
            ),
        ),
        migrations.AddConstraint(
            model_name="recruit",
            constraint=models.UniqueConstraint(
                condition=models.Q(("platform_id", ""), _negated=True),
                fields=("platform_id", "study"),
                name="one_seat_a_platform_id",
            ),
        ),
        migrations.AddField(
            model_name="turnedaway",
            name="study",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.study"
            ),
        ),
        migrations.AddConstraint(
            model_name="turnedaway",
            constraint=models.UniqueConstraint(fields=("study", "id_hash"), name="turned_away_once"),
        ),
        migrations.RunPython(hash_the_ids, migrations.RunPython.noop),
        *map(refuse_outside_an_erasure, ("trials_submission", "trials_event", "trials_amendment")),
    ]
