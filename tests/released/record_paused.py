"""Records runs that a release's command began and paused, and the tables that it gave on the strict example.

    python -m tests.released.record_paused PATH/TO/THE/RELEASE/.venv/bin/revbench 0.2

The model and the memory are scripts. A release is recorded once, and its file is never written again.
"""

import json
import sys
import tomllib
import zipfile

from tests.released.record import bench_of
from tests.support import conversations
from tests.support.memory_server import MemoryServer
from tests.support.samples import CORPUS_PATH, DATA
from tests.support.scripted import Scripted

# A frozen run holds its servers' addresses, so those must come back on these ports.
MODEL_PORT, MEMORY_PORT = 18475, 18476
MINE = {"arms": ["mine", "bm25"], "memories": {"mine": {"kind": "http", "base_url": f"http://127.0.0.1:{MEMORY_PORT}"}}}
PROTOCOLS = {
    "recall": {"task": "recall", "modes": ["baseline", "memory"]},
    "conversations": {"task": "recall", "suite": "talks.json"} | MINE,
    "revision": {"task": "revision", "corpus": "alder.json"} | MINE,
}


def run_the_strict_example(bench, model):
    """Its model puts one answer in a code fence, has another cut off, and meets one passing fault."""
    protocol = tomllib.loads(bench.run("example", "recall-hindsight-jev").stdout)
    for name, service in model.protocol().items():
        if name != "task":
            protocol[name] |= service
    (bench.folder / "strict.json").write_text(json.dumps(protocol))
    model.reset()
    plain = model.draft
    model.draft = lambda asked: f"```json\n{plain(asked)}\n```" if "port" in asked["question"] else plain(asked)
    model.fault = lambda service, number: {9: 503, 12: "cut_off"}.get(number) if service == "worker" else None
    done = bench.run("run", "strict.json", "--out", "strict", SCRIPTED_KEY="made-up")
    assert done.returncode == 0, done.stderr
    return (bench.folder / "strict/summary.csv").read_text()


def pause(bench, model, name):
    worker = {"worker": model.protocol()["worker"], "repeats": 1}
    (bench.folder / f"{name}.json").write_text(json.dumps(PROTOCOLS[name] | worker))
    model.reset()
    model.fault = lambda service, number: 500 if number > 3 else None
    assert bench.run("run", f"{name}.json", "--out", name).returncode == 1


def record(bench, release):
    (bench.folder / "talks.json").write_text(json.dumps(conversations.longmemeval()))
    (bench.folder / "alder.json").write_bytes(CORPUS_PATH.read_bytes())
    with Scripted(MODEL_PORT) as model, MemoryServer(port=MEMORY_PORT):
        for name in PROTOCOLS:
            pause(bench, model, name)
        assert bench.run("backup", "backup.zip").returncode == 0
        table = run_the_strict_example(bench, model)
    names = ["backup.zip", "talks.json", "alder.json"]
    names += [f"{name}.json" for name in PROTOCOLS]
    names += [path.relative_to(bench.folder) for name in PROTOCOLS for path in (bench.folder / name).iterdir()]
    with zipfile.ZipFile(DATA / f"paused-{release}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("strict-summary.csv", table)
        for name in names:
            archive.write(bench.folder / name, name)


if __name__ == "__main__":
    program, release = sys.argv[1:]
    with bench_of(program) as released:
        record(released, release)
