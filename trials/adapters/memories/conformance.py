"""Checks that an arm or an outside memory is fit to be compared with others."""

import copy
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from msgspec.structs import replace

from trials.core.memory.arm import Arm
from trials.core.memory.built_in import build_packet
from trials.core.memory.history import Message, PublicHistory, ThreadHistory
from trials.core.memory.interface import Item
from trials.core.memory.items import PrebuiltArm, question_of, require_keys_and_not_ids, turns_of
from trials.core.memory.packet import Packet
from trials.core.runs.packet_builder import OutsideArm

# A planted fact gets so few other messages that a memory need leave nothing out.
_MESSAGES_BESIDE_THE_FACT = 3
_ISOLATED = "No space gives another's keys, or a fact that was planted in another."
_FACT_LEAKED = "A fact that was planted in one space came back from another."
_KEYS_LEAKED = "A search named sources that were not added to its space."

# Whether an arm is isolated, ingested and repeatable. None if another fault prevents the check.
_Results = tuple[bool | None, bool | None, bool | None]


class Outcome(NamedTuple):
    check: str
    # None if the check cannot be made on this arm.
    passed: bool | None
    detail: str


def _outcome(check: str, passed: bool | None, if_passed: str, if_failed: str) -> Outcome:
    if passed is None:
        return Outcome(check, None, "Another fault leaves this check nothing to go on.")
    return Outcome(check, passed, if_passed if passed else if_failed)


def _ingestion(passed: bool | None, patience: float) -> Outcome:
    return _outcome(
        "ingestion",
        passed,
        f"A search straight after adding finds all that one {patience:g} s later does.",
        f"A search straight after adding found nothing, or not what one {patience:g} s later did.",
    )


def _repeatability(passed: bool | None) -> Outcome:
    return _outcome(
        "repeatability",
        passed,
        "The same history gives the same packet again.",
        "The same history gave another packet the second time.",
    )


class _Space:
    """One history in one space of the memory."""

    def __init__(self, arm: OutsideArm, public: PublicHistory, word_cap: int, spaces: ExitStack) -> None:
        self._arm = arm
        self._public = public
        self._word_cap = word_cap
        self._turns = turns_of(public)
        self._name = spaces.enter_context(arm.temporary_space())
        self.leaked = False
        arm.fill(self._name, self._turns)

    def search(self, query: str | None = None) -> list[Item]:
        """Search the space. A source from any other space is dropped, and noted as a leak."""
        question = question_of(self._public)
        own = {turn.key for turn in self._turns}
        items, _ = self._arm.ask(self._name, replace(question, text=query or question.text), self._word_cap)
        require_keys_and_not_ids(items, self._turns)
        self.leaked |= any(key not in own for item in items for key in item.sources)
        return [Item(item.text, [key for key in item.sources if key in own]) for item in items]

    def packet(self, items: Sequence[Item]) -> Packet:
        return self._arm.packet_of(items, self._turns, self._word_cap)


def _check_memory(
    arm: OutsideArm, one: PublicHistory, other: PublicHistory, word_cap: int, patience: float
) -> Iterator[Outcome]:
    code = f"KX{secrets.randbelow(900_000) + 100_000}"
    project = one.decisions[0].project
    with closing(arm), ExitStack() as spaces:
        space = _Space(arm, one, word_cap, spaces)
        first = space.search()
        first_by_word = [] if first else space.search(project)
        time.sleep(patience)
        settled = space.search()
        # A memory that matches only exact phrases finds nothing for a whole question. It is then asked for one word.
        needs_phrases = bool(first_by_word) and not settled
        query, locker = (project, "locker") if needs_phrases else (None, None)
        if needs_phrases:
            first, settled = first_by_word, space.search(query)
        twin = _Space(arm, one, word_cap, spaces)
        planted = _Space(arm, _locker_history(other, code), word_cap, spaces)
        unplanted = _Space(arm, _locker_history(other, None), word_cap, spaces)
        time.sleep(patience)
        space.search(query)
        again = twin.packet(twin.search(query))
        is_recalled = code in planted.packet(planted.search(locker)).as_text()
        is_leaked = any(code in item.text for item in unplanted.search(locker))
    isolated = not is_leaked and not any(each.leaked for each in (space, twin, planted, unplanted))
    packet = space.packet(settled)
    yield _outcome("isolation", isolated, _ISOLATED, _FACT_LEAKED if is_leaked else _KEYS_LEAKED)
    yield _ingestion(_is_complete(first, settled), patience)
    yield _memory_repeatability(packet, again, isolated)
    yield Outcome("cap", packet.words <= word_cap, f"The bench kept {packet.words} words of {word_cap}.")
    told = f"Told that a locker's code is {code}"
    yield _outcome("planted fact", is_recalled, f"{told}, it gives that back.", f"{told}, it did not give that back.")
    if needs_phrases:
        yield Outcome("questions", None, 'It finds a word, but nothing for a question. So it suits search = "agent".')
    if packet.messages:
        yield Outcome("own words", None, "It gives no text, so a reader gets the original messages.")
    if not packet.names_sources:
        yield Outcome("sources", None, "It names none, so it can earn pair_correct but never primary.")
    elif not all(item.names_sources for item in packet.items):
        yield Outcome("sources", None, "Some items name none. What only they tell of counts as not retrieved.")


def _locker_history(public: PublicHistory, code: str | None) -> PublicHistory:
    """Return a short history that asks for a code. The fact is a valid note, so that no label filter drops it."""
    project = public.decisions[0].project
    text = f"The code of the {project} locker is {code}." if code else f"The {project} team has a locker."
    if isinstance(public, ThreadHistory):
        note = replace(public.messages[-1], text=text)
        messages = list(public.messages[:-1][-_MESSAGES_BESIDE_THE_FACT:])
    else:
        note = Message(id="E01", type="note", scope=(project,), effective_at=public.cutoff, text=text)
        messages = [message for message in public.messages if message.id is None][:_MESSAGES_BESIDE_THE_FACT]
    return replace(public, question=f"What is the code of the {project} locker?", messages=(*messages, note))


def _is_complete(first: Sequence[Item], settled: Sequence[Item]) -> bool:
    """Return whether the first search found all that the later did. Wording may vary, so compare sources or counts."""

    def sources(items: Sequence[Item]) -> set[str]:
        return {key for item in items for key in item.sources}

    def found(items: Sequence[Item]) -> int:
        return sum(bool(item.text.strip() or item.sources) for item in items)

    if sources(settled):
        return sources(first) == sources(settled)
    return 0 < found(settled) <= found(first)


def _memory_repeatability(packet: Packet, again: Packet, isolated: bool) -> Outcome:
    if isolated and packet.items and again.items and packet != again:
        changed = "It reworded or reordered its items" if packet.record_ids == again.record_ids else "Its items changed"
        return Outcome("repeatability", True, f"{changed} between two searches. That is no failure, but adds noise.")
    return _repeatability(packet == again if isolated else None)


def check_arm(arm: Arm, histories: Sequence[PublicHistory], word_cap: int, patience: float) -> Iterator[Outcome]:
    """Yield each check's outcome. `patience` is the seconds to wait for any ingestion in the background."""
    one = histories[0]
    other = next((history for history in histories if history != one), one)
    if isinstance(arm, PrebuiltArm):
        unknown = "A file cannot show how its packets were made."
        yield from (Outcome(check, None, unknown) for check in ("isolation", "ingestion", "repeatability"))
        yield _check_cap(arm, histories, [word_cap])
        return
    if isinstance(arm, OutsideArm):
        yield from _check_memory(arm, one, other, word_cap, patience)
        return
    isolated, ingested, repeatable = _check_local_arm(arm, one, other, word_cap, patience)
    yield _outcome(
        "isolation",
        isolated,
        "Another history changes nothing that is kept of this one.",
        "What it kept of one history changed once it had read another.",
    )
    yield _ingestion(ingested, patience)
    yield _repeatability(repeatable)
    yield _check_cap(arm, [one, other], [word_cap, max(1, word_cap // 8)])


def _check_local_arm(arm: Arm, one: PublicHistory, other: PublicHistory, cap: int, patience: float) -> _Results:
    untouched = copy.copy(arm)
    first = build_packet(arm, one, cap)
    time.sleep(patience)
    settled = build_packet(arm, one, cap)
    again = build_packet(arm, one, cap)
    if again != settled:
        return None, None, False
    after_one = build_packet(arm, other, cap)
    isolated = build_packet(arm, one, cap) == again and build_packet(untouched, other, cap) == after_one
    return isolated, first == settled, True


def _check_cap(arm: Arm, histories: Sequence[PublicHistory], caps: Sequence[int]) -> Outcome:
    if not arm.capped:
        return Outcome("cap", None, "This control is uncapped.")
    sizes = [(build_packet(arm, history, cap).words, cap) for history in histories for cap in caps]
    words, cap = max(sizes, key=lambda size: size[0] - size[1])
    return Outcome("cap", words <= cap, f"The fullest packet has {words} words of {cap}.")
