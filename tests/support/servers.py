"""A PostgreSQL and a Redis of a test's own, on loopback, which it may stop and start."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.service import free_port, wait_for


def _postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    assert found[-1], "PostgreSQL's initdb is not installed."
    return Path(found[-1]).parent


class Postgres:
    def __init__(self, programs=None, within=None):
        self._within = within
        self.programs = programs or _postgres_programs()
        self.port = free_port()
        self.url = f"postgresql://revbench@127.0.0.1:{self.port}/postgres"
        self._owner = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self):
        self.folder = tempfile.mkdtemp(prefix="revbench-postgres-", dir=self._within)
        if self._owner:
            shutil.chown(self.folder, self._owner)
        self._run("initdb", "-U", "revbench", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop(check=False)
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k {self.folder}", "start")

    def start_if_stopped(self):
        if self._run("pg_ctl", "status", check=False).returncode:
            self.start()

    def stop(self, check=True):
        """As in a crash: it recovers from its log at the next start."""
        self._run("pg_ctl", "-m", "immediate", "stop", check=check)

    def _run(self, program, *arguments, check=True):
        line = [self.programs / program, "-D", f"{self.folder}/data", *arguments]
        return subprocess.run(line, user=self._owner, cwd=self.folder, check=check, stdout=subprocess.DEVNULL)


class Redis:
    """It saves nothing, so it starts again empty."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        line = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
        wait_for(
            lambda: subprocess.run(["redis-cli", "-p", str(self.port), "ping"], capture_output=True).returncode == 0
        )

    def stop(self):
        self._process.kill()
        self._process.wait()
