"""A private corpus of any size, and a study on it, for tests."""

import json

from tests.support.forms import form_values
from tests.support.people import Person, body_of, run_jobs
from tests.support.samples import corpus_of, private_document
from trials.core.tasks.revision.solver import oracle_answer
from trials.models import Cell, Job, TrialSession
from trials.services.corpora import checks, managing
from trials.services.keys import sealed

ARMS = ["decision_ledger", "nn_projected"]
PROTOCOL = {"slug": "pilot", "corpus": "private", "arms": ARMS, "seed": 7}
# A correction of a `cc-1` history: E02 states neither premise, so citing it is no longer allowed.
NARROWER_KEY = {
    "facts-1-DELETE": "on",
    "facts-0-DELETE": "on",
    "key0-needs": "E01\nE03\nE05",
    "key0-allowed": "E01, E03, E05",
}


def grant_private(coordinator, content=None):
    """Its checks are not run. They are slow, and no study or run waits for them."""
    corpus = managing.import_corpus(actor=None, content=corpus_of(content or private_document()))
    corpus.coordinators.add(coordinator.user)
    Job.objects.filter(kind=checks.CHECK_BATCH).delete()
    return corpus


def right_answer(session_id):
    session = TrialSession.objects.get(pk=session_id)
    history = sealed.load(session.history)
    return oracle_answer(history.labelled, history.sealed.logic, session.packet.value).as_text()


class Pilot:
    """A locked study, driven through the API."""

    def __init__(self, coordinator, **protocol):
        self.coordinator = coordinator
        self.protocol = PROTOCOL | protocol
        self.route = f"studies/{self.protocol['slug']}/"
        created = coordinator.post("studies/", self.protocol)
        assert created.status_code == 201, created.text
        assert self.post("lock/").status_code == 202
        run_jobs()
        assert self.get("").json()["status"] == "LOCKED"

    def get(self, route):
        return self.coordinator.get(self.route + route)

    def post(self, route, body=None):
        return self.coordinator.post(self.route + route, body)

    def page(self, path=""):
        return self.coordinator.browser.get(f"/{self.route}{path}")

    def form(self, path, data=None):
        return self.coordinator.browser.post(f"/{self.route}{path}", data, follow=True)

    def seat(self, person, **more):
        person = Person(person, "annotator") if isinstance(person, str) else person
        reply = self.post("readers/", {"username": person.user.username} | more)
        assert reply.status_code == 201, reply.text
        return person

    def next(self, reader):
        return reader.post(self.route + "next/")

    def answer(self, reader, trials=None, text=right_answer):
        """Answer some trials, or all. Returns their ids."""
        done = []
        while len(done) != trials and (reply := self.next(reader)).status_code == 200:
            done.append(reply.json()["id"])
            assert reader.submit(done[-1], text(done[-1])).status_code == 201
        return done

    def close(self):
        assert self.post("close/").json()["status"] == "CLOSED"
        run_jobs()

    def results(self, query=""):
        return [json.loads(line) for line in body_of(self.get(f"results.jsonl{query}")).splitlines()]

    def flow(self):
        flow = self.page("report/").context["state"].results.parts[0].estimates.flow
        return {row.outcome: row.trials for row in flow if row.trials}


def cell_path(history):
    return f"queue/{Cell.objects.get(history__name=history).pk}/"


def correct(pilot, history, changes):
    path = f"{cell_path(history)}correct/"
    return pilot.form(path, form_values(pilot.page(path)) | {"reason": "The note says otherwise."} | changes)
