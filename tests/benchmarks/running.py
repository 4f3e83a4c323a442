"""How fast model runs are: by the command against two peers, through the API, and as they grow."""

import json
import random
import resource
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from statistics import median

from tests.benchmarks.stage import bench, megabytes, store
from tests.benchmarks.stand_in import stand_in
from tests.support.perfect import SUITE, perfect_draft
from tests.support.samples import WORKED_ANSWER
from tests.support.scripted import Scripted, three_a_second
from tests.support.service import wait_for

INSPECT = Path(sys.executable).with_name("inspect")
TRIALS = 2000
CONCURRENCY = 64
FLOOR = f"""
import json, sys
from concurrent.futures import ThreadPoolExecutor
import openai
client = openai.OpenAI(base_url=sys.argv[1], api_key="none", max_retries=0)
def ask(messages):
    return client.chat.completions.create(model="0.5", messages=messages, temperature=0, max_tokens=1024)
with ThreadPoolExecutor({CONCURRENCY}) as pool:
    assert all(reply.choices for reply in pool.map(ask, json.load(open("prompts.json"))))
"""
INSPECT_TASK = """
import json
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact
@task
def same_prompts():
    prompts = json.load(open("prompts.json"))
    return Task([Sample(input=messages, target="none") for messages in prompts], scorer=exact())
"""
REGISTER = """
from trials.core.tasks.recall.suite_files import parse_suite
from trials.services.runs import catalogue
catalogue.store_suite(actor=None, suite=parse_suite(open("facts.json", "rb").read()))
for name, delay in (("quick", "0.5"), ("slow", "20")):
    catalogue.save_endpoint(actor=None, name=name, kind="chat", model=delay, base_url="%s")
"""
# The first pass records the requests. Then the bench and `requests` take turns, and only their work is timed.
FEED_AND_SEARCH = """
import json, statistics, time
import requests
from trials.adapters.json_client import JsonClient
from trials.adapters.memories.sources import outside_arm
from trials.core.formats import jsontext
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.packet_builder import build_packets, reading_of
from trials.core.tasks.revision.corpus import by_thread
from trials.core.tasks.revision.reference import reference_corpus
url = "%s"
threads = [[history.public for history in own] for own in by_thread(reference_corpus("threads-m").histories)]
arm = outside_arm("mine", MemorySettings(kind="http", base_url=url)).searching("checklist")
def ours():
    for thread in threads:
        build_packets(arm, reading_of(thread), [2048])
sent, post = [], JsonClient.post
def recording(client, route, body):
    sent.append((route, json.loads(jsontext.encode(body))))
    return post(client, route, body)
JsonClient.post = recording
ours()
JsonClient.post = post
def bare():
    with requests.Session() as client:
        client.trust_env = False
        for route, body in sent:
            client.post(f"{url}/{route}", json=body).json()
def cpu(work):
    started = time.process_time()
    work()
    return time.process_time() - started
print(json.dumps([statistics.median(own) for own in zip(*[(cpu(ours), cpu(bare)) for _ in range(3)])]))
"""
# Each makes 2,000 trials. The corpus has 200 histories.
PROTOCOLS = {
    "recall": {"task": "recall", "suite": "facts", "modes": ["baseline", "memory"], "repeats": 1},
    "revision": {"task": "revision", "corpus": "corpus", "arms": ["decision_ledger", "recent"], "repeats": 5},
}
ANSWERS = {"recall": '{"answer": null}', "revision": WORKED_ANSWER}
_numbers = count()


def write_suite(service, name, cases, sentences):
    """Its source has a fact in each sentence, about 60 bytes long, and each case asks for one of them."""
    dice = random.Random(1)
    things = ("port", "owner", "region", "budget", "version", "deadline", "reviewer", "database")
    facts = [(dice.choice(things), f"project{number}", f"value{dice.randrange(10**6)}") for number in range(sentences)]
    text = " ".join(f"The {thing} of {project} is now recorded as {value}." for thing, project, value in facts)
    asked = [
        {"id": str(number), "user": "u", "question": f"What is the {thing} of {project}?", "expected": value}
        for number, (thing, project, value) in enumerate(dice.choices(facts, k=cases))
    ]
    suite = {"format": "revbench-recall", "version": 1, "name": name, "sources": [{"user": "u", "text": text}]}
    (service.folder / f"{name}.json").write_text(json.dumps(suite | {"cases": asked}))


def timed(service, line, **env):
    """A whole process's seconds, and its CPU seconds."""

    def cpu():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started = time.perf_counter()
    before = cpu()
    done = subprocess.run(line, cwd=service.folder, env=service.env | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - started, cpu() - before


def by_command(service, protocol):
    """The seconds, the CPU seconds and the results."""
    (service.folder / "protocol.json").write_text(json.dumps({"concurrency": CONCURRENCY} | protocol))
    out = service.folder / f"out-{next(_numbers)}"
    seconds, cpu = timed(service, [*service.command, "run", "protocol.json", "--out", out])
    results = json.loads((out / "results.json").read_text())
    assert {trial["disposition"] for trial in results["trials"]} == {"answered"}
    return seconds, cpu, results


def prepared(service, model):
    write_suite(service, "facts", TRIALS // 2, 1000)
    store(service, "corpus", 25)
    service.script(REGISTER % model.url)


def by_inspect(service, model):
    (service.folder / "peer.py").write_text(INSPECT_TASK)
    line = [INSPECT, "eval", "peer.py", "--model", "openai-api/local/0.5", "--display", "none"]
    env = {"LOCAL_BASE_URL": model.url, "LOCAL_API_KEY": "none", "HOME": str(service.folder)}
    model.seen()
    figures = timed(service, [*line, "--max-connections", str(CONCURRENCY)], **env)
    assert model.seen()["calls"] == TRIALS
    return figures


def beside_the_client(service, model, protocol, trials):
    """Three rounds of the command and three of the bare client, in turn. Each is its seconds and its CPU seconds."""
    ours = []
    floor = []
    for _ in range(3):
        *figures, results = by_command(service, protocol | {"worker": {"endpoint": "quick"}})
        ours.append(figures)
        prompts = [trial["calls"][-1]["request"] for trial in results["trials"]]
        assert len(prompts) == trials
        (service.folder / "prompts.json").write_text(json.dumps(prompts))
        floor.append(timed(service, [sys.executable, "-c", FLOOR, model.url]))
    return ours, floor


def run_long():
    with bench(embedded=True) as service, stand_in() as model:
        prepared(service, model)
        for task, protocol in PROTOCOLS.items():
            model.answer_with(ANSWERS[task])
            rounds = beside_the_client(service, model, protocol | {"repeats": 5 * protocol["repeats"]}, 5 * TRIALS)
            ours, floor = (median(seconds for seconds, _ in own) for own in rounds)
            yield f"{task}: 10,000 trials, seconds", ours, None, None
            yield f"{task}: times the client's time", ours / floor, "<=", 1.05


def run_speed():
    with bench(embedded=True) as service, stand_in() as model:
        prepared(service, model)
        for task, protocol in PROTOCOLS.items():
            model.answer_with(ANSWERS[task])
            ours, floor = beside_the_client(service, model, protocol, TRIALS)
            seconds, cpu = map(median, zip(*ours, strict=True))
            floor_seconds, floor_cpu = map(median, zip(*floor, strict=True))
            inspect_seconds, inspect_cpu = by_inspect(service, model)
            for who, figures in (
                ("revbench run", (seconds, cpu)),
                ("its first round", ours[0]),
                ("the openai client", (floor_seconds, floor_cpu)),
                ("Inspect AI", (inspect_seconds, inspect_cpu)),
            ):
                yield f"{task}: {who}, seconds", figures[0], None, None
                yield f"{task}: {who}, CPU seconds", figures[1], None, None
            yield f"{task}: times the client's time", seconds / floor_seconds, "<=", 1.15
            yield f"{task}: times the client's CPU", cpu / floor_cpu, "<=", 2
            yield f"{task}: times Inspect's CPU", cpu / inspect_cpu, "<=", 0.25


def http_memory():
    with bench(embedded=True) as service, stand_in() as memory:
        ours, bare = json.loads(service.script(FEED_AND_SEARCH % memory.url, 900))
    yield "feeding and searching threads-m, CPU seconds", ours, None, None
    yield "times a bare client's", ours / bare, "<=", 1.5


def start(admin, protocol, endpoint):
    reply = admin.post("runs/", json=protocol | {"concurrency": CONCURRENCY, "worker": {"endpoint": endpoint}})
    assert reply.status_code == 202, reply.text
    return f"runs/{reply.json()['id']}/"


def seconds_to_lock(admin):
    slug = f"study-{next(_numbers)}"
    protocol = {"slug": slug, "corpus": "illustrative", "arms": ["decision_ledger", "recent"], "seed": 1}
    admin.post("studies/", json=protocol).raise_for_status()
    started = time.perf_counter()
    admin.post(f"studies/{slug}/lock/").raise_for_status()
    while admin.get(f"studies/{slug}/").json()["status"] != "LOCKED":
        time.sleep(0.02)
    return time.perf_counter() - started


def run_served():
    with bench(embedded=True) as service, stand_in() as model:
        prepared(service, model)
        service.start()
        admin = service.client("root", "admin")
        seconds_to_lock(admin)  # So that a worker is up.
        for task, protocol in PROTOCOLS.items():
            model.answer_with(ANSWERS[task])
            command_seconds, *_ = by_command(service, protocol | {"worker": {"endpoint": "quick"}})
            model.seen()
            sizes = []
            started = time.perf_counter()
            route = start(admin, protocol, "quick")
            while admin.get(f"{route}bundle.zip").status_code != 200:
                sizes.append(megabytes(service))
                time.sleep(0.25)
            seconds = time.perf_counter() - started
            yield f"{task}: from the request to the bundle, seconds", seconds, None, None
            yield f"{task}: calls at once", model.seen()["most"], ">=", CONCURRENCY
            yield f"{task}: times the command's rate", command_seconds / seconds, ">=", 0.8
            yield f"{task}: memory of all processes at the peak, MB as PSS", max(sizes), "<=", 700
        idle = median(seconds_to_lock(admin) for _ in range(9))
        start(admin, PROTOCOLS["revision"], "slow")
        wait_for(lambda: model.seen()["now"] == CONCURRENCY)
        yield "locking a small study on an idle bench, seconds", idle, None, None
        busy = median(seconds_to_lock(admin) for _ in range(9))
        yield "beside a run of a 20 s model, times that", busy / idle, "<=", 3


def run_growth():
    """A trial's CPU is that of a run, less that of the same run with few trials, so that start-up is left out."""
    with bench(embedded=True) as service, stand_in() as model:
        prepared(service, model)
        worker = {"worker": {"base_url": model.url, "model": "0"}}

        def cpu_a_trial(protocol, repeats):
            _, few_cpu, few = by_command(service, protocol | worker | {"repeats": 1})
            _, cpu, many = by_command(service, protocol | worker | {"repeats": 1 + repeats})
            return 1000 * (cpu - few_cpu) / (many["planned"] - few["planned"]), many

        def growth(smaller, larger):
            rounds = [(cpu_a_trial(*smaller), cpu_a_trial(*larger)) for _ in range(3)]
            small, large = (median(cpu for cpu, _ in size) for size in zip(*rounds, strict=True))
            return small, large / small, rounds[-1][1][1]

        for name, sentences in (("small", 9_000), ("large", 90_000)):
            write_suite(service, name, 400, sentences)
        memory = {"task": "recall", "modes": ["memory"], "suite": "small.json"}
        for task, protocol, repeats in (("recall", memory, 5), ("revision", PROTOCOLS["revision"], 5)):
            model.answer_with(ANSWERS[task])
            by_command(service, protocol | worker | {"repeats": 1})  # Builds the packets.
            small, times, _ = growth((protocol, repeats), (protocol, 10 * repeats))
            yield f"{task}: CPU for one of 2,000 trials, ms", small, None, None
            yield f"{task}: for one of 20,000, times that", times, "<=", 1.2
        model.answer_with(ANSWERS["recall"])
        small, times, results = growth((memory, 15), (memory | {"suite": "large.json"}, 15))
        yield "CPU for a trial on a source of 0.5 MB, ms", small, None, None
        yield "on one of 5 MB, times that", times, "<=", 1.2
        indexing = results["ingestion"][0]["seconds"]
        longest = max(trial["calls"][0]["seconds"] for trial in results["trials"])
        yield "indexing 5 MB, seconds", indexing, None, None
        yield "the longest recall, times that", longest / indexing, "<=", 0.25


def run_limited():
    """100 trials at concurrency 16, behind three calls a second. With the warm-up, the limit alone takes 33 seconds."""
    with bench(embedded=True) as service, Scripted() as model:
        (service.folder / "ports.json").write_text(json.dumps(SUITE))
        protocol = {"suite": "ports.json", "modes": ["memory"], "repeats": 25, "concurrency": 16}
        for told, headers in (("told to wait 1 s", {"Retry-After": "1"}), ("not told", {})):
            for delay in (0, 0.5):
                model.fault = three_a_second(headers)
                model.draft = lambda asked, delay=delay: time.sleep(delay) or perfect_draft(asked)
                seconds, _, results = by_command(service, protocol | {"worker": model.protocol()["worker"]})
                yield f"a {delay} s model, {told}: successes", results["summary"]["memory"]["successes"], ">=", 100
                yield "times what the limit requires", seconds / 33, "<=", 1.5
