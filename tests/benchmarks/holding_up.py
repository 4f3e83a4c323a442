"""How long readers wait on the default `serve`, beside slow clients and beside long writes on SQLite."""

import json
import time
from contextlib import contextmanager
from statistics import median

import requests

from tests.benchmarks.stage import NO_CHECKS, bench, generate, store
from tests.support.crowd import Crowd, locked_study
from tests.support.scripted import Scripted
from tests.support.service import wait_for
from tests.support.slow_clients import download, stalled, upload

STUDY = {"slug": "s", "corpus": "corpus", "arms": ["decision_ledger", "recent"], "readers": 8, "overlap": 2}
STORE_A_LARGE_SUITE = """
import json
from trials.core.tasks.recall.suite_files import parse_suite
from trials.services.runs import catalogue
cases = [{"id": str(n), "user": "u", "question": f"What is {n}?", "expected": None} for n in range(100_000)]
suite = {"format": "revbench-recall", "version": 1, "name": "large", "sources": [], "cases": cases}
catalogue.store_suite(actor=None, suite=parse_suite(json.dumps(suite).encode()))
catalogue.save_endpoint(actor=None, name="chat", kind="chat", model="m", base_url="%s/v1")
"""
COPY = """
from trials.models import Corpus
from trials.services.corpora import managing
managing.copy_corpus(actor=None, corpus=Corpus.objects.get(name="large"), name="copy")
"""


@contextmanager
def readers_at_work(pause):
    """Eight readers on a corpus of the default size. Yields the bench, its admin and the readers."""
    with bench(embedded=True) as service:
        store(service, "corpus", 60)
        service.start()
        admin = service.client("root", "admin")
        with Crowd([service.port], "s", locked_study(service, admin, STUDY, 300), pause) as crowd:
            crowd.goes_on(16)
            yield service, admin, crowd
        assert 204 not in crowd.statuses, "The readers ran out of trials."


def waits_during(crowd, work):
    """The seconds that each request took."""
    first = len(crowd.waits)
    work()
    crowd.goes_on(16, 300)  # So that any request that was still waiting is counted.
    return crowd.waits[first:]


def failures(crowd):
    return "failed requests", sum(n for status, n in crowd.statuses.items() if status not in (200, 201)), "<=", 0


def slow_clients():
    with readers_at_work(pause=1) as (service, admin, crowd):
        usual = waits_during(crowd, lambda: time.sleep(10))
        yield "a reader's request on an idle bench, median ms", 1000 * median(usual), None, None
        with (
            stalled(service.port, 100),
            stalled(service.port, 20, upload(admin.token)),
            stalled(service.port, 20, download(admin.token, "corpora/corpus/export/")) as downloads,
        ):
            busy = waits_during(crowd, lambda: [connection.recv(1) for connection in downloads] and time.sleep(15))
            held = waits_during(crowd, lambda: time.sleep(10))
        yield "while 20 exports are being written, median ms", 1000 * median(busy), None, None
        yield "the longest then, seconds", max(busy), "<=", 2
        yield "beside 100 idle, 20 uploads and 20 downloads, times the usual", median(held) / median(usual), "<=", 2
        yield failures(crowd)


def long_writes():
    with readers_at_work(pause=3) as (service, admin, crowd), Scripted() as model:
        generate(service, "large", 600)
        service.script(STORE_A_LARGE_SUITE % model.url)

        def by_command():
            assert service.run("importcorpus", "large.json", seconds=900).returncode == 0
            service.script(NO_CHECKS)

        def by_api():
            content = (service.folder / "large.json").read_bytes().replace(b" the ", b" a ")  # So that none is stored.
            body = content.replace(b'"name": "large"', b'"name": "other"', 1)
            requests.post(f"{service.url}/api/v1/corpora/", body, headers=admin.headers, timeout=900).raise_for_status()
            service.script(NO_CHECKS)

        def copy():
            service.script(COPY + NO_CHECKS, 900)

        def delete():
            admin.delete("corpora/other/").raise_for_status()
            assert service.run("prune", seconds=900).returncode == 0

        def start_a_run():
            protocol = {"suite": "large", "worker": {"endpoint": "chat"}, "reviewer": {"kind": "llm"}}
            started = time.perf_counter()
            run = admin.post("runs/", data=json.dumps(protocol)).json()
            seconds.append(time.perf_counter() - started)
            assert run["progress"]["total"] == 800_000
            wait_for(lambda: model.requests, 600)  # The first call comes once every trial is planned.
            admin.post(f"runs/{run['id']}/cancel/").raise_for_status()

        seconds = []
        for what, work in (
            ("4,800 histories are imported by the command", by_command),
            ("4,800 are imported through the API", by_api),
            ("4,800 are copied", copy),
            ("4,800 are deleted and pruned", delete),
            ("a run of 800,000 trials starts", start_a_run),
        ):
            yield f"longest wait while {what}, s", max(waits_during(crowd, work)), "<=", 2
        yield "the request that starts that run, seconds", seconds[0], None, None
        yield failures(crowd)
