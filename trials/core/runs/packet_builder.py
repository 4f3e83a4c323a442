"""The one packet builder, and the arm through which it calls an outside memory.

Runs, locks, checks, `retrieval` and `evaluate` all get their packets from `build_packets`.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from threading import Event, Lock
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from trials.core.errors import InputError, ServiceError
from trials.core.memory.arm import Arm, ArmError, PacketArm
from trials.core.memory.effort import Built, Effort
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import new_space, original_messages, packet_from, question_of, turns_of
from trials.core.memory.packet import Packet, with_answer_form
from trials.core.runs.calling import Caller, Throttle
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory, Used
from trials.core.runs.spending import WAYS, Account, added, scaled
from trials.core.runs.trace import Call

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Reading(NamedTuple):
    """What a memory is given to read, and all that it is then asked."""

    # Loaded only if they are needed.
    turns: Callable[[], Sequence[Turn]]
    # In the revision task, the histories on one thread. Otherwise bare questions.
    asked: Sequence[PublicHistory | Question]


def reading_of(on_one_thread: Sequence[PublicHistory]) -> Reading:
    return Reading(partial(turns_of, on_one_thread[0]), on_one_thread)


class Space(NamedTuple):
    """One thread, history, conversation or user's source of a dataset, before it is loaded."""

    # What the packet for each of its questions is stored under.
    keys: Sequence[str]
    # Loads it, with its questions in the order of `keys`.
    read: Callable[[], Reading]
    has_turns: bool = True


def as_question(asked: PublicHistory | Question) -> Question:
    return asked if isinstance(asked, Question) else question_of(asked)


def build_packets(arm: Arm, reading: Reading, word_caps: Sequence[int], space: str = "") -> dict[int, list[Built]]:
    """Make a packet for each cap and question.

    Args:
        arm: Any arm that needs no key.
        reading: What it reads and is asked.
        word_caps: An outside memory reads once for all of these.
        space: For an outside memory, a space that the caller will delete. By default it gets a temporary one.

    Returns:
        By cap, the packets in the order of the questions.
    """
    if not isinstance(arm, OutsideArm):
        return _selected(arm, reading, word_caps)
    with nullcontext(space) if space else arm.temporary_space() as name:
        return _remembered(arm, name, reading, word_caps)


def _selected(arm: Arm, reading: Reading, word_caps: Sequence[int]) -> dict[int, list[Built]]:
    """For an arm that picks messages. It is given a conversation as a history with no decisions."""
    turns = reading.turns() if any(isinstance(asked, Question) for asked in reading.asked) else ()
    # An arm keeps its index for as long as it is given the very same tuple of messages.
    messages = tuple(turn.message for turn in turns)

    def packet_for(asked: PublicHistory | Question, cap: int) -> Packet:
        if isinstance(asked, PublicHistory):
            return arm.packet_for(asked, cap)
        kept = arm.select(PublicHistory(asked.text, 0, (), messages), cap) if messages else ()
        return original_messages(kept, messages, cap if arm.capped else None)

    return {cap: [Built(packet_for(asked, cap), None) for asked in reading.asked] for cap in word_caps}


def _remembered(arm: "OutsideArm", space: str, reading: Reading, word_caps: Sequence[int]) -> dict[int, list[Built]]:
    """Filling the space counts toward the effort of every cap, so that each shows what it would have taken alone."""
    turns = reading.turns()
    adding = arm.fill(space, turns)
    built: dict[int, list[Built]] = {}
    for cap in word_caps:
        for_the_cap = arm.read_for_cap(space, cap)
        for asked in reading.asked:
            items, searching = arm.search(space, as_question(asked), cap)
            packet = arm.packet_of(items, turns, cap)
            if isinstance(asked, PublicHistory):
                packet = with_answer_form(packet, asked)
            effort = (
                _effort(searching) if cap in built else _first_effort(adding, for_the_cap, searching, cap, word_caps)
            )
            built.setdefault(cap, []).append(Built(packet, effort))
    efforts = [one.effort for own in built.values() for one in own if one.effort]
    if turns and not any(effort.usage for effort in efforts) and (unknown := arm.memory.unreported()):
        for own in built.values():
            own[0] = own[0]._replace(effort=replace(own[0].effort or Effort(), usage=unknown))
    return built


class OutsideArm(PacketArm):
    """Calls an outside memory as its settings say. Whatever goes wrong is an `ArmError` that names the memory."""

    def __init__(
        self,
        name: str,
        settings: MemorySettings,
        version: Callable[[], str],
        connect: Callable[[], OutsideMemory],
    ) -> None:
        """`version` and `connect` wait until they are needed, since either may load the memory's package."""
        self.name = name
        self.settings = settings
        self._version = version
        self._connect = connect
        self._connected: OutsideMemory | None = None
        self._connecting = Lock()
        self._caller = Caller(settings.retries, Throttle(settings.concurrency))
        self._can_delete = True
        # Ends any wait for a rate limit or a retry, with `StoppedError`.
        self.stop = Event()
        # Also ends the filling of a space, before its next batch.
        self.withdrawn = Event()
        # A run puts its own here before the first call.
        self.account = Account()

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        return self._version()

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        return build_packets(self, reading_of([public]), [word_cap])[word_cap][0].packet

    def fill(self, space: str, turns: Sequence[Turn]) -> Used:
        return self._step(space, lambda: self.memory.add(space, turns))[1]

    def read_for_cap(self, space: str, word_cap: int) -> Used:
        return self._step(space, lambda: self.memory.read_for_cap(space, word_cap))[1]

    def search(self, space: str, question: Question, word_cap: int) -> tuple[Sequence[Item], Used]:
        items, used = self._step(space, lambda: self.memory.search(space, question, word_cap))
        return [Item(sources=item.sources) for item in items] if self.settings.shows_originals else items, used

    def packet_of(self, items: Sequence[Item], turns: Sequence[Turn], word_cap: int) -> Packet:
        try:
            return packet_from(items, turns, word_cap if self.capped else None)
        except InputError as error:
            raise ArmError(f"{self.name} failed (bad_reply): {error}") from None

    def delete(self, space: str) -> None:
        """Once one space could not be deleted, the others get one attempt each, so that they hold nothing up."""
        caller = self._caller if self._can_delete else Caller(0, self._caller.throttle)
        try:
            with self._naming_failures():
                caller.make(Call("recall", None), lambda: self.memory.delete(space), Event())
        except ArmError as error:
            if self._can_delete:
                logger.warning("The space %s could not be deleted, and later ones may stay too. %s", space, error)
            self._can_delete = False
            raise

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
    def memory(self) -> OutsideMemory:
        with self._connecting:
            if self._connected is None:
                with self._naming_failures():
                    self._connected = self._connect()
            self._connected.account = self.account
            self._connected.stop = self.stop
            self._connected.withdrawn = self.withdrawn
            return self._connected

    def _step(self, space: str, send: Callable[[], T]) -> tuple[T, Used]:
        """The retries start afresh whenever a long `add` has got further, so they are for each of its batches."""
        memory = self.memory  # Starting a memory can take seconds, which are no part of a call.
        call = Call("recall", None)
        memory.require_going_on()
        with self._naming_failures():
            while True:
                before = memory.progress(space)
                try:
                    reply = self._caller.make(call, send, self.stop)
                    break
                except ServiceError as error:
                    if not (self.settings.retries and error.is_transient and memory.progress(space) > before):
                        raise
        used = memory.take_used(space)
        used.seconds = max(0, call.seconds - sum(one.waited for one in used.model_calls))
        return reply, used

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise ArmError(f"{self.name} cannot be used. {error}") from None
        except ServiceError as error:
            raise ArmError(f"{self.name} failed ({error.kind}): {error}") from None


def _effort(searching: Used, *before: Used) -> Effort:
    steps = (*before, searching)
    tokens = added(*(step.tokens for step in steps))
    counts = {way: [used[way] for used in tokens.values() if way in used] for way in WAYS}
    input_tokens, output_tokens = (round(sum(counts[way])) if counts[way] else None for way in WAYS)
    return Effort(
        ingestion_seconds=sum(step.seconds for step in before) if before else None,
        search_seconds=searching.seconds,
        calls=sum(step.calls for step in steps),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cut_off_replies=sum(step.cut_off_replies for step in steps),
        usage=tokens,
        model_calls=tuple(searching.model_calls),
    )


def _first_effort(adding: Used, reading: Used, searching: Used, cap: int, word_caps: Sequence[int]) -> Effort:
    """Of a cap's first packet. The caps share the price of filling the space, and the first of them has its trace."""
    usage = added(scaled(adding.tokens, 1 / len(word_caps)), reading.tokens, searching.tokens)
    traced = (adding, reading, searching) if cap == word_caps[0] else (reading, searching)
    model_calls = tuple(call for step in traced for call in step.model_calls)
    return replace(_effort(searching, adding, reading), usage=usage, model_calls=model_calls)
