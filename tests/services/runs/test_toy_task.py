"""A third task, defined whole in this file, gets the command, the pages, the report and a bundle."""

import json
import re

import pytest
from django.core.management import call_command

from tests.support.bundles import unzipped, zipped
from tests.support.people import run_jobs
from trials.core.runs.frozen import Prompt, object_schema, prompts_with
from trials.core.runs.protocol import Condition, RunProtocol
from trials.core.runs.trace import Grade
from trials.core.tasks.registry import TASKS
from trials.core.tasks.task import SUCCESS, Metric, Metrics, Sample, Task, Words
from trials.models import Run


class SumsProtocol(RunProtocol, frozen=True, kw_only=True):
    dataset_key = "sums"

    sums: str = "small"
    up_to: int = 4

    def conditions(self):
        return [Condition("alone", self.model)]


class SumsTask(Task):
    name = "sums"
    words = Words(
        "Asks for the sum of two numbers.", sample="sum", condition="setting", cluster="table", clusters="tables"
    )
    protocol_type = SumsProtocol
    dataset_type = list[tuple[int, int]]
    prompts = prompts_with("Reply with the sum alone. ", object_schema())
    metrics = Metrics([SUCCESS, Metric("numeric", "Gave a number", lambda grade: grade.metrics["numeric"])])

    def load(self, protocol, folder):
        numbers = range(1, protocol.up_to + 1)
        return self.freeze(protocol, [(one, other) for one in numbers for other in numbers])

    def samples(self, dataset):
        return [Sample(f"{one}+{other}", str(one), (one, other), one + other) for one, other in dataset]

    def prompt(self, public, packet):
        return Prompt("{} + {}".format(*public))

    def score(self, sample, trace, frozen):
        draft = trace.draft or ""
        right = draft == str(sample.sealed)
        return Grade(
            success=right, draft_grade="right" if right else "wrong", metrics={"numeric": int(draft.isdigit())}
        )


@pytest.fixture(autouse=True)
def sums(monkeypatch, scripted):
    """Registers the task, with a model that can count only to five."""
    monkeypatch.setitem(TASKS, "sums", SumsTask())
    scripted.draft = lambda asked: str(min(5, sum(map(int, re.findall(r"\d+", asked["question"])))))


def test_the_command_runs_it_to_a_verified_bundle(db, scripted, tmp_path, capfd):
    (tmp_path / "sums.json").write_text(json.dumps({"task": "sums", "worker": scripted.protocol()["worker"]}))
    call_command("run", str(tmp_path / "sums.json"), "--out", tmp_path / "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["rates"]["alone"]["primary"]["estimate"] == 10 / 16
    assert "95% over tables" in (tmp_path / "out/report.html").read_text()
    call_command("verify", tmp_path / "out/bundle.zip", "--lock-hash", results["frozen_hash"])
    assert "OK  Run" in capfd.readouterr().out


def test_the_pages_run_it_to_a_verified_bundle(runner, tmp_path):
    form = runner.browser.get("/runs/new/?task=sums").context["form"]
    fields = {name: field.initial for name, field in form.fields.items() if field.initial is not None}
    runner.browser.post("/runs/new/?task=sums", fields | {"worker": "chat"})
    run_jobs()
    page = f"/runs/{Run.objects.get().uuid}/"
    assert "scored 62.5%" in runner.browser.get(page).text
    assert "1 + 1" in runner.browser.get(f"{page}trials/1/").text
    call_command("verify", zipped(tmp_path, unzipped(runner.browser.get(f"{page}bundle.zip")), rehash=False))
