"""Gives each history on a thread a level. Those that are stored already have every obstacle."""

from typing import Any

from django.db import migrations, models


def _fill_levels(apps: Any, schema_editor: Any) -> None:
    apps.get_model("trials", "History").objects.exclude(thread_name=None).update(level="full")


class Migration(migrations.Migration):
    dependencies = [("trials", "0023_endpoint_kinds")]

    operations = [
        migrations.AddField("generation", "level", models.CharField(default="mixed", max_length=10)),
        migrations.AddField("history", "level", models.CharField(max_length=10, null=True)),
        migrations.RunPython(_fill_levels, migrations.RunPython.noop),
    ]
