"""Keeps spaces filled for the trials in which a model searches for itself.

Such trials go space by space, across all the runs of an experiment. So a space is filled once for every model, cap
and repeat, and is deleted after its last trial. One process does it all, since a space may live in that process.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from trials.core.memory.arm import Arm
from trials.core.memory.effort import Effort
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Question
from trials.core.memory.items import new_space
from trials.core.memory.packet import Packet
from trials.core.memory.search import AGENT
from trials.core.runs.calling import DaemonPool, StoppedError
from trials.core.runs.outside_memory import Used
from trials.core.runs.packet_builder import LiveSpace, OutsideArm, Space
from trials.core.runs.spending import Tokens, added
from trials.models import Run
from trials.services.memories import building
from trials.services.runs import run_packets, run_queries
from trials.services.runs.stores import store_of
from trials.services.transactions.locks import batches


def followers(run: Run) -> list[Run]:
    """Return the later runs of the experiment whose searching trials this run takes along with its own."""
    if not run_queries.frozen_of(run).agents:
        return []
    later = run_queries.together_with(run).filter(pk__gt=run.pk, status=Run.Status.WAITING).select_related("study")
    return [one for one in later if run_queries.frozen_of(one).agents]


class _Due(NamedTuple):
    trial_id: int
    run_id: int
    # The storage key of its question.
    key: str


@dataclass(eq=False)
class _Open:
    """A space that is being filled, searched or deleted."""

    live: LiveSpace
    asked: dict[str, PublicHistory | Question]
    waiting: deque[_Due]
    filling: Future[None]
    trials: int
    ended: int = 0
    deleting: Future[None] | None = None
    # The runs that have been given the time of its filling.
    charged: set[int] = field(default_factory=set)

    @property
    def is_ready(self) -> bool:
        return bool(self.waiting) and self.filling.done() and not self.filling.exception()


class _ArmSpaces:
    """One arm's spaces."""

    def __init__(self, arm: Arm, unopened: deque[tuple[Space, list[_Due]]], slots: int) -> None:
        self.arm = arm
        self.unopened = unopened
        self.open: list[_Open] = []
        self.most_open = arm.settings.concurrency if isinstance(arm, OutsideArm) else slots + 1
        self.threads = self.most_open if isinstance(arm, OutsideArm) else 1
        self.has_given_text = False
        self.has_named_sources = False


class Visit(NamedTuple):
    """One trial's use of a filled space."""

    trial_id: int
    key: str
    opened: _Open
    of_arm: _ArmSpaces
    is_first: bool

    def effort(self, searching: Used) -> Effort | None:
        return self.opened.live.effort(searching, 1 / self.opened.trials, is_first=self.is_first)

    def is_traced(self, packet: Packet) -> bool:
        """Return False if, so far, the memory has given text and never a source."""
        self.of_arm.has_given_text |= bool(packet.words)
        self.of_arm.has_named_sources |= bool(packet.words and packet.names_sources)
        return self.of_arm.has_named_sources or not self.of_arm.has_given_text


class SpaceKeeper:
    """Opens spaces as trials need them, and hands those trials out. Only the trial loop's thread may call it."""

    def __init__(self, runs: Sequence[Run], slots: int, wake: Callable[[], None]) -> None:
        """`runs` start with the one that is running. `wake` is called from another thread when a space changes."""
        self._run = runs[0]
        self._subject = str(self._run)
        self._slots = slots
        self._wake = wake
        self._pools: dict[str, DaemonPool] = {}
        frozen = run_queries.frozen_of(self._run)
        arms = store_of(self._run).arms(frozen.protocol) if frozen.agents else []
        arms = [arm for arm in arms if arm.search == AGENT]
        run_packets.require_unchanged(frozen, arms)
        due = (_ArmSpaces(arm, _spaces_due(runs, arm.name), slots) for arm in arms)
        self._arms = deque(one for one in due if one.unopened)
        self.trials_left = sum(len(own) for one in self._arms for _, own in one.unopened)
        self._memories = [one.arm for one in self._arms if isinstance(one.arm, OutsideArm)]

    @property
    def is_busy(self) -> bool:
        return any(one.unopened or one.open for one in self._arms)

    @contextmanager
    def keeping(self, heartbeat: Callable[[], bool]) -> Iterator[None]:
        """Take the memories' leases, and at the end delete every space.

        `heartbeat` is called during any wait. If it returns False before the start, this raises `StoppedError`.
        """

        def while_waiting() -> None:
            if not heartbeat():
                raise StoppedError

        with ExitStack() as stack:
            for memory in sorted(self._memories, key=lambda memory: building.lease_name(memory.settings)):
                stack.callback(memory.close)
                building.delete_spaces_left(memory, self._subject)
                stack.enter_context(building.memory_lease(memory.settings, self._subject, while_waiting))
                run_packets.fund(self._run, memory)
            for one in self._arms:
                self._pools[one.arm.name] = DaemonPool(one.threads)
                stack.callback(self._pools[one.arm.name].close)
            try:
                yield
            except KeyboardInterrupt:
                self._delete_all(heartbeat, waits_for_fillings=False)
                raise
            finally:
                self._delete_all(heartbeat, waits_for_fillings=True)

    def take(self, count: int) -> list[Visit]:
        """Take up to `count` trials whose spaces are filled, from each arm in turn."""
        visits: list[Visit] = []
        idle = 0
        while len(visits) < count and idle < len(self._arms):
            self._arms.rotate(-1)
            own = self._arms[-1]
            space = next((space for space in own.open if space.is_ready), None)
            idle = 0 if space else idle + 1
            if space:
                due = space.waiting.popleft()
                visits.append(Visit(due.trial_id, due.key, space, own, due.run_id not in space.charged))
                space.charged.add(due.run_id)
        return visits

    def lost_spaces(self) -> set[str]:
        """Return the open spaces that another process presumed lost, and may have emptied."""
        names = {space.live.name for one in self._arms if one.arm in self._memories for space in one.open}
        return names - building.spaces_still_open(names) if names else names

    def tend(self, ended: Sequence[Visit]) -> None:
        """Delete each space whose trials have all been saved, and open more. Raise the error of a failed filling."""
        self.trials_left -= len(ended)
        for visit in ended:
            visit.opened.ended += 1
        for one in self._arms:
            for space in list(one.open):
                if space.filling.done():
                    space.filling.result()
                if space.ended == space.trials:
                    self._delete(one, space)
            while one.unopened and len(one.open) < one.most_open and self._needs_more(one):
                self._open(one, *one.unopened.popleft())

    def take_tokens(self) -> Tokens:
        """Return the tokens that the memories have spent since the last call."""
        return added(*(memory.account.take() for memory in self._memories))

    def stop(self) -> None:
        """End any filling at its next batch, and any wait for a memory."""
        for memory in self._memories:
            memory.stop.set()
            memory.withdrawn.set()

    def _needs_more(self, one: _ArmSpaces) -> bool:
        return sum(len(space.waiting) for space in one.open) < self._slots

    def _open(self, one: _ArmSpaces, space: Space, due: list[_Due]) -> None:
        reading = space.read()
        name = building.open_space(one.arm, self._subject) if isinstance(one.arm, OutsideArm) else new_space()
        live = LiveSpace(one.arm, name, reading.turns())
        asked = dict(zip(space.keys, reading.asked, strict=True))
        one.open.append(_Open(live, asked, deque(due), self._submit(one, live.fill), len(due)))

    def _delete(self, one: _ArmSpaces, space: _Open) -> None:
        """Start the deletion, or record its end."""
        if space.deleting is None:
            space.deleting = self._submit(one, space.live.delete)
        elif space.deleting.done():
            one.open.remove(space)
            building.close_space(space.live.name, space.deleting)

    def _submit(self, one: _ArmSpaces, call: Callable[[], None]) -> Future[None]:
        outcome = self._pools[one.arm.name].submit(call)
        outcome.add_done_callback(lambda _: self._wake())
        return outcome

    def _delete_all(self, heartbeat: Callable[[], bool], *, waits_for_fillings: bool) -> None:
        """Delete the open spaces. One that is left half filled is deleted when the run is resumed or cancelled."""
        self.stop()
        for one in self._arms:
            one.open = [space for space in one.open if waits_for_fillings or space.filling.done()]
        while spaces := [(one, space) for one in self._arms for space in one.open]:
            for one, space in spaces:
                if space.filling.done():
                    self._delete(one, space)
            wait([space.deleting or space.filling for _, space in spaces], 0.5, "FIRST_COMPLETED")
            heartbeat()


def _spaces_due(runs: Sequence[Run], arm: str) -> deque[tuple[Space, list[_Due]]]:
    """Return each space with the trials that have yet to search it under this arm."""
    spaces = run_packets.workload_of(runs[0]).spaces
    index_of = {key: index for index, space in enumerate(spaces) for key in space.keys}
    due: dict[int, list[_Due]] = {}
    for run in runs:
        conditions = [name for name, own in run_queries.frozen_of(run).agents.items() if own == arm]
        waiting = run.trials.filter(disposition="", condition__in=conditions).defer("result_json")
        for trials in batches(list(waiting), 500):
            for trial, key in zip(trials, store_of(run).packet_keys(run, trials), strict=True):
                due.setdefault(index_of[key], []).append(_Due(trial.pk, run.pk, key))
    return deque((spaces[index], own) for index, own in due.items())
