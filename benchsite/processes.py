"""Starts the web server and the worker, and stops them together."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType

from django.conf import settings

LONG_JOBS_AT_ONCE = 64

_GRACE_SECONDS = 8
_PR_SET_PDEATHSIG = 1


def listen(host: str, port: int) -> socket.socket:
    """Bind before anything starts, so that a port in use is one clear error."""
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024)


def web_command(listener: socket.socket, workers: int) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "gunicorn", "benchsite.wsgi:application"),
        *("--config", "python:benchsite.gunicorn"),
        *("--bind", f"fd://{listener.fileno()}", "--workers", str(workers)),
    ]


def worker_commands(concurrency: int) -> list[list[str]]:
    """Processes do the jobs that compute. Threads do those that wait, so that they never hold up the others."""
    return [
        _celery_command(settings.CELERY_TASK_DEFAULT_QUEUE, "prefork", concurrency),
        _celery_command(settings.LONG_QUEUE, "threads", LONG_JOBS_AT_ONCE),
    ]


def _celery_command(queue: str, pool: str, concurrency: int) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "celery", "--quiet", "--app", "benchsite.celery", "worker"),
        *("--queues", queue, "--pool", pool, "--concurrency", str(concurrency)),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    ]


def _child_environment() -> dict[str, str]:
    # Threads inside NumPy only compete with the other processes.
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ}


def supervise(commands: Sequence[list[str]], listener: socket.socket | None = None) -> None:
    """Run the commands until SIGTERM, SIGINT or SIGHUP, starting again any that ends."""
    stopping = False

    def ask_to_stop(number: int, frame: FrameType | None) -> None:
        nonlocal stopping
        stopping = True

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect `nohup`.
            signal.signal(number, ask_to_stop)
    children = [_start(command, listener) for command in commands]
    try:
        while not stopping:
            time.sleep(0.2)
            for index, child in enumerate(children):
                if child.poll() is not None and not stopping:
                    sys.stderr.write(f"{commands[index][3]} ended with status {child.returncode}. Restarting it.\n")
                    _kill_group(child)
                    time.sleep(1)
                    children[index] = _start(commands[index], listener)
    finally:
        _stop(children)


def _start(command: list[str], listener: socket.socket | None) -> subprocess.Popen[bytes]:
    # A group of its own keeps Ctrl-C from reaching a child before its parent has asked it to stop.
    return subprocess.Popen(
        command,
        env=_child_environment(),
        stdin=subprocess.DEVNULL,
        pass_fds=[listener.fileno()] if listener and f"fd://{listener.fileno()}" in command else [],
        process_group=0,
        preexec_fn=_end_with_parent if sys.platform == "linux" else None,
    )


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _stop(children: Sequence[subprocess.Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(max(0, deadline - time.monotonic()))
        # A job that is cut off here is run again after the next start.
        _kill_group(child)


def _kill_group(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
