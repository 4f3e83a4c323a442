"""The author's view of one history, with all that a reader must not see."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from trials.core.memory.built_in import Tag, arms_for
from trials.core.memory.history import Decision, Message, Thread
from trials.core.memory.packet import DEFAULT_WORD_CAP, Packet
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.corpus import DecisionKey, Label, unmet_needs
from trials.core.tasks.revision.solver import NoSolutionError, explain, solve, why_unscorable
from trials.models import Exposure, History, User
from trials.services.corpora import packets
from trials.services.keys import showing


class Working(NamedTuple):
    decision: Decision
    is_target: bool
    stated: DecisionKey
    solved: DecisionKey | None
    steps: list[str]


class ArmView(NamedTuple):
    arm: Tag
    packet: Packet
    # Each group that a citation needs and the packet lacks.
    lost: list[tuple[str, ...]]


class Entry(NamedTuple):
    position: int
    message: Message | None
    # Whether the pair diverges here, and if so what the matched history has instead.
    diverges: bool = False
    other: Message | None = None
    label: Label | None = None


class BenchView(NamedTuple):
    history: core.History
    unscorable: str | None
    workings: list[Working]
    arms: list[ArmView]
    matched: core.History | None
    divergence: list[int]

    def entries(self) -> Iterator[Entry]:
        """Of a thread, only the messages that concern either history of the pair."""
        messages = self.history.public.messages
        if isinstance(messages, Thread):
            yield from self._entries_of_a_thread(messages)
            return
        others = self.matched.public.messages if self.matched else ()
        diverging = set(self.divergence)
        for position, (message, other) in enumerate(zip_longest(messages, others)):
            if position in diverging:
                yield Entry(position, message, diverges=True, other=other)
            elif message is not None:
                yield Entry(position, message)

    def _entries_of_a_thread(self, thread: Thread) -> Iterator[Entry]:
        labels = {label.id: label for label in self.history.sealed.records}
        others = self.matched.public.messages if self.matched else ()
        concerned = {thread.positions[name] for name in self.history.sealed.labelled_with_context()}
        for position in sorted(concerned.union(place for place in self.divergence if place < len(thread))):
            message = thread[position]
            diverges = position in self.divergence
            other = others.message(message.id or "") if diverges and isinstance(others, Thread) else None
            yield Entry(position, message, diverges, other, labels.get(message.id or ""))


def inspect(*, author: User, row: History, source: Exposure.Source) -> BenchView:
    history = showing.open_history(author=author, row=row, source=source)
    matched_row = row.matched()
    matched = showing.open_history(author=author, row=matched_row, source=source) if matched_row else None
    stored = packets.packets_for(
        histories=[row], arms=arms_for(history.public.style).values(), word_cap=DEFAULT_WORD_CAP
    )
    return BenchView(
        history=history,
        unscorable=why_unscorable(history),
        workings=_workings(history),
        arms=[_arm_view(history, packet.method, packet.value) for packet in stored.values()],
        matched=matched,
        divergence=core.divergence(history, matched) if matched else [],
    )


def _workings(history: core.History) -> list[Working]:
    sealed = history.sealed
    try:
        solutions = solve(history.labelled, sealed.logic)
    except NoSolutionError:
        solutions = {}
    workings = []
    for decision in history.public.decisions:
        solution = solutions.get(decision.id)
        solved, steps = (solution.key, explain(solution, sealed.logic)) if solution else (None, [])
        workings.append(Working(decision, decision.id == sealed.target, sealed.key[decision.id], solved, steps))
    return workings


def _arm_view(history: core.History, arm: Tag, packet: Packet) -> ArmView:
    held = history.sealed.logic.understood(packet.record_ids)
    lost = {group for key in history.sealed.key.values() for group in unmet_needs(key, held)}
    return ArmView(arm, packet, sorted(lost))
