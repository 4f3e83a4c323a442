"""`revbench run`, as a real process."""

import json
import subprocess
import time

import pytest
from django.core.management import call_command

from tests.support.runs import SECRET, column
from tests.support.samples import CORPUS_PATH, DATA, WORKED_ANSWER
from tests.support.scripted import Scripted
from tests.support.service import COMMAND, wait_for
from trials.core.formats.json_files import read_document
from trials.core.formats.text import fixture
from trials.core.tasks.registry import read_run_protocol
from trials.models import Run
from trials.services.runs import execution, run_queries
from trials.services.runs.stores.corpus import CorpusStore
from trials.services.runs.stores.snapshot import SnapshotStore


@pytest.fixture
def arguments(tmp_path):
    def write(protocol):
        (tmp_path / "protocol.json").write_text(json.dumps(protocol))
        return "run", tmp_path / "protocol.json", "--out", tmp_path / "out"

    return write


def results_in(tmp_path):
    return json.loads((tmp_path / "out" / "results.json").read_text())


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_repeats_no_finished_trial(bench, scripted, arguments, tmp_path):
    line = arguments(scripted.protocol())
    kills = [("memory", 2), ("worker", 1), ("worker", 12), ("reviewer", 20), ("delete", 2)]
    for service, number in kills:
        reached = []

        def hang_there(called, count, place=(service, number), reached=reached):
            deletes = sum(request.method == "DELETE" for request in scripted.requests)
            if place in ((called, count), ("delete", deletes)):
                reached.append(True)
                return "hang"
            return None

        scripted.fault = hang_there
        with subprocess.Popen([*COMMAND, *line], env=bench.env, stderr=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda reached=reached: reached)
                if service == "reviewer":
                    assert "Another `revbench run` is using" in bench.run(*line).stderr
            finally:
                process.kill()
    scripted.fault = lambda service, number: None
    done = bench.run(*line)
    assert done.returncode == 0, done.stderr
    assert "combined: 14/16" in done.stdout, done.stderr
    results = results_in(tmp_path)
    assert len({(t["case"], t["mode"], t["repeat"]) for t in results["trials"]}) == len(results["trials"]) == 64
    assert column(results, "successes") == [4, 16, 4, 14]
    assert scripted.banks == {}
    # 42 drafts and a warm-up. Beyond those, only the three attempts that were cut short may be made again.
    assert 45 <= len(scripted.calls_to("worker")) <= 46

    calls = len(scripted.requests)
    files_before = [path.read_bytes() for path in sorted(tmp_path.glob("out/*"))]
    assert bench.run(*line).returncode == 0
    assert len(scripted.requests) == calls
    assert [path.read_bytes() for path in sorted(tmp_path.glob("out/*"))] == files_before
    changed = bench.run(*arguments(scripted.protocol(repeats=3)))
    assert changed.returncode == 2
    assert "repeats: 2 became 3" in changed.stderr


@pytest.mark.slow
def test_an_outage_exits_1_and_no_secret_is_kept(bench, scripted, arguments, tmp_path):
    protocol = scripted.protocol(repeats=1, concurrency=4)
    for service in ("worker", "memory"):
        protocol[service]["api_key_env"] = "SCRIPTED_KEY"
    scripted.fault = lambda service, number: 500 if service == "reviewer" else None
    paused = bench.run(*arguments(protocol))
    assert paused.returncode == 1
    assert paused.stdout == ""
    assert "The reviewer failed 5 times" in paused.stderr
    scripted.fault = lambda service, number: None
    resumed = bench.run(*arguments(protocol))
    assert column(results_in(tmp_path), "successes") == [2, 8, 2, 7]
    assert resumed.returncode == 0
    assert {request.headers["authorization"] for request in scripted.requests} == {f"Bearer {SECRET}"}
    kept = [path.read_bytes() for path in tmp_path.glob("out/*")] + [bench.run("dumpdata").stdout.encode()]
    assert b"Refused Bearer [secret]" in kept[-1]
    assert not any(SECRET.encode() in data for data in [*kept, (paused.stderr + resumed.stderr).encode()])


@pytest.mark.slow
def test_a_dry_run_checks_each_service_and_counts_the_calls(bench, scripted, arguments, tmp_path):
    scripted.fault = lambda service, number: 401 if service == "reviewer" else None
    dry = bench.run(*arguments(scripted.protocol()), "--dry-run")
    assert dry.stdout.splitlines() == [
        "64 trials",
        "worker: OK, at most 64 calls, and 1 to warm up",
        "memory: OK, 32 recalls, 2 to warm up, 4 banks to fill",
        "reviewer: FAIL, at most 64 calls",
    ]
    assert dry.returncode == 1
    assert scripted.banks == {}
    assert not (tmp_path / "out").exists()


def test_a_revision_run_imports_its_corpus_from_beside_the_protocol(bench, scripted, arguments, tmp_path):
    (tmp_path / "mine.json").write_bytes(CORPUS_PATH.read_bytes())
    scripted.draft = lambda asked: WORKED_ANSWER
    protocol = {"task": "revision", "corpus": "mine.json", "arms": ["decision_ledger"], "repeats": 1}
    done = bench.run(*arguments(protocol | {"worker": scripted.protocol()["worker"]}))
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["decision_ledger: 1/4", "Scores: decision_ledger 1/4 (0 errors, 0 cut off)"], (
        done.stderr
    )
    (tmp_path / "mine.json").write_text(CORPUS_PATH.read_text().replace("Alder", "Aspen"))
    dry = bench.run("run", tmp_path / "protocol.json", "--dry-run")
    assert dry.returncode == 2
    assert "has other content" in dry.stderr


@pytest.mark.slow
def test_the_proposed_evaluation_goes_from_generate_to_a_verified_bundle(bench, scripted, tmp_path):
    scripted.draft = lambda asked: "I do not know."
    protocol = fixture("proposed-evaluation.toml").read_text().replace("http://127.0.0.1:8080", scripted.url)
    (tmp_path / "evaluation.toml").write_text(protocol)
    bench.run("generate", "--name", "eval-480", "--out", tmp_path / "eval-480.json", "--families=2", "--messages=80")
    done = bench.run("run", tmp_path / "evaluation.toml", "--out", tmp_path / "out")
    assert done.returncode == 0
    assert [gate["verdict"] for gate in results_in(tmp_path)["gates"]] == ["NOT_TESTED"] * 5
    verified = bench.run("verify", tmp_path / "out" / "bundle.zip")
    assert verified.returncode == 0, verified.stdout
    assert "read by the model my-model" in verified.stdout, verified.stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reviewer": {"api_key_env": "NOT_SET_ANYWHERE"}}, "NOT_SET_ANYWHERE is not set"),
        ({"worker": {"model": "m", "base_url": "http://127.0.0.1:1", "api_key": SECRET}}, "api_key_env"),
        ({"suite": "absent.csv"}, "absent.csv"),
    ],
)
def test_bad_input_exits_2_before_any_call(bench, scripted, arguments, changes, message):
    refused = bench.run(*arguments(scripted.protocol(**changes)))
    assert refused.returncode == 2, refused.stderr
    assert message in refused.stderr, refused.stderr
    assert scripted.requests == [], refused.stderr
    assert SECRET not in refused.stderr


@pytest.mark.parametrize("name", ["recall-local", "recall-hindsight-jev", "revision-local", "locomo"])
def test_the_example_protocols_are_valid(name):
    assert (
        read_run_protocol(read_document(fixture(f"{name}.toml").read_bytes())).completed().model.model_name
        == "my-model"
    )


@pytest.fixture(scope="module")
def french_run(bench, tmp_path_factory):
    """What the command printed for a suite in a legacy encoding, and its folder."""
    folder = tmp_path_factory.mktemp("french")
    with Scripted() as server:
        suite = {"suite": str(DATA / "files/french-cp1252.csv"), "modes": ["baseline"], "repeats": 1}
        (folder / "protocol.json").write_text(json.dumps(suite | {"worker": server.protocol()["worker"]}))
        return bench.run("run", folder / "protocol.json", "--out", folder / "out"), folder / "out"


@pytest.mark.slow
def test_the_console_and_the_report_say_how_a_suite_was_read(french_run):
    done, out = french_run
    assert "René" in done.stderr
    assert "René" in (out / "REPORT.md").read_text()


@pytest.mark.slow
def test_a_runs_files_are_as_readable_as_any_new_file(french_run):
    _, out = french_run
    (out / "any").touch()
    assert {(out / name).stat().st_mode for name in ("results.json", "REPORT.md")} == {(out / "any").stat().st_mode}


def test_a_run_is_not_closed_while_its_last_modules_are_still_loading(db, scripted, arguments, monkeypatch):
    order = []
    monkeypatch.setattr(execution, "preload_report_modules", lambda _: time.sleep(1) or order.append("loaded"))
    monkeypatch.setattr(CorpusStore, "wind_up", lambda *_: order.append("ending"))
    protocol = {"task": "revision", "corpus": str(CORPUS_PATH), "arms": ["no_memory"], "repeats": 1}
    call_command(*arguments(protocol | {"worker": scripted.protocol()["worker"]}))
    assert order == ["loaded", "ending"]


def test_an_interrupt_just_after_a_save_does_not_count_its_tokens_twice(db, scripted, arguments, monkeypatch):
    samples = SnapshotStore.samples
    asked = []

    def interrupt_the_second(store, run, trials):
        asked.append(trials)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return samples(store, run, trials)

    monkeypatch.setattr(SnapshotStore, "samples", interrupt_the_second)
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        call_command(*arguments(scripted.protocol(modes=["baseline"])))
    run = Run.objects.get()
    (result,) = run_queries.results(run)
    warm_up_and_one_trial = 2 * result.trace.calls[0].reply["usage"]["output_tokens"]
    assert run.tokens["worker"]["output_tokens"] == warm_up_and_one_trial
