"""Has one memory read many histories or sources, several at a time, and stores each one's packets as they come."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from django.db import transaction

from trials.core.memory.arm import ArmError
from trials.core.memory.effort import Built
from trials.core.memory.interface import Question, Turn
from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.threads import DaemonPool
from trials.core.runs.throttle import StoppedError
from trials.models import OpenSpace
from trials.queries.arms import why_withdrawn
from trials.services.memories import spaces

_POLL_SECONDS = 0.5

# Takes the memory's name, how many spaces are done, and how many there are. It raises `StoppedError` to stop the work.
Watcher = Callable[[str, int, int], None]


class Reading(NamedTuple):
    """What one space is given and asked."""

    turns: Sequence[Turn]
    questions: Sequence[Question]
    word_caps: Sequence[int]
    # Takes a cap, and its packet for each question, inside a transaction.
    store: Callable[[int, list[Built]], None]


# Called when its turn comes. It gives None if all its packets are stored by then.
Due = Callable[[], Reading | None]


def build(arm: OutsideArm, due: Sequence[Due], *, total: int, subject: str, watch: Watcher) -> None:
    """`total` also counts the spaces that were done before. After a failure, all that was finished stays stored."""
    with closing(arm):
        spaces.delete_those_left(arm, subject)
        if due:
            turn = spaces.taking_a_turn(arm.settings, subject, lambda: watch(arm.name, total - len(due), total))
            with turn, closing(DaemonPool(arm.settings.concurrency)) as pool:
                _Builder(arm, pool, deque(due), subject).go(lambda left: watch(arm.name, total - left, total))
        else:
            watch(arm.name, total, total)


class _Builder:
    """Its own thread does all the work on the database. Each space has one call under way, in a thread of the pool."""

    def __init__(self, arm: OutsideArm, pool: DaemonPool, due: deque[Due], subject: str) -> None:
        self._arm = arm
        self._pool = pool
        self._due = due
        self._subject = subject
        self._left = len(due)
        # Each with what comes after it.
        self._under_way: dict[Future[Any], Callable[[Future[Any]], None]] = {}
        self._error: BaseException | None = None

    def go(self, tell_how_many_are_left: Callable[[int], None]) -> None:
        self._arm.stop.clear()
        self._arm.withdrawn.clear()
        while True:
            try:
                tell_how_many_are_left(self._left)
            except StoppedError as error:
                self._stop(error)
            self._stop_if_withdrawn()
            self._start_readings()
            if not self._under_way:
                break
            for ended in wait(self._under_way, _POLL_SECONDS, FIRST_COMPLETED).done:
                self._under_way.pop(ended)(ended)
        if self._error:
            raise self._error

    def _stop_if_withdrawn(self) -> None:
        """Once an admin takes the memory out of use, it is sent nothing more, even of a space that is half full."""
        endpoint = self._arm.settings.endpoint
        if self._left and endpoint and (reason := why_withdrawn([endpoint])):
            self._arm.withdrawn.set()
            self._stop(ArmError(reason))

    def _start_readings(self) -> None:
        while self._due and self._error is None and len(self._under_way) < self._arm.settings.concurrency:
            due = self._due.popleft()
            if (reading := due()) is None:
                self._left -= 1
                continue
            space = spaces.open_space(self._arm, self._subject)
            read = partial(self._arm.read, space.name, reading.turns, reading.questions, reading.word_caps)
            self._under_way[self._pool.submit(read)] = partial(self._after_reading, due, reading, space)

    def _after_reading(
        self, due: Due, reading: Reading, space: OpenSpace, outcome: Future[dict[int, list[Built]]]
    ) -> None:
        """The packets are stored before the space is deleted, so a kill between the two costs no second reading."""
        with transaction.atomic():
            if not spaces.is_untouched(space):
                self._due.append(due)
            elif error := outcome.exception():
                self._stop(error)
            else:
                for word_cap, built in outcome.result().items():
                    reading.store(word_cap, built)
                self._left -= 1
        deleting = self._pool.submit(partial(self._arm.delete, space.name))
        self._under_way[deleting] = partial(self._after_deleting, space)

    def _after_deleting(self, space: OpenSpace, outcome: Future[None]) -> None:
        if isinstance(outcome.exception(), ArmError):
            spaces.abandon(space)
        else:
            outcome.result()
            OpenSpace.objects.filter(pk=space.pk).delete()

    def _stop(self, error: BaseException) -> None:
        """No more readings start. Those under way go on, unless they are waiting to try again."""
        self._error = self._error or error
        self._arm.stop.set()


def in_steps(step: Callable[[], None]) -> Watcher:
    """For a job, whose progress is a step for each space."""
    told: dict[str, int] = {}

    def watch(memory: str, done: int, total: int) -> None:
        for _ in range(done - told.get(memory, 0)):
            step()
        told[memory] = done

    return watch
