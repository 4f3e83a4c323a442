"""What the benchmarks of a running bench share."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psycopg

from tests.support.crowd import Crowd, locked_study
from tests.support.servers import Postgres, Redis
from tests.support.service import Service, descendants

NO_CHECKS = "from trials.models import Job; Job.objects.all().delete()"


@contextmanager
def bench(*, embedded=False):
    """Not yet started."""
    with ExitStack() as stack:
        urls = ["", ""] if embedded else [stack.enter_context(server()).url for server in (Postgres, Redis)]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield stack.enter_context(Service(folder, DATABASE_URL=urls[0], REDIS_URL=urls[1]))


def in_turns(rounds, *measures):
    """Each one's median. They take turns, because a shared machine's speed drifts by more than a target allows."""
    return list(map(median, zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)))


def cost_of(service, *arguments):
    """The CPU seconds and the peak megabytes of one command."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*service.command, *arguments], env=service.env, cwd=service.folder, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def generate(service, name, families, messages=400, *options):
    sizes = f"--families={families}", f"--messages={messages}", *options
    assert (
        service.run("generate", "--name", name, "--out", f"{name}.json", *sizes, "--seed=1", seconds=900).returncode
        == 0
    )


def store(service, name, families, messages=400, *options):
    """A generated corpus whose checks are not run, so that they disturb no timing."""
    generate(service, name, families, messages, *options)
    assert service.run("importcorpus", f"{name}.json", seconds=900).returncode == 0
    service.script(NO_CHECKS)


def sql(service, statement):
    with psycopg.connect(service.env["DATABASE_URL"], autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def cycles_a_second(service, admin, slug, corpus):
    """16 readers answer 120 trials each."""
    protocol = {"slug": slug, "corpus": corpus, "arms": ["decision_ledger", "summary_recent"], "seed": 1}
    tokens = locked_study(service, admin, protocol | {"readers": 16, "overlap": 2, "trials_per_reader": 120}, 900)
    return rate_of(service.port, slug, tokens, 1920)


def rate_of(port, slug, tokens, trials):
    with Crowd([port], slug, tokens) as crowd:
        crowd.finish()
    assert len(crowd.acknowledged) == trials, crowd.statuses
    assert crowd.statuses.keys() == {200, 201, 204}, crowd.statuses
    return trials / (time.perf_counter() - crowd.started)


def megabytes(service, field="Pss"):
    """Of the service and all its processes. Pss shares out the pages that they have in common, and Rss does not."""
    total = 0
    for pid in [service.process.pid, *descendants(service.process.pid)]:
        try:
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        except OSError:  # It has just ended.
            continue
        total += sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
    return total / 1024


def seconds_of(service, *arguments, **env):
    started = time.perf_counter()
    done = service.run(*arguments, seconds=900, **env)
    assert done.returncode == 0, (arguments, done.stderr)
    return time.perf_counter() - started
