import json
import re
import stat

import pytest
from django.core.management import call_command

from tests.support import samples
from tests.support.manual import blocks
from tests.support.service import Service, free_port


def test_score_gives_every_sample_result_with_no_database(idle_service):
    unreachable = f"postgresql://127.0.0.1:{free_port()}/none"
    run = idle_service.run("score", samples.CORPUS_PATH, samples.ANSWERS_PATH, DATABASE_URL=unreachable)
    results = [json.loads(line) for line in run.stdout.splitlines()]
    assert run.returncode == 0
    assert [samples.as_expected(result) for result in results] == [line["expected"] for line in samples.ANSWER_LINES]
    assert re.search(r"primary +9/25", run.stderr)
    assert "ILLUSTRATIVE_FIXTURE" in run.stderr


def test_score_reads_standard_input_and_goes_on_past_a_bad_line(idle_service):
    good = json.dumps({"history": "alder-cc-1", "arm": "decision_ledger", "answer": samples.WORKED_ANSWER})
    run = idle_service.run("score", "illustrative", "-", stdin=f"oops\n{good}\n")
    bad, scored = map(json.loads, run.stdout.splitlines())
    assert run.returncode == 2
    assert bad["line"] == 1
    assert scored["primary"] == 1
    assert scored["over_cap"] is False
    assert re.search(r"over_cap +0/1", run.stderr)


def test_generate_never_writes_over_another_corpus(tmp_path):
    def generate(seed):
        call_command("generate", name="mine", out=tmp_path / "mine.json", families=1, messages=80, seed=seed)
        return (tmp_path / "mine.json").read_bytes()

    first, again, second, third = map(generate, "1123")
    kept = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert again == first
    assert kept == {"mine.json": third, "mine.earlier-1.json": first, "mine.earlier-2.json": second}


def test_the_help_says_what_each_command_does(bench):
    assert re.search(r"\n  verify +Recompute every score", bench.run("--help").stdout)


@pytest.mark.slow
def test_a_corpus_goes_in_and_comes_out_unchanged(idle_service):
    assert idle_service.run("importcorpus", samples.CORPUS_PATH).stdout == "alder-sample\n"
    assert json.loads(idle_service.run("exportcorpus", "alder-sample").stdout) == samples.document()
    idle_service.run("exportcorpus", "alder-sample", "--public", "--out", "public.json")
    assert "sealed" not in (idle_service.folder / "public.json").read_text()
    assert json.loads(idle_service.run("preflight", "alder-sample", "--json").stdout)["histories"] == 4
    again = idle_service.run("importcorpus", samples.CORPUS_PATH)
    assert again.returncode == 2
    assert "already a corpus" in again.stderr


def test_preflight_exits_with_one_when_a_check_fails(idle_service):
    broken = samples.document()
    broken["histories"][0]["sealed"]["key"]["D_ALDER"]["action"] = "RETAIN"
    (idle_service.folder / "broken.json").write_text(json.dumps(broken))
    run = idle_service.run("preflight", "broken.json")
    assert run.returncode == 1
    assert re.search(r"FAIL +key_matches_solver +alder-cc-1", run.stdout)
    assert re.search(r"INFO +no_shortcut", run.stdout)
    assert re.search(r"hme_hybrid +3/3 .* MECHANISM_NOT_TESTED", run.stdout)


def test_adduser_prints_a_link_and_token_prints_a_token(bench):
    assert re.fullmatch(r"http://127.0.0.1:8000/link/[\w-]+/\n", bench.run("adduser", "bo").stdout)
    run = bench.run("token", "bo")
    assert bool(re.fullmatch(r"rb_[\w-]{43}\n", run.stdout))
    assert run.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["preflight", "missing.json"], {}, "Cannot read missing.json"),
        (["preflight", "missing"], {}, 'no corpus "missing"'),
        (["importcorpus", samples.ANSWERS_PATH], {}, "line 2, column 1"),
        (["importcorpus", "."], {}, "Is a directory"),
        (["exportcorpus", "illustrative", "--out", "no/folder.json"], {}, "Cannot write no/folder.json"),
        (["adduser", "two words"], {}, "cannot be a username"),
        (["adduser", "bo", "--role", "boss"], {}, "invalid choice"),
        (["token", "nobody"], {}, 'no user "nobody"'),
        (["serve", "--port", "70000"], {}, "--port must be"),
        (["checkarm", "mine=packets.jsonl"], {}, "needs --corpus"),
        (["prefligt"], {}, "Did you mean preflight"),
        (["setup"], {"REVBENCH_URL": "bench.example.org"}, "REVBENCH_URL must be"),
        (["setup"], {"DATABASE_URL": "mysql://x"}, "DATABASE_URL must"),
        (["setup"], {"REVBENCH_HOME": "/dev/null/home"}, "Set REVBENCH_HOME"),
    ],
    ids=range(14),
)
@pytest.mark.slow
@pytest.mark.any_database
def test_bad_input_exits_with_two_and_no_traceback(bench, arguments, env, message):
    run = bench.run(*arguments, **env)
    assert run.returncode == 2
    assert run.stdout == ""
    assert "Traceback" not in run.stderr
    assert message in run.stderr


def test_the_help_writes_nothing(tmp_path):
    Service(tmp_path).run("--help")
    assert list(tmp_path.iterdir()) == []


def test_an_empty_file_of_answers_exits_with_two(idle_service):
    assert idle_service.run("score", samples.CORPUS_PATH, "-", stdin="").returncode == 2


def test_score_counts_a_null_answer_and_names_a_key_that_it_does_not_read(idle_service):
    lines = (
        (samples.DATA / "files/null-answer.jsonl").read_text().replace('"answer": null', '"answer": null, "text": 1')
    )
    run = idle_service.run("score", samples.CORPUS_PATH, "-", stdin=lines)
    assert re.search(r"format_failure +1/2", run.stderr)
    assert 'The key "text"' in run.stderr


def test_a_generated_corpus_is_readable_by_its_owner_alone(tmp_path):
    call_command("generate", name="mine", out=tmp_path / "mine.json", families=1, messages=80)
    assert stat.S_IMODE((tmp_path / "mine.json").stat().st_mode) == 0o600


@pytest.mark.slow
@pytest.mark.any_database
def test_the_readme_shows_what_quickstart_prints(bench):
    (shown,) = blocks("../README.md", "text")
    done = bench.run("quickstart", REVBENCH_HOME="/nowhere/at/all")
    assert set(shown.splitlines()) <= set(done.stdout.splitlines()), done.stdout + done.stderr
