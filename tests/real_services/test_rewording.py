"""A real model that is far too small to reword anything."""

import json

from tests.real_services import servers
from tests.support.natural import one_family
from tests.support.threads import as_bytes


def test_a_small_model_ends_in_a_clear_failure(idle_service, tmp_path):
    (tmp_path / "source.json").write_bytes(as_bytes(one_family()))
    with servers.llama() as url:
        model = {"base_url": url, "model": servers.MODEL, "max_tokens": 30, "retries": 0}
        (tmp_path / "models.json").write_text(json.dumps({"writer": model, "checker": model}))
        done = idle_service.run("reword", "source.json", "--models", "models.json", "--out", "new.json", seconds=600)
    assert (done.returncode, "The writer failed (bad_reply)" in done.stderr) == (1, True), done.stderr
    assert not (tmp_path / "new.json").exists()
