"""Scores answers to one history under one packet."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.memory.history import PublicHistory, ThreadHistory, stamped
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import Answer, DecisionAnswer, FormatError, parse_answer
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.key import DecisionKey
from trials.core.tasks.revision.readers.oracle import answer_from, ids_behind, ids_in_reach, ids_that_count
from trials.core.tasks.revision.scoring.citation import evidence_share, minimal_needs, unmet_needs
from trials.core.tasks.revision.scoring.score import SCORER_VERSION, UNSCORABLE, Cause, DecisionScore, Failure, Score
from trials.core.tasks.revision.solving.scorability import why_unscorable


class Scorer:
    """Does once the work that every answer to a scorable history and a packet shares."""

    def __init__(self, history: History, packet: Packet) -> None:
        sealed = history.sealed
        logic = sealed.logic
        behind = ids_that_count(packet, logic)
        # The records that the packet holds, each with all its context.
        self.understood = logic.understood(behind)
        self.oracle_answer = answer_from(history.labelled, logic, behind)
        shown = packet.record_ids if packet.items else behind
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
        # The oracle cannot read a memory's own words, so nobody can say what they hold.
        self.support_in_packet = None if packet.items else int(self.sources_suffice)
        self.evidence_share = self._evidence_share(sealed.key.values(), self.understood)

    def _evidence_share(self, keys: Iterable[DecisionKey], shown: frozenset[str]) -> float | None:
        return evidence_share(keys, shown)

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
    def _evidence_share(self, keys: Iterable[DecisionKey], shown: frozenset[str]) -> None:
        return None


# Each scorer, by the first version that it serves. A study is scored for ever by the version that it locked, so a
# change to any score needs a new class here.
SCORERS = {1: _FirstScorer, 2: Scorer}


def scorer_of(version: int) -> type[Scorer]:
    return SCORERS[max(first for first in SCORERS if first <= version)]


def outline_of(public: PublicHistory) -> PublicHistory:
    """All that a `Scorer` reads of a history: its counting records, without their words. A thread's are sealed."""
    if isinstance(public, ThreadHistory):
        return stamped(public)
    counting = public.counting_records().values()
    return replace(public, messages=tuple(replace(record, text="", options=(), premises=()) for record in counting))


def score_answer(history: History, packet: Packet, answer: str | Mapping[str, Any] | Answer) -> Score:
    """Score one answer, given as text or as an object. No text makes this raise."""
    if why_unscorable(history):
        return UNSCORABLE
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
        """The decision's score, and whether its action and option are right."""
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
