"""Builds packets, and wraps an outside memory as an arm.

Runs, locks, checks, `retrieval` and `evaluate` all get their packets from `build_packets`. A model that searches for
itself starts from an empty one, and gets the rest from a `LiveSpace`.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from threading import Event, Lock
from typing import NamedTuple, Self, TypeVar

from msgspec.structs import replace

from trials.core.errors import InputError, ServiceError
from trials.core.memory.arm import Arm, ArmError, PacketArm, RankingArm
from trials.core.memory.effort import Built, Effort
from trials.core.memory.history import Indexed, PublicHistory
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import (
    ids_behind_items,
    messages_of,
    new_space,
    original_messages,
    packet_from,
    question_of,
    turns_of,
)
from trials.core.memory.packet import Packet, with_answer_form
from trials.core.memory.search import AGENT, Search, in_turn, queries_for, with_places
from trials.core.runs.calling import Caller, Throttle
from trials.core.runs.memory_kinds import MEMORY_KINDS, MemorySettings
from trials.core.runs.outside_memory import OutsideMemory, Used
from trials.core.runs.spending import TOKEN_KEYS, Account, added, scaled
from trials.core.runs.trace import Call

T = TypeVar("T")

logger = logging.getLogger(__name__)

_HARMLESS_QUERY = "weather"
_KINDS_A_QUERY_CAN_CAUSE = ("rejected", "too_large", "bad_reply", "server_error")
# A line of a thread or a conversation has a date, a speaker and some text, so a cap holds only so many.
_FEWEST_WORDS = 4
_SPARE_RESULTS = 40
# The built-in arms' caches are not thread-safe.
_ranking = Lock()


class Reading(NamedTuple):
    """What a memory is given to read, and all that it is then asked."""

    # Loads the turns on demand.
    turns: Callable[[], Sequence[Turn]]
    # In the revision task, the histories on one thread. Otherwise bare questions.
    asked: Sequence[PublicHistory | Question]


def reading_of(on_one_thread: Sequence[PublicHistory]) -> Reading:
    return Reading(partial(turns_of, on_one_thread[0]), on_one_thread)


class Space(NamedTuple):
    """One thread, history, conversation or user's source of a dataset, before it is loaded."""

    # The storage key of each question's packet.
    keys: Sequence[str]
    # Loads the space, with its questions in the order of `keys`.
    read: Callable[[], Reading]
    has_turns: bool = True


def build_packets(arm: Arm, reading: Reading, word_caps: Sequence[int], space: str = "") -> dict[int, list[Built]]:
    """Make a packet for each cap and question.

    Args:
        arm: Any arm that does not need the answer key.
        reading: What the arm reads and is asked.
        word_caps: An outside memory reads once for all of these.
        space: For an outside memory, a space that the caller will delete. By default it gets a temporary one.

    Returns:
        By cap, the packets in the order of the questions.
    """
    if arm.search == AGENT:
        return {cap: [Built(for_the_reader(Packet(0, ()), one), None) for one in reading.asked] for cap in word_caps}
    if not isinstance(arm, OutsideArm):
        return _from_selecting_arm(arm, reading, word_caps)
    with nullcontext(space) if space else arm.temporary_space() as name:
        return _from_memory(arm, name, reading, word_caps)


def for_the_reader(packet: Packet, asked: PublicHistory | Question) -> Packet:
    return packet if isinstance(asked, Question) else with_answer_form(packet, asked)


def _from_selecting_arm(arm: Arm, reading: Reading, word_caps: Sequence[int]) -> dict[int, list[Built]]:
    """Build the packets of an arm that selects messages. It gets a conversation as a history with no decisions."""
    turns = reading.turns() if any(isinstance(asked, Question) for asked in reading.asked) else ()
    # Build this tuple once: an arm caches its index for as long as it is given the same object.
    messages = tuple(turn.message for turn in turns)

    def packet_for(asked: PublicHistory | Question, cap: int) -> Packet:
        if isinstance(asked, PublicHistory):
            return arm.packet_for(asked, cap)
        kept = arm.select(PublicHistory(asked.text, 0, (), messages), cap) if messages else ()
        return original_messages(kept, messages, cap if arm.capped else None)

    return {cap: [Built(packet_for(asked, cap), None) for asked in reading.asked] for cap in word_caps}


def _from_memory(arm: "OutsideArm", space: str, reading: Reading, word_caps: Sequence[int]) -> dict[int, list[Built]]:
    """Fill the space once and search it at each cap. Each cap's effort includes the filling, as if it ran alone."""
    turns = reading.turns()
    adding = arm.fill(space, turns)
    built: dict[int, list[Built]] = {}
    for cap in word_caps:
        for_the_cap = arm.read_for_cap(space, cap)
        for asked in reading.asked:
            packet, searching = arm.answer(space, turns, asked, cap)
            if cap in built:
                effort = _effort(searching)
            else:
                effort = _first_effort(adding, for_the_cap, searching, cap, word_caps)
            built.setdefault(cap, []).append(Built(packet, effort))
    efforts = [one.effort for own in built.values() for one in own if one.effort]
    if turns and not any(effort.usage for effort in efforts) and (unknown := arm.memory.unreported()):
        for own in built.values():
            own[0] = own[0]._replace(effort=replace(own[0].effort or Effort(), usage=unknown))
    return built


class OutsideArm(PacketArm):
    """An arm that calls an outside memory. Every failure is raised as an `ArmError` that names the memory."""

    def __init__(
        self,
        name: str,
        settings: MemorySettings,
        version: Callable[[], str],
        connect: Callable[[], OutsideMemory],
    ) -> None:
        """`version` and `connect` are called lazily, since either may import the memory's package."""
        self.name = name
        self.settings = settings
        self.is_searchable = "search" in MEMORY_KINDS[settings.kind].keys if settings.kind in MEMORY_KINDS else True
        self._version = version
        self._connect = connect
        self._connected: OutsideMemory | None = None
        self._connecting = Lock()
        self._caller = Caller(settings.retries, Throttle(settings.concurrency))
        self._can_delete = True
        # When set, any wait for a rate limit or a retry ends with `StoppedError`.
        self.stop = Event()
        # Set when an admin takes the memory out of use. The filling of a space then stops before its next batch.
        self.withdrawn = Event()
        # A run replaces this with its own account before the first call.
        self.account = Account()

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        return self._version()

    def searching(self, search: Search) -> Self:
        return super().searching(self.settings.search or search)

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        return build_packets(self, reading_of([public]), [word_cap])[word_cap][0].packet

    def fill(self, space: str, turns: Sequence[Turn]) -> Used:
        return self._call_memory(space, lambda: self.memory.add(space, turns))[1]

    def read_for_cap(self, space: str, word_cap: int) -> Used:
        return self._call_memory(space, lambda: self.memory.read_for_cap(space, word_cap))[1]

    def answer(
        self, space: str, turns: Sequence[Turn], asked: PublicHistory | Question, word_cap: int
    ) -> tuple[Packet, Used]:
        """Search a filled space as this arm is searched, and return the packet and what the searches took."""
        if isinstance(asked, Question):
            items, used = self.ask(space, asked, word_cap)
            return self.packet_of(items, turns, word_cap), used
        queries = queries_for(asked, self.search)
        replies = [self.ask(space, replace(question_of(asked), text=query), word_cap) for query in queries]
        results = [items for items, _ in replies]
        merged = results[0]
        if len(results) > 1:
            merged = list(in_turn((Item(item.text, tuple(item.sources)) for item in items) for items in results))
        packet = with_answer_form(self.packet_of(merged, turns, word_cap), asked)
        if asked.style == "thread" and self.is_searchable:
            packet = with_places(packet, queries, ids_behind_items(results, turns))
        return packet, sum((used for _, used in replies), Used())

    def ask(self, space: str, question: Question, word_cap: int) -> tuple[Sequence[Item], Used]:
        items, used = self._call_memory(space, lambda: self.memory.search(space, question, word_cap))
        used.searches["found" if any(item.text.strip() or item.sources for item in items) else "empty"] += 1
        return [Item(sources=item.sources) for item in items] if self.settings.shows_originals else items, used

    def packet_of(self, items: Sequence[Item], turns: Sequence[Turn], word_cap: int) -> Packet:
        try:
            return packet_from(items, turns, word_cap if self.capped else None)
        except InputError as error:
            raise ArmError(f"{self.name} failed (bad_reply): {error}", "bad_reply") from None

    def delete(self, space: str) -> None:
        """Delete a space. After one failure, later deletions are not retried, so that they cause no delay."""
        caller = self._caller if self._can_delete else Caller(0, self._caller.throttle)
        try:
            with self._as_arm_errors():
                caller.make(Call("recall", None), lambda: self.memory.delete(space), Event())
        except ArmError as error:
            if self._can_delete:
                logger.warning("The space %s could not be deleted, and later ones may stay too. %s", space, error)
            self._can_delete = False
            raise

    @contextmanager
    def temporary_space(self) -> Iterator[str]:
        self.memory  # noqa: B018  A memory that cannot be loaded has no space to delete.
        space = new_space()
        try:
            yield space
        finally:
            with suppress(ArmError):
                self.delete(space)

    def close(self) -> None:
        """Disconnect from the memory. A later call reconnects."""
        with self._connecting:
            if self._connected:
                self._connected.close()
            self._connected = None

    @property
    def memory(self) -> OutsideMemory:
        with self._connecting:
            if self._connected is None:
                with self._as_arm_errors():
                    self._connected = self._connect()
            self._connected.account = self.account
            self._connected.stop = self.stop
            self._connected.withdrawn = self.withdrawn
            return self._connected

    def _call_memory(self, space: str, send: Callable[[], T]) -> tuple[T, Used]:
        """Call `send`, and return its reply and usage. The retry count resets whenever a long `add` makes progress."""
        memory = self.memory  # Connect first: it can take seconds, which must not count toward the call.
        call = Call("recall", None)
        memory.require_going_on()
        with self._as_arm_errors():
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
    def _as_arm_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise ArmError(f"{self.name} cannot be used. {error}") from None
        except ServiceError as error:
            raise ArmError(f"{self.name} failed ({error.kind}): {error}", error.kind) from None


class LiveSpace:
    """A space that stays filled while models search it. Any thread may search, and they take turns."""

    def __init__(self, arm: Arm, name: str, turns: Sequence[Turn]) -> None:
        self.arm = arm
        self.name = name
        self.turns = Indexed(turns)
        self._lock = Lock() if isinstance(arm, OutsideArm) else _ranking
        self._adding = Used()

    def fill(self) -> None:
        if not isinstance(self.arm, OutsideArm):
            self.find(Question(_HARMLESS_QUERY), 1)  # The first search builds the index.
            return
        self._adding = self.arm.fill(self.name, self.turns)
        if self.turns and not self._adding.tokens:
            self._adding.tokens = self.arm.memory.unreported()

    def find(self, question: Question, word_cap: int) -> tuple[Sequence[Item] | ArmError, Used]:
        """Search, and return the items or else the error, if only this query fails. Raise if the memory is at fault."""
        with self._lock:
            if not isinstance(self.arm, OutsideArm):
                assert isinstance(self.arm, RankingArm)
                asked = PublicHistory(question.text, 0, (), messages_of(self.turns))
                best = self.arm.ranking(asked)[: word_cap // _FEWEST_WORDS + _SPARE_RESULTS] if self.turns else ()
                return [Item("", (self.turns[position].key,)) for position in best], Used()
            try:
                return self.arm.ask(self.name, question, word_cap)
            except ArmError as error:
                if error.kind not in _KINDS_A_QUERY_CAN_CAUSE:
                    raise
                _, used = self.arm.ask(self.name, replace(question, text=_HARMLESS_QUERY), word_cap)
                used.searches = Counter(failed=1)
                return error, used

    def effort(self, searching: Used, share: float, *, is_first: bool) -> Effort | None:
        """Return a trial's effort. It pays a `share` of the filling, whose time and calls go to the first trial."""
        if not isinstance(self.arm, OutsideArm):
            return None
        effort = _effort(searching, self._adding) if is_first else _effort(searching)
        calls = (*self._adding.model_calls * is_first, *searching.model_calls)
        return replace(effort, usage=added(scaled(self._adding.tokens, share), searching.tokens), model_calls=calls)

    def delete(self) -> None:
        with self._lock:
            if isinstance(self.arm, OutsideArm):
                self.arm.delete(self.name)
            messages_of(self.turns).results.clear()  # The indexes refer back to the messages.


def _effort(searching: Used, *before: Used) -> Effort:
    steps = (*before, searching)
    tokens = added(*(step.tokens for step in steps))
    counts = {key: [used[key] for used in tokens.values() if key in used] for key in TOKEN_KEYS}
    input_tokens, output_tokens = (round(sum(counts[key])) if counts[key] else None for key in TOKEN_KEYS)
    return Effort(
        ingestion_seconds=sum(step.seconds for step in before) if before else None,
        search_seconds=searching.seconds,
        calls=sum(step.calls for step in steps),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cut_off_replies=sum(step.cut_off_replies for step in steps),
        usage=tokens,
        model_calls=tuple(searching.model_calls),
        searches=searching.searches.total(),
        empty_searches=searching.searches["empty"],
        failed_searches=searching.searches["failed"],
    )


def _first_effort(adding: Used, reading: Used, searching: Used, cap: int, word_caps: Sequence[int]) -> Effort:
    """Return the effort of a cap's first packet. All caps share the cost of filling, and the first holds its trace."""
    usage = added(scaled(adding.tokens, 1 / len(word_caps)), reading.tokens, searching.tokens)
    traced = (adding, reading, searching) if cap == word_caps[0] else (reading, searching)
    model_calls = tuple(call for step in traced for call in step.model_calls)
    return replace(_effort(searching, adding, reading), usage=usage, model_calls=model_calls)
