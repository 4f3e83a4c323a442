from django.db import migrations, models

KINDS = ("note", "unblinding", "exclusion", "correction", "withdrawal", "retry")


class Migration(migrations.Migration):
    """SQLite adds a column that may be null without rebuilding its table, so the triggers stay."""

    dependencies = [("trials", "0009_audit_rows")]
    operations = [
        migrations.RemoveField("run", "runner"),
        migrations.AddField("run", "amendments", models.JSONField(default=list)),
        migrations.AddField("job", "long", models.BooleanField(default=False)),
        migrations.AddField("runtrial", "share", models.BigIntegerField(null=True)),
        migrations.AddField("submission", "retried", models.BooleanField(null=True)),
        migrations.AlterField(
            "amendment", "kind", models.CharField(choices=[(kind, kind.title()) for kind in KINDS], max_length=12)
        ),
        migrations.CreateModel(
            "RunShare",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slots", models.PositiveSmallIntegerField()),
                ("holder", models.UUIDField(null=True)),
                ("seen_at", models.DateTimeField(auto_now_add=True)),
                ("run", models.ForeignKey("trials.run", models.PROTECT, related_name="shares")),
            ],
        ),
    ]
