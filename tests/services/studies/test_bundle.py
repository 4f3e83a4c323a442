import json
import re
import subprocess

import pytest
from django.core.management import CommandError, call_command

from tests.support.bundles import unzipped, zipped
from tests.support.people import run_jobs
from tests.support.service import COMMAND
from tests.support.studies import NARROWER_KEY, Pilot, correct
from trials.models import Exposure

GATE = {"name": "right", "metric": "primary", "arm": "decision_ledger", "above": 0.2}
ODD_TEXT = "WITHDRAWN 影\u2028\x00\ud800"


@pytest.fixture
def closed(coordinator, private):
    pilot = Pilot(coordinator, arms=["decision_ledger"], overlap=2, gates=[GATE])
    pilot.readers = [pilot.seat(f"r{number}") for number in range(4)]
    for reader in pilot.readers:
        pilot.answer(reader, 5)
    pilot.answer(pilot.readers[0], text=lambda _: ODD_TEXT)
    pilot.close()
    return pilot


def files_of(pilot):
    return unzipped(pilot.get("bundle.zip"))


def test_an_untouched_bundle_verifies_in_an_empty_folder_through_every_amendment(closed, tmp_path):
    assert "WITHDRAWN" in files_of(closed)["answers.jsonl"]
    call_command("verify", zipped(tmp_path, files_of(closed), rehash=False))
    correct(closed, "fam2-cc-1", NARROWER_KEY)
    closed.post("amendments/", {"kind": "exclusion", "history": "fam0-we-1", "text": "Unclear."})
    closed.readers[0].post(closed.route + "withdraw/")
    assert closed.get("bundle.zip").status_code == 202
    run_jobs()
    files = files_of(closed)
    assert "WITHDRAWN" not in "".join(files.values())
    assert json.loads(files["report.json"])["version"] == 4
    assert '"corrected"' in files["scores.jsonl"]
    assert Exposure.objects.filter(user=closed.coordinator.user, source="bundle").count() == 12
    lock_hash = closed.get("").json()["lock_hash"]
    line = [*COMMAND, "verify", zipped(tmp_path, files, rehash=False), "--lock-hash", lock_hash]
    done = subprocess.run(line, cwd=tmp_path, env={"HOME": "/dev/null"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert lock_hash in done.stdout, done.stderr
    assert "right: " in done.stdout, done.stderr


def test_each_alteration_is_named_even_when_the_file_hashes_are_redone(closed, tmp_path, capsys):
    files = files_of(closed)
    first = json.loads(files["answers.jsonl"].split("\n")[0])
    alterations = [
        ("answers.jsonl", "E01", "E99", f"the answer of session {first['session']}"),
        ("answers.jsonl", r'"answer":"', '"answer":" ', f"the answer of session {first['session']}"),
        ("answers.jsonl", r".*\n", "", f"session {first['session']} is missing"),
        ("answers.jsonl", r"(.*\n)", r"\1\1", "is not the one answer"),
        ("answers.jsonl", '"exposed":false', '"exposed":true', "report.json: $.flow"),
        ("answers.jsonl", '"seat":', '"seat', "answers.jsonl, line 1"),
        ("scores.jsonl", '"primary":1', '"primary":0', "score.primary is 0, and recomputes as 1"),
        ("corpus.json", '"action": "REVISE"', '"action": "RETAIN"', 'the key of the history "fam0-cc-1" was altered'),
        ("corpus.json", "Room 1", "Room 7", 'the text of the history "fam1-cc-1" was altered'),
        ("protocol.json", r"0\.2", "0.1", "the protocol is not what was locked"),
        ("packets.jsonl", '"E01"', '"E99"', "the packets are not"),
        ("packets.jsonl", r"(.*\n)", r"\1\1", "a cell has two packets"),
        ("study.json", '"people"', '"model"', "the readers are not those that were locked"),
        ("schedule.jsonl", "fam", "gone", "the schedule is not"),
        ("instructions.txt", "RETAIN", "KEEP", "the instructions are not"),
        ("report.json", r'"verdict": "\w+"', '"verdict": "NOT_MET"', 'gates["right"].verdict is "NOT_MET"'),
        ("study.json", r'"tested_arms": \[', '"tested_arms": ["x", ', "does not give the lock hash"),
    ]
    for name, old, new, named in alterations:
        with pytest.raises(CommandError) as refusal:
            call_command("verify", zipped(tmp_path, files | {name: re.sub(old, new, files[name], count=1)}))
        assert refusal.value.returncode == 1, named
        assert named in capsys.readouterr().out, named
    with pytest.raises(CommandError, match=r"README\.txt: its SHA-256"):
        call_command("verify", zipped(tmp_path, files | {"README.txt": ""}, rehash=False))
    whole = zipped(tmp_path, files).read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[:5000] + whole[5001:])
    with pytest.raises(CommandError, match="is damaged"):
        call_command("verify", tmp_path / "cut.zip")
    with pytest.raises(CommandError, match="not the one that you gave"):
        call_command("verify", zipped(tmp_path, files), "--lock-hash", "0" * 64)
