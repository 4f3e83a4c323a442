"""Records a release: a small data folder that it wrote, what it answered about that data, its interfaces and its arms.

    python -m tests.released.record PATH/TO/THE/RELEASE/.venv/bin/revbench 0.1

It uses only commands, pages and the API. A release is recorded once, and its files are never written again.
"""

import hashlib
import io
import json
import re
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path

import requests

from tests.released.outside_arms import observe
from tests.support.memory_server import MemoryServer
from tests.support.samples import DATA, WORKED_ANSWER, private_document
from tests.support.scripted import Scripted
from tests.support.service import Service, wait_for

# A frozen run holds its servers' addresses, so they must come back on these ports. No system hands them out unasked.
MODEL_PORT = 18471
MEMORY_PORT = 18472
PASSWORD = "a recorded pass phrase"
DRAFT = "half typed 影"
GENERATED = ["--name=pinned", "--out=-", "--families=2", "--messages=120", "--seed=pinned"]

SUITE = {
    "format": "revbench-recall",
    "version": 1,
    "name": "harbour",
    "sources": [{"user": "u", "text": "The ferry leaves from pier nine. Its name is Tern."}],
    "cases": [
        {"id": "pier", "user": "u", "question": "Which pier does the ferry leave from?", "expected": "nine"},
        {"id": "name", "user": "u", "question": "What is its name?", "expected": "Tern"},
        {"id": "fare", "user": "u", "question": "What is the fare?", "expected": None},
    ],
}
GATES = [{"name": "wins", "metric": "primary", "arm": "decision_ledger", "versus": "served", "above": 0}]
RUNS = {
    "recall": {"task": "recall", "suite": "harbour", "modes": ["baseline", "memory"], "repeats": 2},
    "revision": {"task": "revision", "corpus": "private", "arms": ["decision_ledger", "served"], "repeats": 1},
}


def model_server():
    """It always says "nine" to a recall question, and gives the worked answer to a revision one."""
    server = Scripted(MODEL_PORT)
    server.draft = lambda asked: WORKED_ANSWER if "cutoff" in asked["question"] else '{"answer": "nine"}'
    return server


def send_form(browser, page, fields, files=None, action=None):
    browser.get(page).raise_for_status()
    token = {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    reply = browser.post(action or page, fields | token, files=files)
    assert reply.history, reply.text
    return reply


def signed_in(link):
    browser = requests.Session()
    browser.trust_env = False
    send_form(browser, link, {})
    return browser


class Recording:
    def __init__(self, bench, model, memory):
        self.bench = bench
        self.model = model
        self.memory = memory
        self.tokens = {}
        self.runs = {}

    def fill(self):
        self.admin = signed_in(self.bench.link("root", "admin"))
        self.coordinator = self._person("coco", "coordinator")
        self._set_password("coco")
        self._store_dataset()
        self._closed_study()
        self._open_study()
        self._post("studies/", {"slug": "design", "corpus": "private", "arms": ["decision_ledger", "bm25"]})
        for task in RUNS:
            self.runs[f"finished {task}"] = self._run(task, "finished")
            self.runs[f"paused {task}"] = self._run(task, "paused")
            self._paused_command(task)
        pending = "from trials.models import Job; print(Job.objects.exclude(status='done').count())"
        wait_for(lambda: self.bench.script(pending) == "0\n", 300)

    def replies(self):
        """What the API says of the data, by route."""
        routes = [f"studies/{slug}/" for slug in ("closed", "open", "design")]
        routes += [f"studies/closed/{part}/" for part in ("report", "amendments", "readers")]
        routes += [f"runs/{run}/results.json" for run in self.runs.values()]
        routes += ["corpora/private/checks/", "endpoints/"]
        return {route: self.coordinator.get(route).json() for route in routes}

    def _person(self, name, *roles):
        client = self.bench.client(name, *roles)
        self.tokens[name] = client.token
        return client

    def _command(self, *arguments):
        done = self.bench.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _post(self, route, body=None):
        reply = self.coordinator.post(route, json=body)
        assert reply.ok, reply.text
        return reply.json()

    def _set_password(self, name):
        account = f"{self.bench.url}/account/"
        fields = {"new_password1": PASSWORD, "new_password2": PASSWORD}
        send_form(signed_in(self._command("link", name)), account, fields, action=f"{account}password/")

    def _store_dataset(self):
        corpus = private_document(2)
        (self.bench.folder / "private.json").write_text(json.dumps(corpus))
        self._command("importcorpus", "private.json")
        packets = [{"history": history["id"], "packet": ["E01", "E02"]} for history in corpus["histories"]]
        (self.bench.folder / "packets.jsonl").write_text("\n".join(map(json.dumps, packets)))
        self._command("addarm", "uploaded=packets.jsonl", "--corpus=private")
        self._command("addarm", f"served={self.memory.url}")
        site = f"{self.bench.url}/admin/trials"
        endpoint = {"name": "chat", "kind": "chat", "base_url": f"{self.model.url}/v1", "model": "scripted"}
        send_form(self.admin, f"{site}/endpoint/add/", endpoint | {"in_use": "on"})
        send_form(self.admin, f"{site}/recallsuite/add/", {}, {"file": ("harbour.json", json.dumps(SUITE))})
        page = f"{site}/corpus/2/change/"
        coordinators = re.findall(r'name="coordinators" value="(\d+)"', self.admin.get(page).text)
        send_form(self.admin, page, {"coordinators": coordinators}, action=f"{site}/corpus/2/grant/")

    def _locked_study(self, slug):
        """Returns its two readers."""
        design = {"arms": ["decision_ledger", "served", "uploaded"], "gates": GATES, "readers": 2, "seed": 7}
        self._post("studies/", {"slug": slug, "corpus": "private"} | design)
        wait_for(lambda: self._post(f"studies/{slug}/lock/")["status"] == "LOCKED", 300)
        readers = [self._person(f"{slug}-{number}") for number in (1, 2)]
        for number in (1, 2):
            self._post(f"studies/{slug}/readers/", {"username": f"{slug}-{number}"})
        return readers

    def _closed_study(self):
        for reader in self._locked_study("closed"):
            while answer_next(reader, "closed"):
                pass
        self._post("studies/closed/close/")
        self._post("studies/closed/amendments/", {"text": "A note from before the upgrade."})

    def _open_study(self):
        reader = self._locked_study("open")[0]
        answer_next(reader, "open")
        self.drafted = reader.post("studies/open/next/").json()["id"]
        browser = signed_in(self._command("link", "open-1"))
        headers = {"X-CSRFToken": browser.cookies["csrftoken"]}
        draft = {"text": DRAFT, "revision": 0}
        browser.post(f"{self.bench.url}/read/{self.drafted}/draft/", json=draft, headers=headers).raise_for_status()

    def _fail_after(self, calls):
        last_good = len(self.model.calls_to("worker")) + calls
        self.model.fault = lambda service, number: 500 if number > last_good else None

    def _run(self, task, status):
        self._fail_after(4 if status == "paused" else 1000)
        run = self._post("runs/", RUNS[task] | {"worker": {"endpoint": "chat"}})["id"]
        wait_for(lambda: self.coordinator.get(f"runs/{run}/").json()["status"] == status, 300)
        return run

    def _paused_command(self, task):
        self._fail_after(4)
        protocol = RUNS[task] | {"worker": {"base_url": f"{self.model.url}/v1", "model": "scripted"}}
        (self.bench.folder / f"{task}.json").write_text(json.dumps(protocol))
        assert self.bench.run("run", f"{task}.json", "--out", task).returncode == 1


def answer_next(reader, slug):
    """False once the reader has no trial left."""
    trial = reader.post(f"studies/{slug}/next/")
    if trial.status_code == 204:
        return False
    reader.post(f"sessions/{trial.json()['id']}/submissions/", json={"answer": WORKED_ANSWER}).raise_for_status()
    return True


def record_data(bench, path):
    with model_server() as model, MemoryServer(port=MEMORY_PORT) as memory:
        bench.start()
        recording = Recording(bench, model, memory)
        recording.fill()
        known = {"tokens": recording.tokens, "runs": recording.runs, "drafted": recording.drafted}
        known["replies"] = recording.replies()
        bundle = recording.coordinator.get("studies/closed/bundle.zip").content
        assert zipfile.is_zipfile(io.BytesIO(bundle))
        bench.stop()
    with closing(sqlite3.connect(bench.folder / "home/revbench.sqlite3")) as database:
        database.execute("VACUUM")
    names = ["home/revbench.sqlite3", "home/secret_key"]
    names += [name for task in RUNS for name in (f"{task}.json", f"{task}/.revbench-run", f"{task}/PROTOCOL.md")]
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.write(bench.folder / name, name)
        archive.writestr("known.json", json.dumps(known))
        archive.writestr("bundle.zip", bundle)


def record_interfaces(bench, path):
    listing = Path(__file__).with_name("interfaces.py").read_text() + "\nprint(*promises(), sep='\\n')"
    generated = hashlib.sha256(bench.run("generate", *GENERATED).stdout.encode()).hexdigest()
    with path.open("x") as file:
        file.write(f"generate {generated}\n{bench.script(listing)}")


def record_arms(bench, path):
    with path.open("x") as file:
        json.dump(observe(bench), file, indent=2)


@contextmanager
def bench_of(program):
    """An empty bench on SQLite, run by a release's own command."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), command=[program], DATABASE_URL="", REDIS_URL="") as released,
    ):
        yield released


if __name__ == "__main__":
    program, release = sys.argv[1:]
    with bench_of(program) as released:
        record_data(released, DATA / f"home-{release}.zip")
        record_interfaces(released, DATA / f"interfaces-{release}.txt")
        record_arms(released, DATA / f"arms-{release}.json")
