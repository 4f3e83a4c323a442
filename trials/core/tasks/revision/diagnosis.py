"""Diagnoses a packet against the key: what it lacked, what its words went to, and where each needed message came."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct

from trials.core.memory.history import ThreadHistory, cache_last_result, decision_record
from trials.core.memory.packet import Packet, SearchResult, positions_by_id, render, word_count
from trials.core.memory.search import decision_query, policy_query, premise_query
from trials.core.tasks.revision.corpus import History, Label, Level, minimal_needs
from trials.core.tasks.revision.scorer import Scorer
from trials.core.tasks.revision.solver import premises_of

# What a packet can lack. "context" means that it has a needed record, but not all that the record rests on.
Lack = Literal["policy", "decision", "note", "withdrawal", "context"]
LACKS: tuple[Lack, ...] = get_args(Lack)
# What a message is to one history.
Use = Literal["needed", "outdated", "rumours", "related", "other_projects", "untraced"]
OBSTACLES = {
    "none": "No obstacle",
    "alias": "Alias",
    "reply": "Reply",
    "relative": "Relative",
    "paraphrase": "Paraphrase",
}

_LACK_OF_ROLE: dict[str, Lack] = {"policy": "policy", "decision": "decision", "withdrawal": "withdrawal"}
_MOST_INSTEAD = 3


@cache_last_result
def needed_labels(history: History) -> list[Label]:
    """Return the notes and decisions that a citation needs, and that no other record can replace."""
    groups = {group for key in history.sealed.key.values() for group in minimal_needs(key)}
    return [label for label in history.sealed.records if label.type != "policy" and frozenset([label.id]) in groups]


def obstacle_counts(history: History, held: frozenset[str]) -> Counter[str]:
    """Count the needed records that have each obstacle (`behind_…`), and how many the packet holds (`kept_…`)."""
    counts = Counter[str]()
    for label in needed_labels(history):
        for obstacle in label.obstacles or ["none"]:
            counts[f"behind_{obstacle}"] += 1
            counts[f"kept_{obstacle}"] += label.id in held
    return counts


@cache_last_result
def needs_by_role(history: History) -> list[tuple[str, frozenset[str]]]:
    """Return each group of records of which a citation needs one, with the group's role."""
    counting = history.labelled.counting_records()
    needs = []
    sealed = history.sealed
    order = list(counting)
    withdrawals = {withdrawal.record for withdrawal in sealed.withdrawals}
    for decision in history.public.decisions:
        decided = decision_record(counting, decision.project)
        assert decided is not None
        later = set(order[order.index(decided.id or "") + 1 :])
        for group in sorted(minimal_needs(sealed.key[decision.id]), key=min):
            fits = {
                "policy": sealed.policy in group,
                "decision": decided.id in group,
                "withdrawal": group <= withdrawals,
                "update": group <= later,
                "first_fact": True,
            }
            needs.append((next(role for role, applies in fits.items() if applies), group))
    return needs


class Diagnosis(Struct, frozen=True):
    """What one packet lacked, and what it held instead."""

    history: str
    level: Level | None
    # The oracle could not answer and prove both decisions from it.
    failed: bool
    missing: tuple[Lack, ...]
    # On some premise it held an outdated value, and not the current one.
    outdated: bool
    # From `obstacle_counts`.
    obstacles: dict[str, int]
    # Its words by use, and the words that it could have had. Both are empty for a whole thread.
    words: dict[Use, int]
    room: int


class Kept(Struct, frozen=True):
    id: str
    use: Use


class Need(Struct, frozen=True):
    """A message that the answer needs, and what became of it."""

    id: str
    role: Lack
    obstacles: tuple[str, ...]
    kept: bool
    # The search that placed it highest or, if none found it, the search that should have. None if none is recorded.
    query: str | None
    # None if it was not among that search's first `depth` results.
    place: int | None
    depth: int | None
    # If it was lost, what the packet had on the same subject.
    instead: tuple[Kept, ...]


class Examiner:
    """Examines the packets of one scorable history. The work that they all share is done once."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._logic = logic = history.sealed.logic
        labelled = history.labelled
        projects = history.public.projects
        self._counting = labelled.counting_records()
        self._current = {name: premises_of(self._counting, logic, name, self._counting.keys()) for name in projects}
        self._needs = [(_LACK_OF_ROLE.get(role, "note"), group) for role, group in needs_by_role(history)]
        self._records = {name: one for name, one in labelled.records().items() if not projects.isdisjoint(one.scope)}
        self._names_a_project = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, projects))})(?!\w)").search
        self._uses = self._uses_by_id()

    def _uses_by_id(self) -> dict[str, Use]:
        logic = self._logic
        current = {name for own in self._current.values() for premise in own.values() for name in premise.sources}
        uses: dict[str, Use] = dict.fromkeys(logic.with_context(self._records), "related")
        past = (uses.keys() & self._counting.keys()) - current
        uses |= {fact.record: "outdated" for fact in logic.facts if fact.record in past}
        uses |= {name: "rumours" for name, record in self._records.items() if record.type == "draft"}
        return uses | dict.fromkeys(logic.with_context(name for _, group in self._needs for name in group), "needed")

    def diagnose(self, packet: Packet, word_cap: int, scorer: Scorer) -> Diagnosis:
        history = self._history
        unmet = [(lack, group) for lack, group in self._needs if group.isdisjoint(scorer.understood)]
        lacks = {lack if group.isdisjoint(scorer.behind) else "context" for lack, group in unmet}
        return Diagnosis(
            history=history.id,
            level=history.level if history.public.style == "thread" else None,
            failed=not scorer.score(scorer.oracle_reply()).primary,
            missing=tuple(lack for lack in LACKS if lack in lacks),
            outdated=self._holds_an_outdated_value(scorer.understood),
            obstacles=dict(obstacle_counts(history, scorer.understood)),
            words={} if packet.whole_thread else self._words_by_use(packet),
            room=0 if packet.whole_thread else max(word_cap, packet.words),
        )

    def _holds_an_outdated_value(self, understood: frozenset[str]) -> bool:
        seen = self._counting.keys() & understood
        for project, current in self._current.items():
            lacking = [name for name, premise in current.items() if seen.isdisjoint(premise.sources)]
            held = premises_of(self._counting, self._logic, project, seen) if lacking else {}
            if any(held[name].value not in (None, current[name].value) for name in lacking):
                return True
        return False

    def _words_by_use(self, packet: Packet) -> dict[Use, int]:
        words = Counter[Use]()
        for message in packet.messages:
            words[self._use_of(message.id, message.text)] += word_count(message)
        for item in packet.items:
            uses = {self._use_of(name, item.text) for name in item.ids} or {"untraced"}
            words[min(uses, key=get_args(Use).index)] += len(item.line.split())
        if not packet.items:  # A study's record leaves out the chatter of a labelled history.
            words["other_projects"] += packet.words - words.total()
        return dict(words)

    def _use_of(self, message_id: str | None, text: str) -> Use:
        if use := self._uses.get(message_id or ""):
            return use
        is_unlabelled = self._history.public.style == "thread"
        return "related" if is_unlabelled and self._names_a_project(text) else "other_projects"

    def needs(self, packet: Packet, scorer: Scorer) -> list[Need]:
        """List each needed record, followed by its context. Of several that would do, take one that was kept."""
        labels = {label.id: label for label in self._history.sealed.records}
        order = list(self._counting)
        needs: dict[str, Need] = {}
        for role, group in sorted(self._needs, key=lambda need: LACKS.index(need[0])):
            record = max(group, key=lambda name: (name in scorer.understood, name in scorer.behind, order.index(name)))
            aimed = self._search_for(record, packet)
            for name in (record, *self._logic.context.get(record, ())):
                if name in needs and name != record:
                    continue
                found = (search for search in packet.searches if name in search.places)
                search = min(found, key=lambda search: search.places[name], default=aimed)
                is_kept = name in scorer.behind
                needs[name] = Need(
                    id=name,
                    role=role if name == record else "context",
                    obstacles=labels[name].obstacles if name in labels else (),
                    kept=is_kept,
                    query=search.query if search else None,
                    place=search.places.get(name) if search else None,
                    depth=search.depth if search else None,
                    instead=() if is_kept or name != record else self._instead(record, aimed, scorer.behind),
                )
        return list(needs.values())

    def _subjects(self, record: str) -> set[tuple[str, str]]:
        """Return each project and premise that a note is about. A withdrawal is about what it withdraws."""
        about = {record, *(one.withdraws for one in self._logic.withdrawals if one.record == record)}
        return {(fact.project, fact.premise) for fact in self._logic.facts if fact.record in about}

    def _search_for(self, record: str, packet: Packet) -> SearchResult | None:
        """Return the search that is meant to find a record: its own in a checklist, or else the only one."""
        public = self._history.public
        if not (packet.searches and isinstance(public, ThreadHistory)) or packet.searches[0].shown is not None:
            return None
        queries = [premise_query(project, public.premises[name]) for project, name in sorted(self._subjects(record))]
        if record == self._logic.policy:
            queries = [policy_query(public)]
        elif self._counting[record].type == "decision":
            queries = [decision_query(public, project) for project in self._counting[record].scope]
        return next((search for search in packet.searches if search.query in queries), packet.searches[0])

    def _instead(self, record: str, aimed: SearchResult | None, kept: frozenset[str]) -> tuple[Kept, ...]:
        """Return the newest kept messages on the record's subject, and then the best of the search for it."""
        subjects = self._subjects(record)
        on_the_subject = {fact.record for fact in self._logic.facts if (fact.project, fact.premise) in subjects}
        # An earlier value may be needed as the record's context, but without the record it is outdated.
        instead: dict[str, Use] = {
            name: "outdated" if self._uses[name] == "needed" else self._uses[name]
            for name in reversed(self._records)
            if name in on_the_subject and name in kept
        }
        for name in aimed.places if aimed else ():
            if len(instead) < _MOST_INSTEAD and name in kept and self._uses.get(name) != "needed":
                instead.setdefault(name, self._use_of(name, self.line(name)))
        return tuple(Kept(*one) for one in instead.items())[:_MOST_INSTEAD]

    def line(self, message_id: str) -> str:
        messages = self._history.public.messages
        return render(messages[positions_by_id(messages)[message_id]])


def ids_in(needs: list[Need]) -> Iterator[str]:
    return (name for need in needs for name in (need.id, *(kept.id for kept in need.instead)))
