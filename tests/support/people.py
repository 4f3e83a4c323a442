"""A person with a signed-in browser and an API token, for tests that run in process."""

import json

from django.test import Client

from tests.support.samples import WORKED_TRIAL
from trials.models import Job
from trials.services import people
from trials.services.operations import jobs
from trials.tasks import HANDLERS


class Person:
    def __init__(self, name, *roles):
        self.user = people.create_user(actor=None, username=name, roles=roles)
        self.token = people.issue_token(actor=None, user=self.user)
        self.browser = Client()
        self.browser.force_login(self.user, backend="django.contrib.auth.backends.ModelBackend")
        self.script = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {self.token}"})

    def get(self, route):
        return self.script.get(f"/api/v1/{route}")

    def post(self, route, body=None):
        data = body if isinstance(body, bytes) else json.dumps({} if body is None else body)
        return self.script.post(f"/api/v1/{route}", data, content_type="application/json")

    def delete(self, route):
        return self.script.delete(f"/api/v1/{route}")

    def start(self, **choice):
        reply = self.post("sessions/", WORKED_TRIAL | choice)
        assert reply.status_code == 201, reply.content
        return reply.json()["id"]

    def submit(self, session_id, answer):
        return self.post(f"sessions/{session_id}/submissions/", {"answer": answer})


def run_jobs(**only):
    """Do what a worker would, in this process. Tests of the real worker use `Service`."""
    while job := Job.objects.filter(status="queued", **only).order_by("created_at").first():
        jobs.run(job_id=job.pk, handlers=HANDLERS)


def body_of(response, errors="strict"):
    return b"".join(response.streaming_content if response.streaming else [response.content]).decode(errors=errors)
