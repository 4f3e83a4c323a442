"""What this release writes still opens once a protocol has a new field and the scorer a new version.

`test_data_folder` asks the same of all that release 0.1 wrote.
"""

import json

import pytest

from tests.released.later import NEW_FIELD, upgrade
from tests.support.samples import CORPUS_PATH, WORKED_ANSWER

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

PROTOCOLS = {
    "recall": {"task": "recall", "modes": ["baseline", "memory"], "repeats": 1},
    "revision": {"task": "revision", "corpus": str(CORPUS_PATH), "arms": ["full_history"], "repeats": 2},
}


@pytest.fixture(params=PROTOCOLS)
def run(request, idle_service, scripted):
    """Runs the task into a folder, and returns its results."""
    model = {"base_url": f"{scripted.url}/v1", "model": "scripted"}
    (idle_service.folder / "protocol.json").write_text(json.dumps(PROTOCOLS[request.param] | {"worker": model}))
    if request.param == "revision":
        scripted.draft = lambda asked: WORKED_ANSWER

    def run(out):
        idle_service.run("run", "protocol.json", "--out", out)
        return json.loads((idle_service.folder / out / "results.json").read_text())

    return run


def successes(results):
    return [trial["success"] for trial in results["trials"]]


def test_a_run_resumes_as_it_was_frozen_and_both_bundles_verify(run, idle_service, scripted):
    finished = run("finished")
    scripted.requests.clear()
    scripted.fault = lambda service, number: 401 if number > 3 else None
    paused = run("paused")
    assert paused["status"] == "paused"

    upgrade(idle_service)
    scripted.fault = lambda service, number: None
    resumed = run("paused")
    assert resumed["frozen_hash"] == paused["frozen_hash"]
    assert any(successes(finished))
    assert successes(resumed) == successes(finished)
    for out in ("finished", "paused"):
        done = idle_service.run("verify", f"{out}/bundle.zip")
        assert done.returncode == 0, done.stdout


def test_a_new_run_has_the_later_releases_field_and_scorer(run, idle_service):
    upgrade(idle_service)
    results = run("new")
    assert results["protocol"][NEW_FIELD] == 7
    assert any(successes(results)) == (results["protocol"]["task"] == "recall")
