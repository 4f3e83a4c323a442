"""`revbench reword`, in real processes."""

import json
import subprocess
from collections import Counter

import pandas as pd
import pytest

from tests.support.natural import Models, one_family, reworded
from tests.support.service import wait_for
from tests.support.threads import as_bytes
from trials.core.tasks.revision.files.corpus import load_corpus

pytestmark = [pytest.mark.slow, pytest.mark.any_database]
PRICE = {"input": 1, "output": 4}


@pytest.fixture
def line(scripted, tmp_path):
    def with_models(**changes):
        roles = {role: {"base_url": scripted.url, "model": role, "price": PRICE} for role in ("writer", "checker")}
        (tmp_path / "models.json").write_text(json.dumps(roles | changes))
        return "reword", tmp_path / "source.json", "--models", tmp_path / "models.json", "--out", tmp_path / "new.json"

    def count_tokens(request, reply):
        sent, given = (len(json.dumps(part)) // 3 for part in (request.body["messages"], reply["choices"]))
        scripted.cost += (sent + 4 * given) / 1e6
        return reply | {"usage": {"prompt_tokens": sent, "completion_tokens": given}}

    (tmp_path / "source.json").write_bytes(as_bytes(one_family()))
    scripted.draft, scripted.reshape, scripted.cost = Models(one_family()), count_tokens, 0
    return with_models


def is_whole(folder):
    return load_corpus(folder / "new.json").histories == reworded(one_family(), Models(one_family())).histories


def test_a_kill_and_a_resume_repeat_no_finished_call(bench, line, scripted, tmp_path):
    scripted.fault = lambda service, number: "hang" if len(scripted.requests) == 12 else None
    with subprocess.Popen([*bench.command, *line(concurrency=1)], env=bench.env) as process:
        wait_for(lambda: len(scripted.requests) == 12)
        process.kill()
    with (tmp_path / "new.replies.jsonl").open("a") as journal:
        journal.write('\n{"request": "cut sh')
    assert bench.run(*line()).returncode == 0
    times = Counter(json.dumps(request.body["messages"]) for request in scripted.requests)
    assert [count for count in times.values() if count > 1] == [2]
    assert is_whole(tmp_path)
    assert len(pd.read_csv(tmp_path / "new.sample.csv")) == 50


def test_max_cost_holds_and_a_higher_one_resumes(bench, line, scripted, tmp_path):
    done = bench.run(*line(max_cost=0.05, concurrency=16))
    assert (done.returncode, "could pass max_cost" in done.stderr) == (1, True)
    assert 0.03 < scripted.cost <= 0.05
    assert bench.run(*line(max_cost=1)).returncode == 0
    assert is_whole(tmp_path)


def test_a_dry_run_calls_nothing_and_is_near_the_cost(bench, line, scripted):
    estimate = float(bench.run(*line(), "--dry-run").stdout.partition("Estimated cost: ")[2].split()[0])
    assert scripted.requests == []
    bench.run(*line())
    assert 0.5 < estimate / scripted.cost < 1.5


def test_a_writer_that_cannot_do_the_job_fails_at_once(bench, line, scripted, tmp_path):
    scripted.draft = lambda asked: "Once upon a time"
    done = bench.run(*line())
    assert (done.returncode, "does not reply with the JSON" in done.stderr) == (1, True)
    assert len(scripted.requests) <= 3
    assert not (tmp_path / "new.json").exists()


def test_any_model_can_do_the_work_through_files(bench, line, scripted, tmp_path):
    asked, given = tmp_path / "requests.jsonl", tmp_path / "given.jsonl"
    command = *line(writer={"model": "w"}, checker={"model": "c"}), "--export-requests", asked
    bench.run(*command)
    models_by_file = []
    while batch := list(map(json.loads, asked.read_text().splitlines())):
        models_by_file.append({one["body"]["model"] for one in batch})
        replies = []
        for one in reversed(batch):
            message = {"content": scripted.draft(json.loads(one["body"]["messages"][-1]["content"]))}
            body = {"choices": [{"message": message, "finish_reason": "stop"}]}
            replies.append(
                {"custom_id": one["custom_id"], "response": {"status_code": 200, "body": body}, "error": None}
            )
        if len(models_by_file) == 1:
            replies[0] |= {"response": None, "error": {"code": "batch_expired"}}
        given.write_text("\n".join(map(json.dumps, replies)))
        assert bench.run(*command, "--import-replies", given).returncode == 0
    assert models_by_file == [{"w"}, {"w"}, {"c"}, {"c"}]
    assert is_whole(tmp_path)
