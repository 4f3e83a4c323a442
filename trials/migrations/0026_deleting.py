"""Lets runs, studies and corpora be deleted, and drops the columns that the packets' bodies replace."""

from django.db import migrations, models

from trials.migrations._triggers import refuse_unless

# Without these, the database would scan a whole table for references to each deleted row.
_INDEXES = [
    ("auditrow", "history", "marks_of_a_history"),
    ("cell", "packet", "cells_of_a_packet"),
    ("celltotal", "cell", "totals_of_a_cell"),
    ("runtrial", "slot", "trials_of_a_slot"),
    ("trialsession", "slot", "sessions_of_a_slot"),
    ("trialsession", "packet", "sessions_of_a_packet"),
    ("uploadedpacket", "public", "uploads_of_a_part"),
]
_OWNERS = ("packet", "sourcepacket")
_IS_DELETED = "SELECT 1 FROM trials_{0} WHERE id = OLD.{0}_id AND deleted_at IS NOT NULL"


class Migration(migrations.Migration):
    dependencies = [("trials", "0025_packet_bodies")]

    operations = [
        *(migrations.RemoveField(owner, "json") for owner in _OWNERS),
        *(
            migrations.AlterField(
                owner, "body", models.ForeignKey("trials.packetbody", models.PROTECT, related_name="+")
            )
            for owner in _OWNERS
        ),
        *(migrations.AddField(model, "deleted_at", models.DateTimeField(null=True)) for model in ("run", "study")),
        migrations.AddField(
            "user", "past_id_hash", models.CharField(db_index=True, editable=False, max_length=64, null=True)
        ),
        migrations.AlterField(
            "correctedpart",
            "amendment",
            models.OneToOneField(
                "trials.amendment", models.CASCADE, primary_key=True, related_name="+", serialize=False
            ),
        ),
        *(migrations.AddIndex(model, models.Index(fields=[field], name=name)) for model, field, name in _INDEXES),
        refuse_unless("trials_amendment", "DELETE", _IS_DELETED.format("study")),
        refuse_unless("trials_frozenrun", "DELETE", _IS_DELETED.format("run")),
    ]
