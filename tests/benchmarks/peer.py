"""The trial cycle beside Label Studio's and a bare pair of routes, on one PostgreSQL, with 2 web workers each."""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import requests
from psycopg.types.json import Jsonb

from tests.benchmarks.stage import bench, cycles_a_second, in_turns, rate_of, sql, store
from tests.support.crowd import locked_study
from tests.support.service import free_port, wait_for

PEER = Path(os.environ.get("PEER", "/var/tmp/revbench-peer"))
SECONDS = 20
READERS = 1000
SET_UP = """
from organizations.models import Organization
from projects.models import Project
from tasks.models import Task
from users.models import User
users = [User.objects.create_user(email=f"reader{n}@example.org", password="benchmark-only") for n in range(16)]
team = Organization.create_organization(created_by=users[0], title="bench")
for user in users:
    team.add_user(user)
    user.active_organization = team
    user.save()
form = '<View><Text name="t" value="$text"/><Choices name="c" toName="t"><Choice value="RETAIN"/></Choices></View>'
project = Project(title="bench", organization=team, created_by=users[0], label_config=form, maximum_annotations=3)
project.save()
Task.objects.bulk_create(Task(project=project, data={"text": "word " * 300}, overlap=3) for _ in range(2000))
"""
PERSISTENT = """
from core.wsgi import application
from django.conf import settings
settings.DATABASES["default"]["CONN_MAX_AGE"] = 600
"""


class LabelStudio:
    def __init__(self, service):
        if not (PEER / "bin" / "label-studio").exists():
            subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
            subprocess.run([PEER / "bin" / "pip", "install", "--quiet", "label-studio==1.23.2", "gunicorn"], check=True)
        sql(service, "CREATE DATABASE peer")
        (service.folder / "persistent.py").write_text(PERSISTENT)
        self.package = next(PEER.glob("lib/*/site-packages/label_studio"))
        self.log = service.folder / "peer.log"
        self.env = {
            **dict.fromkeys(("DEBUG", "COLLECT_ANALYTICS", "LATEST_VERSION_CHECK"), "false"),
            **{"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "FEATURE_FLAGS_OFFLINE": "true", "DJANGO_DB": "default"},
            **{"POSTGRE_HOST": "127.0.0.1", "POSTGRE_NAME": "peer", "POSTGRE_USER": "revbench"},
            **dict.fromkeys(("LABEL_STUDIO_BASE_DATA_DIR", "PYTHONPATH", "HOME"), str(service.folder)),
            "POSTGRE_PORT": str(urlsplit(service.env["DATABASE_URL"]).port),
            "DJANGO_SETTINGS_MODULE": "core.settings.label_studio",
        }
        for arguments in (["migrate"], ["shell", "-c", f"exec({SET_UP!r}, {{}})"]):
            line = [PEER / "bin" / "python", "manage.py", *arguments]
            done = subprocess.run(line, cwd=self.package, env=self.env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

    @contextmanager
    def serving(self, module):
        def answers():
            assert server.poll() is None, self.log.read_text()[-3000:]
            with suppress(requests.ConnectionError):
                return requests.get(f"{url}/user/login/", timeout=120).status_code

        port = free_port()
        url = f"http://127.0.0.1:{port}"
        line = [PEER / "bin" / "gunicorn", f"{module}:application", "--workers=2"]
        with (
            self.log.open("a") as log,
            subprocess.Popen(
                [*line, f"--bind=127.0.0.1:{port}"], cwd=self.package, env=self.env, stdout=log, stderr=log
            ) as server,
        ):
            try:
                assert wait_for(answers, 180) == 200, self.log.read_text()[-3000:]
                yield url
            finally:
                server.terminate()

    def cycles_a_second(self, module):
        with self.serving(module) as url, ThreadPoolExecutor(16) as pool:
            clients = list(pool.map(lambda number: _signed_in(url, number), range(16)))
            list(pool.map(lambda client: _annotate(client, url, 0), clients))  # Warms it up.
            started = time.perf_counter()
            return sum(pool.map(lambda client: _annotate(client, url, SECONDS), clients)) / (
                time.perf_counter() - started
            )


def _signed_in(url, number):
    client = requests.Session()
    client.trust_env = False
    client.get(f"{url}/user/login/")
    form = {
        "email": f"reader{number}@example.org",
        "password": "benchmark-only",
        "csrfmiddlewaretoken": client.cookies["csrftoken"],
    }
    assert client.post(f"{url}/user/login/", form, allow_redirects=False).status_code == 302
    return client


def _annotate(client, url, seconds):
    result = [{"from_name": "c", "to_name": "t", "type": "choices", "value": {"choices": ["RETAIN"]}}]
    deadline = time.perf_counter() + seconds
    cycles = 0
    while not cycles or time.perf_counter() < deadline:
        task = client.get(f"{url}/api/projects/1/next").json()["id"]
        client.post(f"{url}/api/tasks/{task}/annotations/", json={"result": result}).raise_for_status()
        cycles += 1
    return cycles


def peer():
    with bench() as service:
        store(service, "corpus", 60)
        label_studio = LabelStudio(service)
        service.start()
        admin = service.client("root", "admin")
        slugs = (f"round{number}" for number in range(3))
        shipped, ours, persistent = in_turns(
            3,
            lambda: label_studio.cycles_a_second("core.wsgi"),
            lambda: cycles_a_second(service, admin, next(slugs), "corpus"),
            lambda: label_studio.cycles_a_second("persistent"),
        )
    yield "Label Studio as shipped, cycles a second", shipped, None, None
    yield "Label Studio with persistent connections", persistent, None, None
    yield "this bench, cycles a second", ours, None, None
    yield "times Label Studio as shipped", ours / shipped, ">=", 15


@contextmanager
def bare_pair(service):
    """Yields a function that gives its cycles a second, for some copies of a trial."""
    sql(service, "CREATE DATABASE bare")
    url = urlsplit(service.env["DATABASE_URL"])._replace(path="/bare").geturl()
    env = service.env | {"DATABASE_URL": url, "DJANGO_SETTINGS_MODULE": "tests.benchmarks.bare.settings"}
    subprocess.run([sys.executable, "-m", "django", "migrate", "--run-syncdb", "-v0"], env=env, check=True)
    port = free_port()
    line = [sys.executable, "-m", "gunicorn", "django.core.wsgi:get_wsgi_application()", "--workers=2"]

    def cycles_a_second(trial, count):
        with psycopg.connect(url) as connection:
            fill = "INSERT INTO bare_task (content, is_claimed) SELECT %s, false FROM generate_series(1, %s)"
            connection.execute(fill, [Jsonb(trial), count])
        return rate_of(port, "bare", ["none"] * READERS, count)

    with subprocess.Popen([*line, f"--bind=127.0.0.1:{port}", "--log-level=error"], env=env) as server:
        try:
            yield cycles_a_second
        finally:
            server.terminate()


def crowded():
    """1,000 readers, each with a request under way at all times."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with bench() as service, bare_pair(service) as bare:
        store(service, "corpus", 125)
        service.start()
        admin = service.client("root", "admin")
        history = admin.get("corpora/corpus/histories/").json()["results"][0]["id"]
        trial = admin.post("sessions/", json={"corpus": "corpus", "history": history, "arm": "decision_ledger"})
        slugs = (f"round{number}" for number in range(3))

        def ours():
            protocol = {"slug": next(slugs), "corpus": "corpus", "arms": ["decision_ledger", "summary_recent"]}
            design = {"readers": READERS, "overlap": 2, "trials_per_reader": 4, "seed": 1}
            return rate_of(service.port, protocol["slug"], locked_study(service, admin, protocol | design, 900), 4000)

        own, limit = in_turns(3, ours, lambda: bare(trial.json(), 4000))
    yield "a bare DRF pair, cycles a second", limit, None, None
    yield "this bench, cycles a second", own, None, None
    yield "its share of the bare pair's", own / limit, ">=", 0.8
