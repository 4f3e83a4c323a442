"""A refusal names its true cause."""

import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.conversations import loaded, longmemeval, own_suite
from tests.support.samples import CORPUS_PATH
from trials.core.errors import InputError
from trials.core.formats import json_files
from trials.core.tasks.recall.conversations import files
from trials.core.tasks.recall.suite_files import parse_table

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 277383467\n"


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (LFS_POINTER, "Git LFS pointer"), (b"<html></html>", "Not valid JSON")]
)
def test_retrieval_says_what_is_wrong_with_a_download(saved, content, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("retrieval", saved("talks.json", content), "--arm", "bm25")


def test_retrieval_names_the_limit_of_a_file_that_is_too_large(saved):
    path = saved("talks.json", b"{")
    with open(path, "r+b") as file:  # noqa: PTH123
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(CommandError, match="The limit is 8 GiB"):
        call_command("retrieval", path, "--arm", "bm25")


def test_longmemeval_as_json_lines_gives_the_same_figures(saved, capfd):
    def figures(path):
        call_command("retrieval", path, "--arm", "bm25", "--json")
        return json.loads(capfd.readouterr().out)["arms"]

    lines = "".join(f"{json.dumps(instance)}\r\n" for instance in longmemeval()).encode()
    assert figures(saved("talks.jsonl", lines)) == figures(saved("talks.json", longmemeval()))


def test_a_corpus_that_is_given_as_a_suite_is_called_a_corpus(run):
    with pytest.raises(CommandError, match="This is a corpus"):
        run(suite=str(CORPUS_PATH))


def test_a_suite_that_is_given_as_a_corpus_is_called_a_suite(saved):
    with pytest.raises(CommandError, match="This is a suite"):
        call_command("preflight", saved("suite.json", own_suite()))


@pytest.mark.parametrize("header", ["history,arm,answer", '"history";"arm";"answer"', "history\tarm\tanswer"])
def test_a_table_of_answers_is_refused_once_as_a_table(saved, header):
    with pytest.raises(CommandError, match="is a table"):
        call_command("score", str(CORPUS_PATH), saved("answers.csv", f"{header}\na,bm25,x\n".encode()))


def _with_a_conversation_of(characters):
    suite = own_suite()
    turn = suite["conversations"][0]["turns"][1] | {"text": "x" * 100_000}
    suite["conversations"][0]["turns"] += [turn] * (characters // 100_000)
    return suite


@pytest.mark.parametrize("times_the_limit", [1.25, 1.9])
def test_a_conversation_over_the_limit_is_refused(monkeypatch, times_the_limit):
    monkeypatch.setattr(json_files, "MAX_PART_CHARS", 4 * 1024**2)
    with pytest.raises(InputError, match="which is the limit"):
        loaded(_with_a_conversation_of(int(times_the_limit * json_files.MAX_PART_CHARS)))


def test_a_conversation_just_under_the_limit_is_read(monkeypatch):
    monkeypatch.setattr(json_files, "MAX_PART_CHARS", 4 * 1024**2)
    assert loaded(_with_a_conversation_of(4_100_000)).suite.conversations[0].turns == 43


def test_a_socks_proxy_is_named(run, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "all_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    with pytest.raises(CommandError, match="ALL_PROXY names a SOCKS proxy"):
        run("--dry-run", modes=["baseline"], model={"base_url": "http://model.invalid/v1"})


@pytest.mark.slow
@pytest.mark.any_database
def test_an_accented_name_is_printed_under_an_ascii_locale(idle_service, scripted, saved):
    idle_service.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    worker = scripted.protocol()["worker"] | {"model": "modèle"}
    done = idle_service.run("run", saved("protocol.json", {"modes": ["baseline"], "worker": worker}), "--dry-run")
    assert "Estimate for modèle" in done.stdout, done.stderr


def test_a_public_export_tells_a_memory_nothing_of_a_historys_design(sample, tmp_path):
    call_command("exportcorpus", "alder-sample", "--public", "--out", tmp_path / "public.json")
    histories = json.loads((tmp_path / "public.json").read_text())["histories"]
    assert {key for history in histories for key in history} == {"id", "public"}


def test_a_table_in_another_code_page_than_its_source_is_refused():
    table = "question,expected\nWhere is the depot?,Wrocław\n".encode("cp1250")
    with pytest.raises(InputError, match='Name the real "encoding"'):
        parse_table("depots", table, "The depot is in Wrocław.".encode())


def test_a_key_inside_extra_body_is_refused_and_not_quoted(run):
    extra_body = {"extra_headers": {"Authorization": "Bearer sk-0123456789"}}
    with pytest.raises(CommandError, match="no secret") as raised:
        run(modes=["baseline"], model={"extra_body": extra_body})
    assert "0123456789" not in str(raised.value)
