"""A lease says until when some work counts as being under way. Work that goes on renews it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import DatabaseError, connection

LEASE = timedelta(seconds=20)

logger = logging.getLogger(__name__)


@contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    """Call `renew` each second while the block runs. It runs on a thread, so one long step cannot hold it up."""
    ended = threading.Event()

    def keep_renewing() -> None:
        while not ended.wait(1):
            try:
                renew()
            except DatabaseError:
                logger.warning("A lease could not be renewed.")
            finally:
                connection.close()

    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
