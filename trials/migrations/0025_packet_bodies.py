"""Stores each packet's content once, under its hash. Traces stay as they are, until `revbench prune` shortens them."""

import hashlib
import zlib
from typing import Any

from django.db import migrations, models

_OWNERS = ("packet", "sourcepacket")


def _body(*, null: bool = False) -> Any:
    return models.ForeignKey("trials.packetbody", models.PROTECT, null=null, related_name="+")


def _move_contents(apps: Any, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        for table in (f"trials_{owner}" for owner in _OWNERS):
            cursor.execute(f"SELECT id FROM {table}")
            for (row_id,) in cursor.fetchall():  # One packet at a time, since each can hold a whole history.
                cursor.execute(f"SELECT json FROM {table} WHERE id = %s", [row_id])
                content = cursor.fetchone()[0].encode()
                digest = hashlib.sha256(content).hexdigest()
                cursor.execute(
                    "INSERT INTO trials_packetbody (hash, packed) VALUES (%s, %s) ON CONFLICT DO NOTHING",
                    [digest, zlib.compress(content, 1)],
                )
                cursor.execute(f"UPDATE {table} SET body_id = %s, json = '' WHERE id = %s", [digest, row_id])
    if editor.connection.vendor == "postgresql":  # It builds no index on a table that has checks pending.
        editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("trials", "0024_levels")]

    operations = [
        migrations.CreateModel(
            "PacketBody",
            [
                ("hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("packed", models.BinaryField()),
            ],
        ),
        migrations.AddField("runtrial", "packet", _body(null=True)),
        migrations.AddField("runtrial", "is_shortened", models.BooleanField(null=True)),
        *(migrations.AddField(owner, "body", _body(null=True)) for owner in _OWNERS),
        migrations.RunPython(_move_contents),
    ]
