"""The pages that grow with a thread or an experiment, and a crowd that arrives at once."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import requests

from tests.benchmarks.stage import bench, store
from tests.benchmarks.stand_in import stand_in
from tests.support.samples import WORKED_ANSWER
from tests.support.service import wait_for

# In the bench's own process, so that the CPU and the memory are the page's alone. No view finds its thread cached.
TIME_PAGES = """
import gc, json, resource, statistics, time
from django.test import Client
from trials.models import *
from trials.models.corpora import thread_with_hash
from trials.services import people
from trials.services.answering import practice
root = User.objects.named("root") or people.create_user(actor=None, username="root", roles=["admin"])
browser = Client(headers={"Host": "localhost", "Accept-Encoding": "gzip"})
browser.force_login(root, backend="django.contrib.auth.backends.ModelBackend")
address = %s
seconds = []
for _ in range(6):
    reply = None
    thread_with_hash.cache_clear()
    gc.collect()
    started = time.process_time()
    reply = browser.get(address)
    seconds.append(time.process_time() - started)
    assert reply.status_code == 200
print(json.dumps([statistics.median(seconds[1:]), len(reply.content) / 2**20, resource.getrusage(0).ru_maxrss / 1024]))
"""
_A_HISTORY = "History.objects.filter(version__corpus__name='long').first()"
_A_TRIAL = f"practice.start(reader=root, corpus_name='long', history_name={_A_HISTORY}.name, arm_name='full_history')"
READ = f"'/read/%s/' % {_A_TRIAL}.pk"
EDIT = f"'/admin/trials/history/%s/change/' % {_A_HISTORY}.pk"
EXPERIMENT = "'/runs/experiments/%s/' % Run.objects.first().experiment"


def long_pages():
    for messages, times in ((10_000, 1), (100_000, 10)):
        with bench(embedded=True) as service:
            store(service, "long", 1, messages, "--style=thread")
            seconds, sent, megabytes = json.loads(service.script(TIME_PAGES % READ))
            yield f"the Read page of {messages:,} messages, CPU seconds", seconds, "<=", 0.15 * times
            yield "MB sent", sent, "<=", 0.7 * times
            yield "MB of memory", megabytes, "<=", 300
            yield "that history's edit page, CPU seconds", json.loads(service.script(TIME_PAGES % EDIT))[0], "<=", 0.3


def experiment_page():
    with bench(embedded=True) as service, stand_in() as model:
        model.answer_with(WORKED_ANSWER)
        workers = [{"base_url": model.url, "model": "0" * digits} for digits in range(1, 11)]
        protocol = {"task": "revision", "corpus": "illustrative", "arms": ["decision_ledger", "recent"], "repeats": 1}
        protocol |= {"worker": workers, "word_cap": list(range(100, 1100, 100)), "concurrency": 8}
        (service.folder / "protocol.json").write_text(json.dumps(protocol))
        done = service.run("run", "protocol.json", "--out", "out", seconds=900)
        assert done.returncode == 0, done.stderr
        yield (
            "the page of an experiment of 100 runs, CPU seconds",
            json.loads(service.script(TIME_PAGES % EXPERIMENT))[0],
            "<=",
            0.2,
        )


def arrivals():
    """150 people follow the join link at once, for 40 seats on threads of 10,000 messages."""
    with bench(embedded=True) as service:
        store(service, "long", 10, 10_000, "--style=thread")
        service.start()
        admin = service.client("root", "admin")
        study = {"slug": "s", "corpus": "long", "arms": ["full_history"], "readers": 40, "overlap": 1}
        study |= {"trials_per_reader": 2, "qualification": False, "completion_code": "DONE"}
        admin.post("studies/", json=study | {"recruitment": {"id_parameter": "id"}}).raise_for_status()
        admin.post("studies/s/lock/").raise_for_status()
        link = wait_for(lambda: admin.get("studies/s/").json()["join_url"], 600)

        def seconds_to_a_trial(number):
            with requests.Session() as browser:
                browser.trust_env = False
                started = time.perf_counter()
                address = f"{link}?id=person{number}"
                if "csrfmiddlewaretoken" not in browser.get(address).text:
                    return None
                token = {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
                if "/take-part/" not in (place := browser.post(address, token).url):
                    return None
                trial = browser.post(f"{place}next/", {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
                assert trial.content.count(b"data-record") == 10_000
                return time.perf_counter() - started

        with ThreadPoolExecutor(150) as pool:
            seconds = list(filter(None, pool.map(seconds_to_a_trial, range(150))))
    yield "people seated", len(seconds), "in", (40, 40)
    yield "from the link to the first trial, median seconds", median(seconds), "<=", 3
