"""Gunicorn's settings. There is no access log, since a sign-in link's path is a secret."""

import gc
import resource
import sys
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, connection

from benchsite.logs import Redacting

# A connection may hold a temporary file in each direction, besides its socket.
_OPEN_FILES = 8192

worker_class = "benchsite.webserver.BufferingWorker"
# Preloading lets the workers share one copy of the code, and a replacement start at once.
preload_app = True
graceful_timeout = 5
timeout = 120
loglevel = "warning"
control_socket_disable = True


def on_starting(server: Any) -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= allowed < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if 0 <= most < _OPEN_FILES else _OPEN_FILES, most))
    for handler in server.log.error_log.handlers:
        handler.setFormatter(Redacting("%(asctime)s %(levelname)s %(message)s"))


def post_worker_init(worker: Any) -> None:
    # By default the garbage collector runs several times in every request, and at times walks all of Django.
    gc.freeze()
    gc.set_threshold(10_000)
    # After each query, a request can wait this long for the GIL if a thread is busy with a file. The default is 5 ms.
    sys.setswitchinterval(0.0005)
    if connection.vendor == "sqlite":  # Each new connection would parse the whole schema.
        connection.settings_dict["CONN_MAX_AGE"] = None


def on_exit(server: Any) -> None:
    """Move SQLite's log into its file, as the last connection to close does. The workers' were never closed."""
    if connection.vendor == "sqlite":
        with suppress(DatabaseError):
            connection.cursor().execute("PRAGMA wal_checkpoint")
        connection.close()
