"""Finds how many calls a service will take at once, from the rate limits that it answers with."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, Event

PATIENCE_SECONDS = 600

# With two, one call can go on while the other waits as the server asked.
_FEWEST_CALLS = 2
_CUT = 0.75
# After this long without a rate limit, the number of calls doubles in each round, where it had grown by one.
_CALM_SECONDS = 5
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 30


class StoppedError(Exception):
    """The run was told to stop while a call was waiting."""


class Throttle:
    """One for each service, which all of a run's threads in a process share."""

    def __init__(self, most_calls: int) -> None:
        self._most_calls = most_calls
        self._allowed = float(most_calls)
        self._under_way = 0
        self._changed = Condition()
        self._last_cut = -float("inf")
        # These two start afresh whenever a call gets through.
        self._backoff = _FIRST_WAIT / 2
        self._limited_since: float | None = None

    @contextmanager
    def turn(self, stop: Event) -> Iterator[float]:
        """Yields the seconds that the call had to wait for it."""
        asked = time.monotonic()
        waited = 0.0
        with self._changed:
            while self._under_way >= int(self._allowed):
                self._changed.wait(0.5)
                waited = time.monotonic() - asked
                if stop.is_set():
                    raise StoppedError
            self._under_way += 1
        try:
            yield waited
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify(max(0, int(self._allowed) - self._under_way))

    def note_success(self) -> None:
        with self._changed:
            is_calm = time.monotonic() - self._last_cut > _CALM_SECONDS
            self._allowed = min(self._most_calls, self._allowed + (1 if is_calm else 1 / self._allowed))
            self._backoff = _FIRST_WAIT / 2
            self._limited_since = None

    def note_rate_limit(self, sent_at: float, retry_after: float | None) -> float | None:
        """The seconds to wait. None if no call would then have got through for `PATIENCE_SECONDS`."""
        with self._changed:
            now = time.monotonic()
            if sent_at > self._last_cut:  # Calls that were sent together count as one.
                self._last_cut = now
                self._allowed = max(_FEWEST_CALLS, min(self._allowed, self._under_way) * _CUT)
                self._backoff = min(_LONGEST_WAIT, self._backoff * 2)
            self._limited_since = self._limited_since or now
            # Jitter keeps the calls that were refused together from coming back together.
            if retry_after is None:
                wait = self._backoff * random.uniform(0.5, 1)
            else:
                wait = retry_after + random.uniform(0, min(retry_after, 1) / 10)
            return wait if now + wait - self._limited_since <= PATIENCE_SECONDS else None
