"""The arm of any outside memory. It calls the memory as its settings say, and makes packets of what comes back."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Lock
from typing import TypeVar

from trials.core.errors import InputError, ServiceError
from trials.core.memory.arm import ArmError, PacketArm
from trials.core.memory.effort import Built, Effort
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import packet_from
from trials.core.memory.packet import Packet, with_answer_form
from trials.core.memory.turns import new_space, question_of, turns_of
from trials.core.runs.calling import Caller
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.settings import MemorySettings
from trials.core.runs.throttle import Throttle
from trials.core.runs.trace import Call

T = TypeVar("T")


class OutsideArm(PacketArm):
    """Whatever goes wrong with the memory is an `ArmError` that names it."""

    def __init__(
        self,
        name: str,
        settings: MemorySettings,
        version: str,
        connect: Callable[[], OutsideMemory],
        *,
        shows_originals: bool = False,
    ) -> None:
        """`connect` waits for the first call, since only the processes that make calls need have the memory's key."""
        self.name = name
        self.version = version
        self.settings = settings
        self.shows_originals = shows_originals
        self._connect = connect
        self._connected: OutsideMemory | None = None
        self._connecting = Lock()
        self._caller = Caller(settings.retries, Throttle(settings.concurrency))
        # Ends any wait for a rate limit or a retry, with `StoppedError`.
        self.stop = Event()

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        (packet,) = self.packets_for([public], word_cap)
        return packet

    def packets_for(self, on_one_thread: Sequence[PublicHistory], word_cap: int) -> list[Packet]:
        questions = list(map(question_of, on_one_thread))
        with self.temporary_space() as space:
            built = self.read(space, turns_of(on_one_thread[0]), questions, [word_cap])[word_cap]
        return [with_answer_form(one.packet, public) for one, public in zip(built, on_one_thread, strict=True)]

    def read(
        self, space: str, turns: Sequence[Turn], questions: Sequence[Question], word_caps: Sequence[int]
    ) -> dict[int, list[Built]]:
        """Fill the space once, and make a packet for each cap and question. The caller deletes the space.

        Filling it counts toward the effort of every cap, so that each shows what it would have taken alone.
        """
        _, adding = self._call(lambda: self._memory.add(space, turns), self.stop)
        usage = self._memory.take_usage(space)
        return {cap: list(self._read_at(cap, space, turns, questions, adding, usage)) for cap in word_caps}

    def _read_at(
        self,
        word_cap: int,
        space: str,
        turns: Sequence[Turn],
        questions: Sequence[Question],
        adding_seconds: float,
        adding_usage: Mapping[str, int],
    ) -> Iterator[Built]:
        _, reading = self._call(lambda: self._memory.read_for_cap(space, word_cap), self.stop)
        for index, question in enumerate(questions):
            items, seconds = self.search(space, question, word_cap)
            usage = Counter(self._memory.take_usage(space))
            ingestion_seconds = None
            if index == 0:
                usage.update(adding_usage)
                ingestion_seconds = adding_seconds + reading
            effort = Effort(ingestion_seconds=ingestion_seconds, search_seconds=seconds, **usage)
            yield Built(self.packet_of(items, turns, word_cap), effort)

    def add(self, space: str, turns: Sequence[Turn], word_cap: int) -> float:
        """Returns the seconds that it took."""
        _, adding = self._call(lambda: self._memory.add(space, turns), self.stop)
        _, reading = self._call(lambda: self._memory.read_for_cap(space, word_cap), self.stop)
        return adding + reading

    def search(self, space: str, question: Question, word_cap: int) -> tuple[Sequence[Item], float]:
        items, seconds = self._call(lambda: self._memory.search(space, question, word_cap), self.stop)
        return [Item(sources=item.sources) for item in items] if self.shows_originals else items, seconds

    def packet_of(self, items: Sequence[Item], turns: Sequence[Turn], word_cap: int) -> Packet:
        try:
            return packet_from(items, turns, word_cap if self.capped else None)
        except InputError as error:
            raise ArmError(f"{self.name} failed (bad_reply): {error} Run `revbench checkarm`.") from None

    def delete(self, space: str) -> None:
        self._call(lambda: self._memory.delete(space), Event())

    @contextmanager
    def temporary_space(self) -> Iterator[str]:
        space = new_space()
        try:
            yield space
        finally:
            with suppress(ArmError):
                self.delete(space)

    def close(self) -> None:
        """A later call connects again."""
        with self._connecting:
            if self._connected:
                self._connected.close()
            self._connected = None

    @property
    def _memory(self) -> OutsideMemory:
        with self._connecting:
            self._connected = self._connected or self._connect()
            return self._connected

    def _call(self, send: Callable[[], T], stop: Event) -> tuple[T, float]:
        """The reply, and the seconds that its attempts took."""
        call = Call("recall", None)
        try:
            _ = self._memory  # Starting a memory can take seconds, which are no part of a call.
            return self._caller.make(call, send, stop), call.seconds
        except InputError as error:
            raise ArmError(f"{self.name} cannot be used. {error}") from None
        except ServiceError as error:
            raise ArmError(f"{self.name} failed ({error.kind}): {error}") from None
