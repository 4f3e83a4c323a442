"""Gives each endpoint the kind that a protocol would give its memory. What each one measures stays the same."""

from typing import Any

from django.db import migrations, models

import trials.models.runs


def _rename_kinds(apps: Any, schema_editor: Any) -> None:
    endpoints = apps.get_model("trials", "Endpoint").objects
    for endpoint in endpoints.filter(kind="hindsight"):
        endpoint.options = endpoint.options | {"shows_originals": True}
        endpoint.save(update_fields=["options"])
    endpoints.filter(kind="hindsight_text").update(kind="hindsight")
    endpoints.filter(kind="arm").update(kind="http")


class Migration(migrations.Migration):
    dependencies = [("trials", "0022_plain_field_names")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "endpoint", "kind", models.CharField(choices=trials.models.runs.endpoint_kinds, max_length=20)
                )
            ]
        ),
        migrations.RunPython(_rename_kinds, migrations.RunPython.noop),
    ]
