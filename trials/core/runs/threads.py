"""A pool of threads that never holds up the end of the process."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


class DaemonPool:
    """With the standard library's pool, Ctrl-C would have to wait for a slow server."""

    def __init__(self, size: int) -> None:
        self._size = size
        # None tells a thread to end.
        self._waiting = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        for _ in range(size):
            Thread(target=self._work, daemon=True).start()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        outcome = Future[T]()
        self._waiting.put((outcome, call))
        return outcome

    def close(self) -> None:
        for _ in range(self._size):
            self._waiting.put(None)

    def _work(self) -> None:
        while taken := self._waiting.get():
            outcome, call = taken
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(call())
                except BaseException as error:  # Someone else's code may even call sys.exit.
                    outcome.set_exception(error)
