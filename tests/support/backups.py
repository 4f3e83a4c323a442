"""Reads the rows of a backup, or of the database."""

import io
import json
import zipfile
import zlib
from base64 import b64decode
from contextlib import suppress

from django.db import connection

# A release whose arms or scorer differ asks for the checks again.
MAY_GROW = {"trials_job", "trials_checkreport", "trials_checkbatch"}


def tables_in(path):
    with zipfile.ZipFile(path) as archive:
        tables = json.loads(archive.read("backup.json"))["tables"]
        rows = {
            name: [
                dict(zip(table["columns"], json.loads(line), strict=True))
                for line in archive.read(f"{name}.jsonl").splitlines()
            ]
            for name, table in tables.items()
        }
    # Earlier releases kept a packet's content in its own row.
    bodies = {
        row["hash"]: zlib.decompress(b64decode(row["packed"])).decode() for row in rows.get("trials_packetbody", ())
    }
    for row in (*rows["trials_packet"], *rows.get("trials_sourcepacket", ())) if bodies else ():
        row["json"] = bodies[row["body_id"]]
    return rows


def as_set(rows, columns):
    return {json.dumps([row[column] for column in columns], sort_keys=True) for row in rows}


def tables_holding(text):
    """The tables of this process's database in which some row holds the text, in any letter case, zipped or not."""

    def holds(value):
        if isinstance(value, bytes | memoryview):
            value = bytes(value)
            if zipfile.is_zipfile(io.BytesIO(value)):
                with zipfile.ZipFile(io.BytesIO(value)) as archive:
                    value = b"".join(map(archive.read, archive.namelist()))
            with suppress(zlib.error):
                value = zlib.decompress(value)
        return text.lower() in str(value).lower()

    with connection.cursor() as cursor:
        rows = {
            name: cursor.execute(f"SELECT * FROM {name}").fetchall() for name in connection.introspection.table_names()
        }
    return [name for name in rows if any(holds(value) for row in rows[name] for value in row)]
