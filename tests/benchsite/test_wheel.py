import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import requests

pytestmark = pytest.mark.any_database

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_wheel_serves_from_an_empty_folder(idle_service, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    idle_service.env["PYTHONPATH"] = str(tmp_path / "site")
    idle_service.command = [sys.executable, "-m", "benchsite"]

    where = "from trials.core.formats.text import fixture; print(fixture('illustrative.corpus.json'))"
    assert str(tmp_path / "site") in idle_service.run("shell", "-c", where).stdout
    assert idle_service.run("example", "recall-local").stdout == (ROOT / "fixtures/recall-local.toml").read_text()
    idle_service.start()
    assert "revbench/site.css" in requests.get(f"{idle_service.url}/sign-in/", timeout=30).text
    assert requests.get(f"{idle_service.url}/static/revbench/site.css", timeout=30).ok
    assert idle_service.client("ann").fresh_checks("illustrative")["histories"] == 32
