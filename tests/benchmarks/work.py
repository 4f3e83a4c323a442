"""Scoring in process, large corpora, two workers against one, and the embedded default."""

import json
import resource
import time
import timeit

from tests.benchmarks.stage import NO_CHECKS, bench, generate, megabytes, sql, store
from tests.support.crowd import Crowd, locked_study
from tests.support.samples import WORKED_ANSWER
from tests.support.service import wait_for
from trials.core import build_packet, illustrative_corpus
from trials.core.tasks.revision.scorer import Scorer

ARMS = ["decision_ledger", "nn_full"]
RERUN = """
from trials.models import Corpus, Packet
from trials.services.corpora import checks
Packet.objects.all().delete()
checks.rerun(actor=None, corpus=Corpus.objects.get(name="corpus"))
"""


def scoring():
    history = illustrative_corpus().history("alder-cc-1")
    scorer = Scorer(history, build_packet("decision_ledger", history.public))
    for name, text in (("a right", WORKED_ANSWER), ("a wrong", WORKED_ANSWER.replace("E01", "E99"))):
        ours, plain = (
            min(timeit.repeat(lambda f=f, t=text: f(t), number=5000, repeat=15))
            for f in (scorer.score_text, json.loads)
        )
        yield f"parsing and scoring {name} answer, times json.loads", ours / plain, "<=", 3


def until_checked(service, sample=lambda: None):
    def checked():
        sample()
        time.sleep(0.3)
        return not sql(service, "SELECT 1 FROM trials_job WHERE status <> 'done' LIMIT 1")

    wait_for(checked, 3000)


def corpora():
    def cost(families):
        with bench() as service:
            generate(service, "corpus", families)
            service.script(NO_CHECKS)
            service.start()
            admin = service.client("root", "admin")
            peaks = []
            started = time.perf_counter()
            assert service.run("importcorpus", "corpus.json", seconds=900).returncode == 0
            until_checked(service, lambda: peaks.append(megabytes(service)))
            admin.post("studies/", json={"slug": "s", "corpus": "corpus", "arms": ARMS, "overlap": 3})
            admin.post("studies/s/lock/")
            until_checked(service, lambda: peaks.append(megabytes(service)))
            assert admin.get("studies/s/").json()["status"] == "LOCKED"
            return time.perf_counter() - started, max(peaks)

    small, _ = cost(60)
    large, peak = cost(600)
    largest_process = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    yield "importing, checking and locking 480 histories, seconds", small, None, None
    yield "4,800 histories, ratio", large / small, "<=", 12
    yield "the service's peak plus the largest command's, MB", peak + largest_process, "<=", 2000


def workers():
    with bench() as service:
        store(service, "corpus", 60)
        seconds = {}
        for count in (1, 2):
            service.start("--concurrency", str(count))
            until_checked(service)
            service.script(RERUN)
            started = time.perf_counter()
            until_checked(service)
            seconds[count] = time.perf_counter() - started
            service.stop()
    yield "recomputing the tables of 480 histories with one process, seconds", seconds[1], None, None
    yield "speed with two", seconds[1] / seconds[2], ">=", 1.6


def embedded():
    with bench(embedded=True) as service:
        generate(service, "corpus", 15)
        service.start()
        admin = service.client("root", "admin")
        service.run("importcorpus", "corpus.json")
        wait_for(lambda: admin.get("corpora/corpus/checks/").status_code == 200, 300)
        tokens = locked_study(
            service,
            admin,
            {"slug": "s", "corpus": "corpus", "arms": ARMS, "readers": 50, "overlap": 10, "trials_per_reader": 48},
        )
        with Crowd([service.port], "s", tokens) as crowd:
            crowd.goes_on(2000, 600)
            shared = megabytes(service)
            resident = megabytes(service, "Rss")
            crowd.finish()
        yield (
            "50 annotators, cycles a second",
            len(crowd.acknowledged) / (time.perf_counter() - crowd.started),
            None,
            None,
        )
        yield (
            "failed requests",
            sum(n for status, n in crowd.statuses.items() if status not in (200, 201, 204)),
            "<=",
            0,
        )
        yield "memory of all processes, MB", shared, "<=", 500
        yield "the same, counting shared pages in each process", resident, None, None
