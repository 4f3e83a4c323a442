"""The real `inspect eval`, against the simulated model that a run also asks."""

import json
import os
import subprocess
import sys
from math import sqrt
from pathlib import Path

import pytest

from tests.support.experiments import model_settings, read_tables, simulate_models
from tests.support.threads import as_bytes, short_threads

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

SCORES = ["primary", "action_only", "target", "control"]


def inspect_eval(folder, *arguments, **env):
    """Returns the log."""
    command = [Path(sys.executable).with_name("inspect"), "eval", "revbench/revision", "-T", "corpus=private.json"]
    options = ["--log-dir", "logs", "--log-format", "json", "--display", "plain"]
    own_folders = {"XDG_DATA_HOME": str(folder / "data"), "XDG_CACHE_HOME": str(folder / "cache")}
    env = os.environ | own_folders | env
    done = subprocess.run(
        [*command, *arguments, *options], cwd=folder, env=env, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = folder.glob("logs/*revision*.json")
    log = json.loads(path.read_text())
    assert log["status"] == "success", log.get("error")
    return log


def test_inspect_gets_the_scores_of_a_run_on_the_same_replies(run, scripted, tmp_path):
    (tmp_path / "private.json").write_bytes(as_bytes(short_threads()))
    simulate_models(scripted)
    trials, _ = read_tables(run(arms=["keyword_tracker"], word_cap=2048, worker=model_settings(scripted, "fair")))
    server = {"LOCAL_BASE_URL": f"{scripted.url}/v1", "LOCAL_API_KEY": "none"}
    task = ("-T", "arm=keyword_tracker", "-T", "word_cap=2048")
    log = inspect_eval(tmp_path, *task, "--model", "openai-api/local/fair", **server)
    by_inspect = {sample["id"]: sample["scores"]["grounded"]["value"] for sample in log["samples"]}
    assert 0 < trials.primary.mean() < 1
    assert by_inspect == trials.set_index("history")[SCORES].to_dict("index")
    metrics = next(score["metrics"] for score in log["results"]["scores"] if score["name"] == "primary")
    by_family = trials.groupby("family").primary.mean()
    assert metrics["stderr"]["value"] == pytest.approx(by_family.std() / sqrt(len(by_family)))
