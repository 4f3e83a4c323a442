"""Reads the rows of a backup."""

import json
import zipfile

# A release whose arms or scorer differ asks for the checks again.
MAY_GROW = {"trials_job", "trials_checkreport", "trials_checkbatch"}


def tables_in(path):
    with zipfile.ZipFile(path) as archive:
        tables = json.loads(archive.read("backup.json"))["tables"]
        return {
            name: [
                dict(zip(table["columns"], json.loads(line), strict=True))
                for line in archive.read(f"{name}.jsonl").splitlines()
            ]
            for name, table in tables.items()
        }


def as_set(rows, columns):
    return {json.dumps([row[column] for column in columns], sort_keys=True) for row in rows}
