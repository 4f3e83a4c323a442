"""A partial, cached, repriced or re-prompted run says so wherever it gives a figure."""

import json
import zipfile

import pytest
from django.core.management import CommandError, call_command

from tests.support.bundles import zipped
from tests.support.experiments import model_settings, read_tables, trial_calls

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

RECALL = {"task": "recall", "modes": ["baseline", "memory"]}
KINDS = {"revision": {}, "recall": RECALL, "experiment": {"word_cap": [60, 512]}}
GATE = {"name": "any", "metric": "primary", "arm": "decision_ledger", "above": 0}


@pytest.fixture
def flagged(run, scripted, tmp_path):
    """A folder whose run has every flag."""

    def make(keys):
        (tmp_path / "own.txt").write_text("Answer well.")
        keys = keys | {"instructions": "own.txt", "limit": 2}
        run(**keys)
        run("--cache", out="flagged", **keys)
        dearer = model_settings(scripted, "m", price={"input": 3, "output": 4})
        return run(out="flagged", worker=dearer, **keys)

    return make


def files_with_figures(folder):
    for path in folder.rglob("*.*"):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as bundle:
                yield from ((f"{path}:{name}", bundle.read(name).decode()) for name in ("report.json", "README.txt"))
        elif not path.name.startswith((".", "PROTOCOL")):
            yield str(path), path.read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_every_file_that_gives_a_figure_names_every_flag(flagged, kind, tmp_path):
    folder = flagged(KINDS[kind])
    call_command("compare", folder, folder, "--out", folder / "compared")
    together = ("partial cached repriced re-prompted", "partial, cached, repriced, re-prompted")
    texts = {
        name: " ".join(text.replace('"', "").replace(",", ", ").split()) for name, text in files_with_figures(folder)
    }
    assert len(texts) > 12
    assert [name for name, text in texts.items() if not any(flags in text for flags in together)] == []


@pytest.mark.parametrize("kind", ["revision", "recall"])
def test_a_flagged_runs_bundle_verifies_and_says_so(flagged, kind, capfd):
    call_command("verify", flagged(KINDS[kind]) / "bundle.zip")
    assert "(partial, cached, repriced, re-prompted)" in capfd.readouterr().out.rpartition("OK  ")[2]


@pytest.mark.parametrize(("kind", "cover"), [("revision", "study.json"), ("recall", "cover.json")])
def test_a_bundle_whose_flags_were_taken_out_does_not_verify(run, kind, cover, tmp_path):
    with zipfile.ZipFile(run("--limit=2", **KINDS[kind]) / "bundle.zip") as bundle:
        files = {name: bundle.read(name).decode() for name in bundle.namelist()}
    for name in (cover, "report.json"):
        files[name] = files[name].replace('["partial"]', "[]")
    with pytest.raises(CommandError, match="the run is partial, and its flags do not say so"):
        call_command("verify", zipped(tmp_path, files))


def test_a_plain_run_has_no_flag(run):
    assert json.loads((run() / "results.json").read_text())["flags"] == []


def test_a_limit_takes_whole_families(run):
    trials, _ = read_tables(run("--limit=2"))
    assert list(trials.groupby("family").size()) == [4, 4]


def test_a_limit_takes_the_same_families_each_time_and_a_higher_one_keeps_them(run):
    one, again, two = (set(read_tables(run(limit=limit))[0].family) for limit in (1, 1, 2))
    assert one == again < two


def test_a_limit_spreads_cases_over_categories(run):
    trials, _ = read_tables(run("--limit=4", task="recall", modes=["baseline"]))
    assert trials.groupby("category").size().to_dict() == {"answerable": 2, "unanswerable": 2}


def test_a_partial_runs_gates_get_no_verdict(run):
    whole, partial = (
        json.loads((run(*flags, gates=[GATE]) / "results.json").read_text()) for flags in ([], ["--limit=2"])
    )
    assert whole["gates"][0]["verdict"] == "MET"
    assert partial["gates"][0]["verdict"] == "NOT_TESTED"


def test_require_gates_passes_when_every_gate_is_met(run):
    assert run("--require-gates", gates=[GATE]).exists()


@pytest.mark.parametrize(
    "keys",
    [{"gates": [GATE | {"above": 0.9}]}, {"gates": [GATE], "limit": 2}, {}, {"gates": [GATE], "word_cap": [5, 512]}],
    ids=["not met", "partial", "no gate", "one cap of two"],
)
def test_require_gates_exits_with_1_otherwise(run, keys):
    with pytest.raises(CommandError, match="--require-gates") as refusal:
        run("--require-gates", **keys)
    assert refusal.value.returncode == 1


@pytest.mark.parametrize(
    "data",
    [b"One.\nTwo.\n", b"One.\r\nTwo.", "\ufeffOne.\nTwo.\n\n".encode(), "One.\r\nTwo.\r\n".encode("utf-16")],
    ids=["clean", "crlf", "bom", "utf-16"],
)
def test_the_instructions_file_is_all_that_the_model_is_told(run, scripted, tmp_path, data):
    (tmp_path / "own.txt").write_bytes(data)
    run(instructions="own.txt", limit=1)
    assert {call.body["messages"][0]["content"] for call in trial_calls(scripted)} == {"One.\nTwo.\n"}


def test_changed_instructions_are_another_run(run, tmp_path):
    (tmp_path / "own.txt").write_text("One.")
    run(out="same", instructions="own.txt", limit=1)
    (tmp_path / "own.txt").write_text("Two.")
    with pytest.raises(CommandError, match=r"prompts\.instructions"):
        run(out="same", instructions="own.txt", limit=1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "No such file"), (b" \n", "empty"), (b"caf\xe9 au lait", "not valid UTF-8"), (b"a" * 262_145, "256 KiB")],
    ids=["missing", "blank", "legacy encoding", "too long"],
)
def test_an_instructions_file_that_cannot_be_used_is_refused(run, tmp_path, data, cause):
    if data:
        (tmp_path / "own.txt").write_bytes(data)
    with pytest.raises(CommandError, match=cause):
        run(instructions="own.txt")
