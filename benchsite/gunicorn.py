"""Gunicorn's settings. There is no access log, since a sign-in link's path is a secret."""

import gc
from typing import Any

from benchsite.logs import Redacting

# With threads, a browser's idle connection or a long download does not hold up a whole process.
worker_class = "gthread"
threads = 4
# A kept connection stays with the process that accepted it. Most ended up with one, while the other stood idle.
keepalive = 0
graceful_timeout = 5
timeout = 120
loglevel = "warning"
control_socket_disable = True


def on_starting(server: Any) -> None:
    for handler in server.log.error_log.handlers:
        handler.setFormatter(Redacting("%(asctime)s %(levelname)s %(message)s"))


def post_worker_init(worker: Any) -> None:
    """By default the collector runs several times in every request, and at times walks all of Django."""
    gc.freeze()
    gc.set_threshold(10_000)
