"""Model runs against the scripted server, started through the API."""

import json

from tests.support.conversations import loaded
from tests.support.people import body_of, run_jobs
from trials.services.runs import catalogue

SECRET = "sk-SECRETMARKER-0123456789"
SERVICES = {"worker": {"endpoint": "chat"}, "memory": {"endpoint": "hindsight"}, "reviewer": {"endpoint": "jev"}}
REVISION = {"task": "revision", "corpus": "private", "arms": ["decision_ledger"], "repeats": 1}


def register(scripted):
    for kind, path, model in (("chat", "/v1", "scripted"), ("hindsight", "", ""), ("jev", "", "")):
        address = {"base_url": scripted.url + path, "api_key_env": "SCRIPTED_KEY"}
        catalogue.save_endpoint(actor=None, name=kind, kind=kind, model=model, **address)


def store_conversations(document):
    suite, spool = loaded(document)
    return catalogue.store_suite(actor=None, suite=suite, spool=spool)


class Running:
    """A run that has been accepted. `go` does the workers' part."""

    def __init__(self, person, **protocol):
        revision = protocol.get("task") == "revision"
        reply = person.post("runs/", ({"worker": SERVICES["worker"]} if revision else SERVICES) | protocol)
        assert reply.status_code == 202, reply.text
        self.person = person
        self.id = reply.json()["id"]

    def go(self):
        run_jobs()
        return self.results()

    def post(self, action):
        return self.person.post(f"runs/{self.id}/{action}/")

    def results(self):
        return json.loads(body_of(self.person.get(f"runs/{self.id}/results.json")))

    def page(self, path=""):
        return body_of(self.person.browser.get(f"/runs/{self.id}/{path}"))


def column(results, figure):
    return [counts[figure] for counts in results["summary"].values()]
