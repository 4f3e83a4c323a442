"""Runs the real command in real processes, on SQLite or on a new database of the PostgreSQL in DATABASE_URL."""

import atexit
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import requests
from filelock import FileLock

COMMAND = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]
_SET_UP_AND_CHECK = """
from trials.management.base import use_database
from trials.models import Job
from trials.services.operations import jobs
from trials.tasks import HANDLERS
use_database()
while job := Job.objects.filter(status="queued").first():
    jobs.run(job_id=job.pk, handlers=HANDLERS)
"""


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def processes():
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    return {int(pid): int(parent) for pid, parent, state in map(str.split, listing.splitlines()) if state[0] != "Z"}


def descendants(pid, parents=None):
    parents = parents or processes()
    children = [child for child, parent in parents.items() if parent == pid]
    return children + [grandchild for child in children for grandchild in descendants(child, parents)]


class Service:
    # The test run sets this to a folder that all its processes see.
    shared_folder = None

    def __init__(self, folder, *, fresh=False, command=COMMAND, **urls):
        """`urls` are variables, such as DATABASE_URL. Without any, and unless `fresh`, it copies a ready database."""
        self._copied = not fresh and not urls
        self.command = command
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.process = None
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "serve.log"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO", "REVBENCH"))}
        self.env |= {"REVBENCH_HOME": str(folder / "home"), "PYTHONDONTWRITEBYTECODE": "", **urls}
        self._server = self.env.get("DATABASE_URL")
        self._database = f"revbench_{uuid.uuid4().hex}"

    def __enter__(self):
        if self._server:
            template = f" TEMPLATE {_ready_database()}" if self._copied else ""
            self._on_server(f"CREATE DATABASE {self._database}{template}")
            self.env["DATABASE_URL"] = urlsplit(self._server)._replace(path=f"/{self._database}").geturl()
            assert self._copied or self.run("setup").returncode == 0
        elif self._copied:
            shutil.copytree(ready_home(), self.folder / "home", ignore=shutil.ignore_patterns("broker"))
        return self

    def __exit__(self, *error):
        self.kill()
        if self._server:
            self._on_server(f"DROP DATABASE {self._database} WITH (FORCE)")

    def _on_server(self, statement):
        with psycopg.connect(self._server, autocommit=True) as connection:
            connection.execute(statement)

    def run(self, *arguments, stdin=None, seconds=120, **env):
        return subprocess.run(
            [*self.command, *map(str, arguments)],
            env=self.env | env,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=seconds,
        )

    def start(self, *arguments, command="serve"):
        with self.log.open("a") as log:
            line = [*self.command, command, "--port", str(self.port), *arguments]
            self.process = subprocess.Popen(line, env=self.env, cwd=self.folder, stdout=log, stderr=log)
        wait_for(self._healthy)

    def _healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(requests.ConnectionError, requests.Timeout):
            return requests.get(f"{self.url}/healthz", timeout=5).ok

    def family(self):
        """Gunicorn, Celery, two processes of each, and the long jobs' worker. It is healthy before all have started."""
        return wait_for(lambda: len(found := descendants(self.process.pid)) == 7 and found)

    def stop(self):
        if self.process is not None and self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            self.process.wait(30)

    def kill(self):
        """Quicker than `stop`, for a test that is not about stopping."""
        if self.process is not None and self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)  # Or it would start its children again.
            family = descendants(self.process.pid)
            for pid in family:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)  # Each child leads a group that holds its own children.
            self.process.kill()
            self.process.wait()
            wait_for(lambda: not processes().keys() & family)

    def script(self, code, seconds=120):
        """Run Python inside the bench, and return what it prints."""
        done = self.run("shell", "--no-imports", "-c", f"exec({code!r}, {{}})", seconds=seconds)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def link(self, name, *roles):
        return self.run("adduser", name, *(f"--role={role}" for role in roles)).stdout.strip()

    def client(self, name, *roles):
        """An API client for a new user."""
        self.link(name, *roles)
        return self.client_of(name)

    def client_of(self, name):
        return ApiClient(self.url, self.run("token", name).stdout.strip())


def ready_home(copy_of=None):
    """Migrated and checked once for all the test processes, because that takes longer than most tests.

    `copy_of` is a connection to an SQLite database that is already so.
    """
    folder = Service.shared_folder / "ready"
    with FileLock(f"{folder}.lock"):
        if not (folder / "done").exists():
            if copy_of is not None:
                (folder / "home").mkdir(parents=True)
                with closing(sqlite3.connect(folder / "home/revbench.sqlite3")) as database:
                    copy_of.backup(database)
            Service(folder, fresh=True).script(_SET_UP_AND_CHECK)
            (folder / "done").touch()
    return folder / "home"


@cache
def _ready_database():
    """The same on PostgreSQL, once for each test process."""
    stack = ExitStack()
    atexit.register(stack.close)
    bench = stack.enter_context(Service(Path(stack.enter_context(tempfile.TemporaryDirectory())), fresh=True))
    bench.script(_SET_UP_AND_CHECK)
    return bench._database


class ApiClient(requests.Session):
    def __init__(self, url, token):
        super().__init__()
        self.url = url
        self.token = token
        self.trust_env = False
        self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, route, **options):
        return super().request(method, f"{self.url}/api/v1/{route}", timeout=60, **options)

    def fresh_checks(self, name):
        def fresh():
            reply = self.get(f"corpora/{name}/checks/")
            return reply.status_code == 200 and not reply.json()["stale"] and reply.json()

        return wait_for(fresh)
