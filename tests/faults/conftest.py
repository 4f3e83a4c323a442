"""A real bench with a study under way. Each fault is staged while readers are answering."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest
import requests

from tests.support.crowd import Crowd
from tests.support.samples import private_document
from tests.support.servers import Postgres, Redis
from tests.support.service import ApiClient, Service

READY = {"database": True, "broker": True, "worker": True}
_WAIT_FOR_JOBS = """
from tests.support.service import wait_for
from trials.models import Job
wait_for(lambda: {condition}, 120)
"""
_STAGE_A_STUDY = """
from trials.core import load_corpus
from trials.core.studies.protocol import StudyProtocol
from trials.management.base import use_database
from trials.models import Job, Study
from trials.services import people
from trials.services.corpora import managing
from trials.services.studies import design, locking, seating
use_database()
admin = people.create_user(actor=None, username="root", roles=["admin"])
print(people.issue_token(actor=None, user=admin))
managing.import_corpus(actor=admin, content=load_corpus({corpus!r}))
if not {checked}:
    Job.objects.all().delete()
protocol = StudyProtocol("pilot", "private", ("decision_ledger", "nn_projected"), readers=8, overlap=2, seed=7)
locking.lock_now(locking.request(actor=admin, study=design.create(actor=admin, protocol=protocol)).pk, lambda: None)
Job.objects.filter(kind=locking.LOCK).delete()
for number in range(8):
    reader = people.create_user(actor=None, username=f"reader{{number}}", roles=["annotator"])
    seating.seat_reader(actor=admin, study=Study.objects.get(), user=reader)
    print(people.issue_token(actor=None, user=reader))
"""


class Stage:
    def __init__(self, stack, folder, *, embedded, disk=None, checked=False):
        """If `checked`, the workers start out with the corpora's checks to do, which take longer than most tests."""
        self.stack = stack
        self.may_end_as = set()
        if not embedded:
            self.postgres = stack.enter_context(Postgres(within=disk))
            self.redis = stack.enter_context(Redis())
        urls = {"DATABASE_URL": "" if embedded else self.postgres.url, "REDIS_URL": "" if embedded else self.redis.url}
        home = {"REVBENCH_HOME": str(disk / "home")} if disk else {}
        self.service = stack.enter_context(Service(folder / "bench", **urls, **home))
        (folder / "private.json").write_text(json.dumps(private_document(50)))
        script = _STAGE_A_STUDY.format(corpus=str(folder / "private.json"), checked=checked)
        admin_token, *self.tokens = self.service.script(script).split()
        self.service.start()
        self.admin = ApiClient(self.service.url, admin_token)

    def crowd(self, *more_ports):
        crowd = self.stack.enter_context(Crowd([self.service.port, *more_ports], "pilot", self.tokens, pause=1))
        crowd.goes_on()
        return crowd

    def readiness(self):
        reply = requests.get(f"{self.service.url}/readyz", timeout=30)
        assert reply.ok == all(reply.json().values())
        return reply.json()

    def wait_for_jobs(self, condition):
        """`condition` is Python on `Job`. It is polled inside one process, since starting one costs half a second."""
        self.service.script(_WAIT_FOR_JOBS.format(condition=condition), seconds=150)

    def jobs_finish(self):
        not_done = "{f'{job.kind}:{job.status}' for job in Job.objects.exclude(status='done')}"
        self.wait_for_jobs(f"{not_done} <= {self.may_end_as}")

    def nothing_was_lost(self, crowd):
        crowd.goes_on()
        crowd.stop()
        assert crowd.statuses.keys() <= {200, 201, 204, 503, "unreachable"}
        self.admin.post("studies/pilot/close/").raise_for_status()
        rows = [json.loads(line) for line in self.admin.get("studies/pilot/results.jsonl").iter_lines()]
        assert set(Counter(row["session"] for row in rows).values()) == {1}
        assert crowd.acknowledged.items() <= {row["session"]: row["answer"] for row in rows}.items()
        self.jobs_finish()
        assert sum(reader["answered"] for reader in self.admin.get("studies/pilot/readers/").json()["results"]) == len(
            rows
        )
        assert self.admin.get("studies/pilot/report/").json()["flow"][0]["trials"] == len(rows)
        log = self.service.log.read_text()
        assert not [secret for secret in ("ANSWERMARK", "RIG_B", *self.tokens) if secret in log]


@pytest.fixture
def stage(request, tmp_path):
    with ExitStack() as stack:
        kind = getattr(request, "param", "").split()
        yield Stage(stack, tmp_path, embedded="embedded" in kind, checked="checked" in kind)
