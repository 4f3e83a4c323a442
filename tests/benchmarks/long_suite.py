"""A made-up file in LongMemEval's shape and of 300 MB, by the command and in the service."""

import json
import random
import string
import time
from itertools import accumulate

import requests

from tests.benchmarks.stage import bench
from tests.benchmarks.thread_costs import cost_of, largest_process
from tests.support.conversations import search_by_overlap
from tests.support.memory_server import MemoryServer
from tests.support.scripted import Scripted
from tests.support.service import wait_for
from trials.core.tasks.recall.conversations.longmemeval import CATEGORIES

INSTANCES = 500
SESSIONS = 50
MOST_MEGABYTES = 1000
REGISTER = """
from trials.services.runs import catalogue
catalogue.save_endpoint(actor=None, name="chat", kind="chat", model="m", base_url="%s/v1")
"""
SIGN_IN = """
from django.test import Client
from trials.models import User
browser = Client()
browser.force_login(User.objects.get(), backend="django.contrib.auth.backends.ModelBackend")
print(browser.cookies["sessionid"].value)
"""


class Forgetful(list):
    """A server's record of its requests, which would otherwise hold the whole file."""

    def append(self, item):
        pass


def write_file(path):
    """Its words follow Zipf's law, so that it compresses about as text does."""
    dice = random.Random(1)
    words = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 9))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def turn(role, length):
        return {"role": role, "content": " ".join(dice.choices(words, cum_weights=weights, k=length))}

    with path.open("w") as file:
        for number in range(INSTANCES):
            sessions = [[turn(*one) for one in [("user", 50), ("assistant", 320)] * 5] for _ in range(SESSIONS)]
            dice.choice(sessions)[0] = {"role": "user", "content": f"My locker is number {number}.", "has_answer": True}
            instance = {
                "question_id": f"q{number}",
                "question_type": CATEGORIES[number % len(CATEGORIES)],
                "question": "Which locker is mine?",
                "answer": number,
                "question_date": "2031/06/01 (Sun) 12:00",
                "haystack_dates": [f"2031/03/04 (Tue) 09:{minute:02}" for minute in range(SESSIONS)],
                "haystack_session_ids": [f"s{index}" for index in range(SESSIONS)],
                "haystack_sessions": sessions,
            }
            file.write(("," if number else "[") + json.dumps(instance, indent=1))
        file.write("]")


def long_suite():
    with bench(embedded=True) as service, Scripted() as model, MemoryServer() as memory:
        model.requests = memory.bodies = memory.calls = Forgetful()
        search_by_overlap(memory)
        write_file(service.folder / "long.json")
        yield "the file, MB", (service.folder / "long.json").stat().st_size / 1e6, ">=", 300
        for number, arms in enumerate((["bm25", "nn_full", "recent", "no_memory", "mine"], ["full_history"])):
            protocol = {"suite": "long.json", "arms": arms, "repeats": 1, "memories": {"mine": memory.settings()}}
            (service.folder / "run.json").write_text(json.dumps(protocol | {"worker": model.protocol()["worker"]}))
            seconds, megabytes = cost_of(service, "run", "run.json", f"--out=out{number}")
            yield f"run of {', '.join(arms)}, CPU seconds", seconds, None, None
            yield "that run, MB", megabytes, "<=", MOST_MEGABYTES
            yield (
                "verifying its bundle, MB",
                cost_of(service, "verify", f"out{number}/bundle.zip")[1],
                "<=",
                MOST_MEGABYTES,
            )
        seconds, megabytes = cost_of(service, "retrieval", "long.json", "--arm=bm25")
        yield "retrieval with bm25, CPU seconds", seconds, None, None
        yield "retrieval with bm25, MB", megabytes, "<=", MOST_MEGABYTES
        with bench(embedded=True) as fresh:
            yield from served(fresh, service.folder / "long.json", model)


def served(service, path, model):
    service.start()
    service.script(REGISTER % model.url)
    admin = service.client("root", "admin")
    browser = requests.Session()
    browser.cookies["sessionid"] = service.script(SIGN_IN).strip()
    form = f"{service.url}/admin/trials/recallsuite/add/"
    browser.get(form).raise_for_status()
    started = time.perf_counter()
    with path.open("rb") as file:
        page = browser.post(form, {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}, files={"file": file})
    assert "Stored long." in page.text, page.text
    yield "uploading it in the admin site, seconds", time.perf_counter() - started, None, None
    peak = largest_process(service)
    protocol = {"suite": "long", "arms": ["bm25", "no_memory"], "repeats": 1, "worker": {"endpoint": "chat"}}
    run = admin.post("runs/", data=json.dumps(protocol)).json()["id"]

    def has_figures():
        nonlocal peak
        peak = max(peak, largest_process(service))
        time.sleep(1)
        return admin.get(f"runs/{run}/categories.csv").status_code == 200

    wait_for(has_figures, 1800)
    yield "the service's largest process, through the upload and a run, MB", peak, "<=", MOST_MEGABYTES
