"""Schemathesis, against a real bench that has something behind every route."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.runs import SECRET
from tests.support.samples import WORKED_TRIAL

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
CONFIGURATION = """
[parameters]
slug = "pilot"
name = "private"
id = "{session}"

[[operations]]
include-path-regex = "/runs/"
parameters = {{ id = "{run[id]}" }}

[[operations]]
include-path-regex = "/experiments/"
parameters = {{ id = "{run[experiment]}" }}
"""


@pytest.mark.parametrize("stage", ["embedded checked", "shared checked"], indirect=True)
def test_no_request_gives_a_5xx_or_a_reply_outside_the_schema(stage, scripted, tmp_path):
    stage.crowd().stop()
    session = stage.admin.post("sessions/", json=WORKED_TRIAL).json()["id"]
    stage.admin.post("studies/pilot/close/")
    stage.jobs_finish()
    models = [scripted.protocol()["worker"] | {"name": name} for name in ("one", "other")]
    (tmp_path / "run.json").write_text(json.dumps(scripted.protocol(worker=models, repeats=1, limit=2)))
    stage.service.run("run", tmp_path / "run.json", "--out", tmp_path / "out", SCRIPTED_KEY=SECRET)
    run, _ = stage.admin.get("runs/").json()["results"]
    paths = stage.admin.get("schema/?format=json").json()["paths"]
    line = [Path(sys.executable).with_name("schemathesis"), "run", f"{stage.service.url}/api/v1/schema/"]
    line += ["--header", f"Authorization: Bearer {stage.admin.token}", "--checks", CHECKS, "--seed", "1"]
    line += ["--max-examples", "15", "--phases", "coverage,fuzzing", "--suppress-health-check", "all", "--no-color"]
    # Once with made-up names in the address. Then the routes that take a name again, with real ones.
    for configuration, marker in (("", "/"), (CONFIGURATION.format(session=session, run=run), "{")):
        (tmp_path / "schemathesis.toml").write_text(configuration)
        chosen = ["--include-path-regex", re.escape(marker)]
        done = subprocess.run(line + chosen, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout[-8000:]
        operations = sum(len(methods) for path, methods in paths.items() if marker in path)
        assert f"Tested: {operations}\n" in done.stdout, done.stdout[-3000:]
