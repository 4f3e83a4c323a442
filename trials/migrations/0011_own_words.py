from typing import Any

from django.db import migrations, models

KINDS = [
    ("chat", "OpenAI-compatible chat"),
    ("jev", "Jev"),
    ("arm", "A memory over HTTP"),
    ("mem0", "Mem0"),
    ("hindsight_text", "Hindsight, in its own words"),
    ("hindsight", "Hindsight, showing the original messages"),
    ("compaction", "Compaction by a chat model"),
    ("python", "A memory that is installed in Python"),
]


def row_id() -> tuple[str, Any]:
    return "id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


def widen_causes(apps: Any, editor: Any) -> None:
    """SQLite ignores a column's length, and `AlterField` would copy every audit row and drop the triggers."""
    if editor.connection.vendor == "postgresql":
        for table in ("trials_mark", "trials_marktotal"):
            editor.execute(f"ALTER TABLE {table} ALTER COLUMN cause TYPE varchar(12)")


class Migration(migrations.Migration):
    dependencies = [("trials", "0010_run_shares")]
    operations = [
        migrations.AlterField("endpoint", "kind", models.CharField(choices=KINDS, max_length=20)),
        migrations.AddField("endpoint", "options", models.JSONField(default=dict)),
        migrations.AddField("packet", "effort", models.JSONField(null=True)),
        migrations.AddField("run", "building", models.JSONField(null=True)),
        migrations.AddField("uploadedpacket", "items_json", models.TextField(default="")),
        migrations.SeparateDatabaseAndState(
            database_operations=[migrations.RunPython(widen_causes, migrations.RunPython.noop)],
            state_operations=[
                migrations.AlterField("auditrow", "cause", models.CharField(blank=True, max_length=12)),
                migrations.AlterField("audittotal", "cause", models.CharField(max_length=12)),
            ],
        ),
        migrations.CreateModel(
            "OpenSpace",
            [
                row_id(),
                ("name", models.CharField(max_length=80, unique=True)),
                ("arm", models.CharField(max_length=80)),
                ("arm_version", models.CharField(max_length=200)),
                ("subject", models.CharField(db_index=True, max_length=80)),
                ("abandoned", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            "SourcePacket",
            [
                row_id(),
                ("asked", models.CharField(max_length=64)),
                ("arm", models.CharField(max_length=80)),
                ("arm_version", models.CharField(max_length=200)),
                ("word_cap", models.PositiveIntegerField()),
                ("json", models.TextField()),
                ("effort", models.JSONField()),
            ],
        ),
        migrations.AddConstraint(
            "sourcepacket",
            models.UniqueConstraint(fields=("arm", "arm_version", "word_cap", "asked"), name="source_packet_once"),
        ),
    ]
