"""Scripted readers who work through a study over HTTP, and carry on through faults as a careful client would."""

import http.client
import json
import threading
import time
from collections import Counter

from tests.support.service import wait_for

_SEAT_READERS = """
from trials.models import Study
from trials.services import people
from trials.services.studies import seating
study = Study.objects.get(slug="{slug}")
for number in range({count}):
    user = people.create_user(actor=None, username=f"{slug}-{{number}}", roles=["annotator"])
    seating.seat_reader(actor=study.owner, study=study, user=user)
    print(people.issue_token(actor=None, user=user))
"""


def locked_study(service, admin, protocol, seconds=60):
    """Returns its readers' tokens."""
    route = f"studies/{protocol['slug']}/"
    created = admin.post("studies/", json=protocol)
    assert created.status_code == 201, created.text
    admin.post(f"{route}lock/").raise_for_status()
    wait_for(lambda: admin.get(route).json()["status"] == "LOCKED", seconds)
    return service.script(_SEAT_READERS.format(slug=protocol["slug"], count=created.json()["seats"]), seconds).split()


def answer_to(trial):
    """Well formed, and different for every trial."""
    cited = [message["id"] for message in trial["packet"]["messages"] if message["id"]][:4]
    fields = {
        "action": "RETAIN",
        "selected_option_id": "KEPT",
        "decisive_premise_ids": ["P"],
        "unresolved_premise_ids": [],
    }
    decisions = [{"decision_id": asked["id"], **fields, "evidence_ids": cited} for asked in trial["decisions"]]
    return json.dumps({"decisions": decisions, "mark": f"ANSWERMARK {trial['id']}"})


class Crowd:
    """`acknowledged` maps each session to the answer that the server confirmed. `waits` is in seconds."""

    def __init__(self, ports, slug, tokens, pause=0):
        self.acknowledged = {}
        self.statuses = Counter()
        self._stopping = threading.Event()
        self.waits = []
        self._route = f"/api/v1/studies/{slug}/next/"
        self._pause = pause
        self._threads = [threading.Thread(target=self._read, args=(ports, token), daemon=True) for token in tokens]

    def __enter__(self):
        self.started = time.perf_counter()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        self._stopping.set()
        self.finish()

    def finish(self):
        for thread in self._threads:
            thread.join()

    def goes_on(self, answers=10, seconds=60):
        target = len(self.acknowledged) + answers
        wait_for(lambda: len(self.acknowledged) >= target, seconds)

    def _read(self, ports, token):
        # With two servers, a trial is fetched from one and answered on the other.
        fetching, *rest = [http.client.HTTPConnection("127.0.0.1", port, timeout=60) for port in ports]
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        while not self._stopping.is_set() and (trial := self._post(fetching, self._route, "", headers)):
            answer = answer_to(trial)
            route = f"/api/v1/sessions/{trial['id']}/submissions/"
            if self._post((rest or [fetching])[0], route, json.dumps({"answer": answer}), headers):
                self.acknowledged[trial["id"]] = answer
            self._stopping.wait(self._pause)
        for connection in (fetching, *rest):
            connection.close()

    def _post(self, connection, route, body, headers):
        while not self._stopping.is_set():
            started = time.perf_counter()
            try:
                connection.request("POST", route, body, headers)
                reply = connection.getresponse()
                status = reply.status
                content = reply.read()
            except (OSError, http.client.HTTPException):
                connection.close()
                status = "unreachable"
            self.statuses[status] += 1
            self.waits.append(time.perf_counter() - started)
            if status not in ("unreachable", 503):
                return json.loads(content) if status in (200, 201) else None
            self._stopping.wait(0.2)
        return None
