"""Input past a limit is refused by a process that could not have held it."""

import http.client
import json
import resource
import struct
import subprocess
import zipfile

import pytest

from tests.support.samples import WORKED_TRIAL, document
from tests.support.service import COMMAND
from trials.core.formats.archives import open_archive, write_archive

pytestmark = pytest.mark.any_database

MEMORY_CAP = 700 * 1024**2


def capped(service, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    env = service.env | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [*COMMAND, *arguments], env=env, cwd=service.folder, preexec_fn=cap, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def many_histories(count, *last_messages):
    """The pieces of a file, with some 3 KB to a history."""
    whole = document()
    first = json.dumps(whole["histories"][0])
    last = whole["histories"][1]
    last["public"]["messages"] += last_messages
    start, _, end = json.dumps(whole | {"histories": ["HERE", last]}).partition('"HERE", ')
    return ["\ufeff", start, *[f"{first},"] * (count - 1), end]


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (None, "1 GiB"),
        (lambda: many_histories(100_001), "100,000"),
        (lambda: [json.dumps(document() | {"histories": [{}] * 100_001})], "100,000"),
        (lambda: ['{"histories": [', "{}," * 12_000_000, "{}]}"], "100,000"),
        (lambda: many_histories(1, *[{"type": "chatter", "text": ""}] * 100_000), "100,000"),
        (lambda: many_histories(1, {"type": "chatter", "text": "x" * 20_001}), "20,000"),
        (lambda: many_histories(50_000, {"type": "chatter", "text": "x" * 20_001}), "20,000"),
    ],
    ids=["file", "histories", "empty histories", "millions", "messages", "characters", "characters at the end"],
)
@pytest.mark.slow
def test_a_corpus_past_a_limit(service, content, limit):
    with (service.folder / "big.json").open("w", encoding="utf-8") as file:
        file.writelines(content()) if content else file.truncate(1024**3 + 1)
    status, message = capped(service, "importcorpus", "big.json")
    (service.folder / "big.json").unlink()
    assert status == 2, message
    assert limit in message, message


@pytest.mark.slow
def test_a_suite_past_its_limit(service):
    cases = [{"id": str(number), "user": "u", "question": "?" * 2000, "expected": None} for number in range(100_001)]
    suite = {"format": "revbench-recall", "version": 1, "name": "big", "sources": [], "cases": cases}
    (service.folder / "suite.json").write_text(json.dumps(suite))
    (service.folder / "run.toml").write_text(
        'suite = "suite.json"\nmodes = ["baseline"]\nworker = {base_url = "http://127.0.0.1:1", model = "m"}'
    )
    status, message = capped(service, "run", "run.toml", "--dry-run")
    assert status == 2, message
    assert "100,000" in message, message


@pytest.mark.slow
def test_a_large_request_is_refused_before_its_body_is_sent(service):
    author = service.client("ava", "author")
    session = author.post("sessions/", json=WORKED_TRIAL).json()["id"]
    for route, size, limit in (
        ("/api/v1/corpora/", 1024**3 + 1, "1 GiB"),
        ("/admin/trials/corpus/add/", 2 * 1024**3, "1 GiB"),
        (f"/api/v1/sessions/{session}/submissions/", 900 * 1024**2, "64 KiB"),
    ):
        connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=20)
        headers = {"Authorization": f"Bearer {author.token}", "Content-Type": "application/json"}
        connection.request("POST", route, b"{", headers | {"Content-Length": size})
        reply = connection.getresponse()
        assert reply.status == 413, route
        assert limit in reply.read().decode(), route
        connection.close()
    assert author.get(f"sessions/{session}/").json()["state"] == "open"


@pytest.fixture(scope="module")
def hostile_archives(service):
    def write(name, member, chunks, method=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(service.folder / name, "w", method, compresslevel=1) as archive:
            with archive.open(member, "w") as out:
                out.writelines(chunks)
            for other in ("study.json", "backup.json"):
                archive.writestr(other, "{}")

    write("bomb.zip", "SHA256SUMS", [bytes(1024**2)] * 800)
    write("escape.zip", "../escaped.txt", [b"x"])
    write("bzip.zip", "SHA256SUMS", [b"x"], zipfile.ZIP_BZIP2)
    honest = (service.folder / "bomb.zip").read_bytes()
    (service.folder / "liar.zip").write_bytes(honest.replace(struct.pack("<I", 800 * 1024**2), struct.pack("<I", 10)))
    (service.folder / "padded.zip").write_bytes(honest)
    with zipfile.ZipFile(service.folder / "padded.zip", "a") as archive:
        archive.writestr("padding", bytes(2 * 1024**2))
    reasons = {"escape.zip": "must be flat", "bzip.zip": "deflate", "liar.zip": "is damaged"}
    return reasons | {"bomb.zip": "archive would expand", "padded.zip": "SHA256SUMS would expand"}


@pytest.mark.parametrize("command", ["verify", "restore"])
@pytest.mark.slow
def test_a_hostile_archive_is_refused(service, hostile_archives, command):
    for name, reason in hostile_archives.items():
        status, message = capped(service, command, name)
        assert status in (1, 2), message
        assert reason in message, message
    assert not (service.folder.parent / "escaped.txt").exists()


def test_an_archive_that_the_bench_wrote_opens_however_well_it_packs(tmp_path):
    with (tmp_path / "alike.zip").open("wb") as out:
        write_archive(out, [("answers.jsonl", [b"la" * 32_768 + b"\n"] * 1200)])
    with open_archive(tmp_path / "alike.zip") as archive:
        assert list(archive.hash_faults()) == []
        assert sum(map(len, archive.lines("answers.jsonl"))) == 1200 * 65_536
