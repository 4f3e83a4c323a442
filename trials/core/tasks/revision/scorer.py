"""Score answers to one history under one packet. A score says what failed, and never what the key holds."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import arms_for
from trials.core.memory.history import PublicHistory, Style, ThreadHistory, stamped
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import Answer, DecisionAnswer, FormatError, parse_answer
from trials.core.tasks.revision.corpus import (
    DecisionKey,
    History,
    Logic,
    evidence_share,
    minimal_needs,
    surplus,
    unmet_needs,
)
from trials.core.tasks.revision.solver import answer_from, ids_behind, ids_in_reach, ids_that_count, why_unscorable

# Raise this when any answer's score would change, and add a class to `SCORERS`. Computed tables are keyed by it.
# Version 3 scores answers as version 2 does, so it has no class. It changed verdicts on arms with many errors.
SCORER_VERSION = 3

OUTCOMES = ("primary", "target", "control", "action_only", "support_in_packet")

Failure = Literal["action", "option", "premises", "unresolved", "support_set", "not_in_packet"]
# The last three apply to a memory's own words. A scorer gives "unattributed", and a report may refine it.
Cause = Literal["retrieval", "misapplied", "miscited", "rewriting", "reader", "unattributed"]
CAUSES_ON_ITEMS: tuple[Cause, ...] = ("rewriting", "reader", "unattributed")
# "lost" is a needed record that never reached the packet.
CitationRole = Literal["cited", "surplus", "missing", "lost"]

FAILURE_MEANINGS: dict[Failure, str] = {
    "action": "The action is not the one that the full history gives.",
    "option": "The option is not the one that the policy gives.",
    "premises": "The decisive premises are not the right set, or one is listed twice.",
    "unresolved": "The unresolved premises are not the right set, or one is listed twice.",
    "support_set": "The citation lacks a needed record, adds one that is not allowed, or repeats one.",
    "not_in_packet": "A cited id is not in the packet that was shown.",
}
CAUSE_MEANINGS: dict[Cause, str] = {
    "retrieval": "Even a perfect reader could not prove this decision from this packet, or the messages behind it.",
    "misapplied": "The packet held enough, but the policy was not applied to it rightly.",
    "miscited": "The decision is right, but the cited records do not show it.",
    "rewriting": "The model failed on the memory's own words, and was right on the messages behind them.",
    "reader": "The messages behind the memory's words held enough, and the model failed on those too.",
    "unattributed": "The memory used its own words, and nothing shows whether it or the reader was at fault.",
}


class DecisionScore(msgspec.Struct, frozen=True, gc=False):
    decision_id: str
    grounded: bool
    failures: tuple[Failure, ...]
    cause: Cause | None


class Score(msgspec.Struct, frozen=True, gc=False):
    """Each outcome is 0 or 1, or None if the history is unscorable. A packet of items has no `support_in_packet`."""

    scorable: bool
    format_error: str | None
    primary: int | None
    target: int | None
    control: int | None
    action_only: int | None
    support_in_packet: int | None
    decisions: tuple[DecisionScore, ...]
    # The share of the needed evidence whose ids the packet shows. None under scorer version 1.
    evidence_share: float | None = None
    # The evidence share over every source that a memory names. Unset unless it names more than fit the cap.
    claimed_share: float | UnsetType = UNSET


class Scorer:
    """Scores answers to one scorable history under one packet. The work that all answers share is done once."""

    def __init__(self, history: History, packet: Packet) -> None:
        sealed = history.sealed
        logic = sealed.logic
        self.behind = behind = ids_that_count(packet, logic)
        # The records that the packet holds, each with all its context.
        self.understood = logic.understood(behind)
        self.oracle_answer = answer_from(history.labelled, logic, behind)
        self._shown = shown = packet.record_ids if packet.items else behind
        in_reach = self.oracle_answer
        self.claimed_share: float | UnsetType = UNSET
        if packet.counted:
            in_reach = answer_from(history.labelled, logic, ids_in_reach(packet, logic))
            self.claimed_share = evidence_share(sealed.key.values(), logic.understood(ids_behind(packet, logic)))
        self._by_decision = {
            part.decision_id: _DecisionScorer(sealed.key[part.decision_id], shown, part, packet)
            for part in in_reach.decisions
        }
        self._first_id = history.public.decisions[0].id
        self._decision_ids = frozenset(self._by_decision)
        self._target_first = sealed.target == self._first_id
        self.sources_suffice = not any(unmet_needs(key, self.understood) for key in sealed.key.values())
        # The oracle cannot read a memory's own words, so their support is unknown.
        self.support_in_packet = None if packet.items else int(self.sources_suffice)
        self.evidence_share: float | None = evidence_share(sealed.key.values(), self.understood)

    def oracle_reply(self) -> Answer:
        """Return the oracle's answer, citing only what a reader is shown. A memory's own words hide their context."""
        parts = self.oracle_answer.decisions
        return Answer(
            tuple(replace(one, evidence_ids=tuple(filter(self._shown.__contains__, one.evidence_ids))) for one in parts)
        )

    def score_text(self, text: str) -> Score:
        try:
            return self.score(parse_answer(text, self._decision_ids))
        except FormatError as error:
            return Score(
                True, str(error), 0, 0, 0, 0, self.support_in_packet, (), self.evidence_share, self.claimed_share
            )

    def score(self, answer: Answer) -> Score:
        """Score a well-formed answer. The decisions come out in the question's order."""
        one, other = answer.decisions
        if one.decision_id != self._first_id:
            one, other = other, one
        first, first_choice = self._by_decision[one.decision_id].score(one)
        second, second_choice = self._by_decision[other.decision_id].score(other)
        target, control = (first, second) if self._target_first else (second, first)
        return Score(
            True,
            None,
            1 if target.grounded and control.grounded else 0,
            1 if target.grounded else 0,
            1 if control.grounded else 0,
            1 if first_choice and second_choice else 0,
            self.support_in_packet,
            (first, second),
            self.evidence_share,
            self.claimed_share,
        )


class _FirstScorer(Scorer):
    def __init__(self, history: History, packet: Packet) -> None:
        super().__init__(history, packet)
        self.evidence_share = None


# Each scorer, by the first version that it serves. A study is always scored by the version that it locked, so a
# change to any score needs a new class here.
SCORERS = {1: _FirstScorer, 2: Scorer}


def scorer_of(version: int) -> type[Scorer]:
    return SCORERS[max(first for first in SCORERS if first <= version)]


def outline_of(public: PublicHistory) -> PublicHistory:
    """Strip a history to what a `Scorer` reads: its counting records, without text. A thread's records are sealed."""
    if isinstance(public, ThreadHistory):
        return stamped(public)
    counting = public.counting_records().values()
    return replace(public, messages=tuple(replace(record, text="", options=(), premises=()) for record in counting))


def score_answer(history: History, packet: Packet, answer: str | Mapping[str, Any] | Answer) -> Score:
    """Score one answer, given as text or as an object. No text makes this raise."""
    if why_unscorable(history):
        return Score(False, None, None, None, None, None, None, ())
    text = answer if isinstance(answer, str) else jsontext.encode(answer).decode()
    return scorer_of(SCORER_VERSION)(history, packet).score_text(text)


class _DecisionScorer:
    """Scores one decision against its key."""

    def __init__(self, key: DecisionKey, shown: frozenset[str], oracle: DecisionAnswer, packet: Packet) -> None:
        self._action = key.action
        self._option = key.selected_option_id
        self._shown = shown
        self._decisive = frozenset(key.decisive_premise_ids)
        self._unresolved = frozenset(key.unresolved_premise_ids)
        self._needs = tuple(minimal_needs(key))
        self._allowed = frozenset(key.allowed)
        self._grounded = DecisionScore(oracle.decision_id, True, (), None)
        # The cause of any failure, where the packet alone settles it.
        self._cause: Cause | None = "unattributed" if packet.items else None
        # The oracle may cite the context behind a memory's words, which no reader is shown.
        if packet.names_sources and set(self._failures(oracle)) - {"not_in_packet"}:
            self._cause = "retrieval"

    def score(self, answer: DecisionAnswer) -> tuple[DecisionScore, bool]:
        """Return the decision's score, and whether its action and option are right."""
        failures = self._failures(answer)
        if not failures:
            return self._grounded, True
        cause: Cause = self._cause or ("miscited" if failures[0] in ("support_set", "not_in_packet") else "misapplied")
        right_choice = failures[0] not in ("action", "option")
        return DecisionScore(answer.decision_id, False, tuple(failures), cause), right_choice

    def _failures(self, answer: DecisionAnswer) -> list[Failure]:
        failures: list[Failure] = []
        if answer.action != self._action:
            failures.append("action")
        if answer.selected_option_id != self._option:
            failures.append("option")
        # With equal lengths, equal sets also rule out a duplicate.
        listed = answer.decisive_premise_ids
        if len(listed) != len(self._decisive) or self._decisive != set(listed):
            failures.append("premises")
        listed = answer.unresolved_premise_ids
        if len(listed) != len(self._unresolved) or (listed and self._unresolved != set(listed)):
            failures.append("unresolved")
        cited = set(answer.evidence_ids)
        if (
            len(cited) != len(answer.evidence_ids)
            or not cited <= self._allowed
            or any(map(cited.isdisjoint, self._needs))
        ):
            failures.append("support_set")
        if not cited <= self._shown:
            failures.append("not_in_packet")
        return failures


def well_formed(text: str, decision_ids: Iterable[str]) -> Answer | None:
    """Parse an answer, or return None if it is malformed."""
    try:
        return parse_answer(text, frozenset(decision_ids))
    except FormatError:
        return None


def part_for(answer: Answer | None, decision_id: str) -> DecisionAnswer | None:
    return next((part for part in answer.decisions if part.decision_id == decision_id), None) if answer else None


def citation_roles(key: DecisionKey, cited: Iterable[str], logic: Logic, packet: Packet) -> dict[str, CitationRole]:
    roles: dict[str, CitationRole] = dict.fromkeys(cited, "cited")
    roles |= dict.fromkeys(surplus(key, roles), "surplus")
    for group in unmet_needs(key, roles.keys()):
        roles |= dict.fromkeys(packet.record_ids.intersection(group), "missing")
    roles |= dict.fromkeys(lost_ids([key], logic, packet), "lost")
    return roles


def lost_ids(keys: Iterable[DecisionKey], logic: Logic, packet: Packet) -> frozenset[str]:
    """Return the needed records that the packet lacks, and on a thread any of their context that it lacks."""
    behind = ids_in_reach(packet, logic)
    groups = (group for key in keys for group in unmet_needs(key, logic.understood(behind)))
    return logic.with_context(name for group in groups for name in group) - behind


def recipe(arms: Iterable[Arm]) -> str:
    """Return the versions of the scorer and of these arms, on which their results depend."""
    return " ".join([f"scorer={SCORER_VERSION}", *(f"{arm.name}={arm.packet_version}" for arm in arms)])


def built_in_recipe(style: Style) -> str:
    return recipe(arms_for(style).values())
