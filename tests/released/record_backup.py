"""Records what a release writes for all that release 0.1 did not have: a backup, and a bundle of each kind.

    python -m tests.released.record_backup PATH/TO/THE/RELEASE/.venv/bin/revbench 0.2

Every reader is a script. A release is recorded once, and its files are never written again.
"""

import json
import sys

import requests

from tests.released.record import bench_of, record_arms, record_interfaces, send_form, signed_in
from tests.support import conversations
from tests.support.memory_server import MemoryServer
from tests.support.samples import DATA, WORKED_ANSWER, private_document
from tests.support.scripted import Scripted
from tests.support.service import wait_for
from tests.support.threads import oven_document

# A frozen run holds its server's address, so that must come back on this port.
MODEL_PORT = 18473
GATE = {"name": "some", "metric": "action_only", "arm": "decision_ledger", "above": 0.1}
STUDY = {
    "corpus": "private",
    "arms": ["decision_ledger"],
    "gates": [GATE],
    "integrity": True,
    "simulated": True,
    "recruitment": {"id_parameter": "id", "visit_parameter": "visit", "completed_url": "https://example.org/?cc=DONE"},
}
RUNS = {
    "threads": {"task": "revision", "corpus": "oven.json", "arms": ["mine", "mine_sources", "needed_only"]},
    "recall": {"task": "recall", "modes": ["baseline", "memory"]},
    "conversations": {"task": "recall", "suite": "talks.json", "arms": ["bm25", "mine"]},
}


def join(admin, slug, name):
    browser = requests.Session()
    browser.trust_env = False
    send_form(browser, f"{admin.get(f'studies/{slug}/').json()['join_url']}?id={name}&visit=v{name}", {})
    return browser


def answer(browser, url, slug, trials):
    place = f"{url}/take-part/{slug}/"
    send_form(browser, place, {"version": "1"}, action=f"{place}consent/")
    for _ in range(trials):
        trial = send_form(browser, place, {}, action=f"{place}next/").url
        fields = {"answer": WORKED_ANSWER, "confirmed": "yes", "counts": '{"pasted_chars": 500}'}
        send_form(browser, trial, fields, action=f"{trial}score/")


def record_studies(bench, admin, release):
    admin.post("corpora/", json=private_document(2)).raise_for_status()
    for slug in ("closed", "open"):
        admin.post("studies/", json=STUDY | {"slug": slug}).raise_for_status()
        wait_for(lambda slug=slug: admin.post(f"studies/{slug}/lock/").status_code == 200)
    for name in ("first", "second"):
        answer(join(admin, "closed", name), bench.url, "closed", 4)
    answer(join(admin, "open", "third"), bench.url, "open", 1)
    exclusion = {"kind": "exclusion", "reader": "R02", "text": "To have one on record."}
    admin.post("studies/closed/amendments/", json=exclusion).raise_for_status()
    admin.post("studies/closed/close/").raise_for_status()
    wait_for(lambda: admin.get("studies/closed/bundle.zip").status_code == 200)
    keep(f"bundle-study-{release}.zip", admin.get("studies/closed/bundle.zip").content)


def record_runs(bench, model, memory, release):
    (bench.folder / "oven.json").write_text(json.dumps(oven_document()))
    (bench.folder / "talks.json").write_text(json.dumps(conversations.own_suite()))
    for name, protocol in RUNS.items():
        memories = {"memories": {"mine": {"kind": "http", "base_url": memory.url}}} if "arms" in protocol else {}
        worker = {"worker": {"base_url": f"{model.url}/v1", "model": "scripted"}, "repeats": 1}
        (bench.folder / "protocol.json").write_text(json.dumps(protocol | memories | worker))
        done = bench.run("run", "protocol.json", "--out", name)
        assert done.returncode == 0, done.stderr
        keep(f"bundle-{name}-{release}.zip", (bench.folder / name / "bundle.zip").read_bytes())


def pause_an_experiment(bench, admin, model):
    endpoint = {"name": "chat", "kind": "chat", "base_url": f"{model.url}/v1", "model": "scripted", "in_use": "on"}
    send_form(signed_in(bench.run("link", "root").stdout.strip()), f"{bench.url}/admin/trials/endpoint/add/", endpoint)
    last_good = len(model.calls_to("worker")) + 4
    model.fault = lambda service, number: 500 if number > last_good else None
    protocol = {"task": "revision", "corpus": "private", "arms": ["bm25"], "word_cap": [100, 512], "repeats": 1}
    route = f"experiments/{admin.post('experiments/', json=protocol | {'worker': {'endpoint': 'chat'}}).json()['id']}/"
    wait_for(lambda: admin.get(route).json()["status"] == "paused")


def retold(message):
    return {"text": f"Noted: {message['text']}", "sources": [message["key"]]}


def keep(name, content):
    with (DATA / name).open("xb") as file:
        file.write(content)


def record(bench, release):
    with Scripted(MODEL_PORT) as model, MemoryServer() as memory:
        memory.search = lambda space, **_: {"items": list(map(retold, memory.spaces[space]))}
        bench.start()
        admin = bench.client("root", "admin")
        record_studies(bench, admin, release)
        record_runs(bench, model, memory, release)
        pause_an_experiment(bench, admin, model)
        pending = "from trials.models import Job; print(Job.objects.exclude(status='done').count())"
        wait_for(lambda: bench.script(pending) == "0\n", 300)
        bench.stop()
    assert bench.run("backup", "backup.zip").returncode == 0
    keep(f"backup-{release}.zip", (bench.folder / "backup.zip").read_bytes())


if __name__ == "__main__":
    program, release = sys.argv[1:]
    with bench_of(program) as released:
        record(released, release)
        record_interfaces(released, DATA / f"interfaces-{release}.txt")
        record_arms(released, DATA / f"arms-{release}.json")
