"""Files that release 0.1 wrote. Every later release must open them whole, so they are never written again."""

import io
import json
import zipfile
from base64 import b64decode

import pytest
import requests

from tests.support.backups import MAY_GROW, as_set, tables_in
from tests.support.samples import DATA
from tests.support.service import Service, wait_for
from tests.support.threads import oven_document
from trials.models import RecallSuite, Transcript
from trials.services.operations import backups

BACKUP = DATA / "backup-0.1.zip"
BUNDLE = DATA / "bundle-0.1.zip"
COMPUTE = """
import json, msgspec
from trials.core.reports.study import computing
from trials.models import Study
from trials.services.studies import analysis, audit_queries
study = Study.objects.get(slug="demo")
scope = audit_queries.Scope(study.corpus, study)
shown = audit_queries.queue(scope).count(), audit_queries.row_count(scope, {})
print(json.dumps([msgspec.to_builtins(computing.compute(analysis.record_of(study)).flow), shown]))
"""
BOTH_SCHEMAS = """
import json
from django.core.management import call_command
from django.db import connection
from trials.services.operations import setup
TRIGGERS = {
    "sqlite": "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' ORDER BY 1",
    "postgresql": "SELECT tgname, pg_get_functiondef(tgfoid) FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1",
}
def schema(create):
    setup.drop_tables()
    create()
    cursor, look = connection.cursor(), connection.introspection
    found = {"triggers": cursor.execute(TRIGGERS[connection.vendor]).fetchall(), "due": setup.needs_migrating()}
    for table in look.table_names():
        # SQLite ignores a column's length.
        described = look.get_table_description(cursor, table)
        columns = [(one.name, str(one.type_code).partition("(")[0], one.null_ok) for one in described]
        rules = look.get_constraints(cursor, table).values()
        kinds = ("columns", "primary_key", "unique", "foreign_key", "check", "index")
        found[table] = sorted(columns), sorted(str([rule[kind] for kind in kinds]) for rule in rules)
    return found
print(json.dumps([schema(setup.create_tables), schema(lambda: call_command("migrate", verbosity=0))]))
"""
LATER_RELEASE = """
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
MigrationRecorder(connection).record_applied("trials", "9999_later")
"""


@pytest.mark.slow
def test_the_first_releases_backup_restores_and_migrates_whole(idle_service):
    restored = idle_service.run("restore", BACKUP)
    assert restored.returncode == 0, restored.stderr
    assert idle_service.run("backup", "again.zip").returncode == 0
    before = tables_in(BACKUP)
    after = tables_in(idle_service.folder / "again.zip")
    (waiting,) = before.pop("trials_checkbatch")
    assert waiting["history_ids"] in [row["history_ids"] for row in after["trials_checkbatch"]]
    # Those checks were to be made by the first scorer, so new ones have taken their place.
    before["trials_checkreport"] = [row for row in before["trials_checkreport"] if row["id"] != waiting["report_id"]]
    before["trials_job"] = [row for row in before["trials_job"] if row["subject"] != f"checks:{waiting['report_id']}"]
    for name, rows in before.items():
        columns = list(rows[0])  # Every table has rows.
        assert as_set(rows, columns) <= as_set(after[name], columns), name
        assert len(after[name]) == len(rows) or name in MAY_GROW, name
    with zipfile.ZipFile(BUNDLE) as bundle:
        flow = json.loads(bundle.read("report.json"))["flow"]
    assert json.loads(idle_service.script(COMPUTE)) == [flow, [66, 320]]
    assert idle_service.run("adduser", "newcomer").returncode == 0
    assert idle_service.run("verify", BUNDLE).returncode == 0
    assert idle_service.run("restore", BACKUP).returncode == 2


def test_a_damaged_backup_is_refused_before_anything_is_stored(idle_service):
    with zipfile.ZipFile(BACKUP) as source, zipfile.ZipFile(idle_service.folder / "bad.zip", "w") as damaged:
        for name in source.namelist():
            damaged.writestr(name, b"" if name == "trials_submission.jsonl" else source.read(name))
    refused = idle_service.run("restore", "bad.zip")
    assert refused.returncode == 2
    assert "trials_submission.jsonl: its SHA-256" in refused.stderr


@pytest.mark.slow
def test_a_bench_that_is_serving_is_not_restored_into(fresh_service):
    fresh_service.start()
    wait_for(lambda: requests.get(f"{fresh_service.url}/readyz", timeout=30).ok)
    refused = fresh_service.run("restore", BACKUP)
    assert refused.returncode == 2
    assert "Stop `revbench serve`" in refused.stderr


@pytest.mark.slow
def test_a_backup_of_the_wrong_bench_is_refused(idle_service):
    (idle_service.folder / "nightly.zip").write_bytes(BACKUP.read_bytes())
    assert "is empty, so nightly.zip is kept" in idle_service.run("backup", "nightly.zip").stderr
    idle_service.script(LATER_RELEASE)
    refused = idle_service.run("backup", "new.zip")
    assert refused.returncode == 2
    assert "A later release" in refused.stderr
    assert (idle_service.folder / "nightly.zip").read_bytes() == BACKUP.read_bytes()


@pytest.mark.slow
def test_threads_survive_a_backup(idle_service, tmp_path):
    (tmp_path / "oven.json").write_text(json.dumps(oven_document()))
    idle_service.run("importcorpus", tmp_path / "oven.json")
    idle_service.run("backup", tmp_path / "backup.zip")
    before = oven_document()
    before["histories"][0]["level"] = "full"
    with Service(tmp_path / "other") as other:
        assert other.run("restore", tmp_path / "backup.zip").returncode == 0
        assert json.loads(other.run("exportcorpus", "oven").stdout) == before


def test_long_texts_and_blobs_are_backed_up_in_pieces_that_join(db, monkeypatch):
    monkeypatch.setattr(backups, "_LONGEST_IN_A_ROW", 10)
    monkeypatch.setattr(backups, "_PIECE", 3000)
    text = 'é"\\\n😀 ' * 2000
    RecallSuite.objects.create(name="long", case_count=0, json=text)
    Transcript.objects.create(hash="long", packed=text.encode())
    backups.back_up(out := io.BytesIO())
    tables = tables_in(out)
    assert (tables["trials_recallsuite"][0]["json"], b64decode(tables["trials_transcript"][0]["packed"])) == (
        text,
        text.encode(),
    )


@pytest.mark.slow
def test_a_new_database_is_what_the_migrations_make(idle_service):
    created, migrated = json.loads(idle_service.script(BOTH_SCHEMAS))
    assert created == migrated
