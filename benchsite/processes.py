"""The command lines of the web server and the workers."""

import socket
import sys

from django.conf import settings

_LONG_JOBS_AT_ONCE = 64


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
    """Return two workers' commands: processes for jobs that compute, and threads for those that wait on services."""
    return [
        _celery_command(settings.CELERY_TASK_DEFAULT_QUEUE, "prefork", concurrency),
        _celery_command(settings.LONG_QUEUE, "threads", _LONG_JOBS_AT_ONCE),
    ]


def _celery_command(queue: str, pool: str, concurrency: int) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "celery", "--quiet", "--app", "benchsite.celery", "worker"),
        *("--queues", queue, "--pool", pool, "--concurrency", str(concurrency)),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    ]
