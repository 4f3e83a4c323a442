"""The sealed part of a history, whole histories, and the corpus. Arms, baselines and adapters may not import this."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from trials.core.errors import InputError, exact_bytes, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text, Value
from trials.core.memory.history import Date, Message, PublicHistory, Style, Thread, ThreadHistory, day_number, stamped
from trials.core.tasks.revision.answer import Action

MAX_HISTORIES = 100_000

Operator = Literal["eq", "ne", "lt", "le", "gt", "ge"]
Obstacle = Literal["alias", "reply", "relative", "paraphrase"]
Level = Literal["plain", "paraphrase", "alias", "full"]
FactValue = bool | int | float | Text

# The obstacles that a thread's records may have at each level, from the easiest level up.
LEVELS: dict[Level, tuple[Obstacle, ...]] = {
    "plain": (),
    "paraphrase": ("paraphrase",),
    "alias": ("paraphrase", "alias"),
    "full": ("paraphrase", "alias", "reply", "relative"),
}


class Condition(Value, frozen=True):
    premise: Name
    op: Operator
    value: FactValue


class Rule(Value, frozen=True):
    """A rule of the policy. One with no conditions is the otherwise rule."""

    when: tuple[Condition, ...]
    option: Name


class Fact(Value, frozen=True):
    """What one record states about one premise of one project."""

    record: Name
    project: Name
    premise: Name
    value: FactValue


class Withdrawal(Value, frozen=True):
    record: Name
    withdraws: Name


class DecisionKey(Value, frozen=True):
    """The right answer to one decision. A citation takes an id from each group of `needs`."""

    action: Action
    selected_option_id: Name | None
    decisive_premise_ids: tuple[Name, ...]
    unresolved_premise_ids: tuple[Name, ...]
    needs: tuple[tuple[Name, ...], ...]
    allowed: tuple[Name, ...]


class Label(Value, frozen=True, kw_only=True):
    """What a thread's message is to one history. A message with no label never counts."""

    id: Name
    type: Literal["policy", "decision", "note", "draft"]
    scope: tuple[Name, ...]
    effective_at: Date
    option: Name | None = None
    # All the other messages without which it cannot be understood.
    context: tuple[Name, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()


class Logic(Value, frozen=True):
    """What the records mean. The solver and the oracle take this type, which has no key."""

    policy: Name
    rules: tuple[Rule, ...]
    facts: tuple[Fact, ...]
    withdrawals: tuple[Withdrawal, ...]
    # The messages needed to understand each record, by its id. Only a thread's records have any.
    context: Mapping[Name, tuple[Name, ...]] = {}

    def with_context(self, record_ids: Iterable[str]) -> frozenset[str]:
        ids = frozenset(record_ids)
        return ids.union(*(context for record_id, context in self.context.items() if record_id in ids))

    def understood(self, shown: frozenset[str]) -> frozenset[str]:
        """Return the `shown` ids, without any record whose context is not all shown too."""
        cut_off = {record_id for record_id, context in self.context.items() if not shown.issuperset(context)}
        return shown - cut_off if cut_off else shown


class Sealed(Value, frozen=True):
    target: Name
    policy: Name
    rules: tuple[Rule, ...]
    facts: tuple[Fact, ...]
    withdrawals: tuple[Withdrawal, ...]
    key: dict[str, DecisionKey]
    # The labels of a history on a thread, in the order of the thread. Empty for a labelled history.
    records: tuple[Label, ...] = ()

    @property
    def logic(self) -> Logic:
        context = {label.id: label.context for label in self.records if label.context}
        return Logic(self.policy, self.rules, self.facts, self.withdrawals, context)

    def labelled_with_context(self) -> frozenset[str]:
        """Return the ids of all of a thread's messages that concern this history."""
        return frozenset(name for label in self.records for name in (label.id, *label.context))

    @property
    def target_key(self) -> DecisionKey:
        return self.key[self.target]

    @property
    def control(self) -> str:
        return next(decision_id for decision_id in self.key if decision_id != self.target)


class History(Value, frozen=True):
    id: Name
    family: Name
    pair: Name | None
    kind: Name | None
    public: PublicHistory
    sealed: Sealed
    # Only a history on a thread has another level. The default is not hashed, so older corpora keep their hashes.
    level: Level = "full"

    @property
    def labelled(self) -> PublicHistory:
        """What the solver reads. For a thread it is built from the labels, with no text, so it must stay sealed."""
        public = self.public
        if not isinstance(public, ThreadHistory):
            return public
        records = tuple(_as_a_record(label, public) for label in self.sealed.records)
        return PublicHistory(public.question, day_number(public.cutoff), public.decisions, records)

    def content_hash(self) -> str:
        # msgspec leaves a default out only if it is the very same object, which a string from the database is not.
        return jsontext.digest(replace(self, public=stamped(self.public), level=sys.intern(self.level)))


def _as_a_record(label: Label, public: ThreadHistory) -> Message:
    is_policy = label.type == "policy"
    return Message(
        id=label.id,
        type=label.type,
        scope=label.scope,
        effective_at=day_number(label.effective_at),
        options=tuple(public.options) if is_policy else (),
        premises=tuple(public.premises) if is_policy else (),
        option=label.option,
        text="",
    )


class Background(Value, frozen=True):
    """How much of each thread is a user's own chat, and which messages those are."""

    share: Annotated[float, Meta(gt=0, lt=1)]
    # With a message's id, it says whether the message is from the chat. It is sealed, as the keys are.
    salt: Name

    def holds(self, message_id: str) -> bool:
        return sha256(exact_bytes(f"{self.salt} {message_id}")).digest()[0] < 128


class Reworded(Value, frozen=True):
    """Which models reworded a corpus, and what their checks found."""

    writer: Name
    checker: Name
    # The content hash of the corpus that was reworded.
    source: Name
    families: int
    dropped_families: int
    # These four count only the families that were kept.
    messages: int
    retried_messages: int
    dropped_messages: int
    # Histories that the checker got wrong on the original too, and that so show nothing either way.
    untested_histories: int
    style: Text = ""


class Origin(Value, frozen=True):
    """What was done to a thread corpus besides generating it."""

    background: Background | None = None
    reworded: Reworded | None = None

    def sentences(self) -> Iterator[str]:
        if self.background:
            yield f"{self.background.share:.0%} of each thread is private chat, with its speakers' names replaced."
        if done := self.reworded:
            yield (
                f"The model {done.writer} reworded the corpus {done.source[:12]}, and the model {done.checker} checked "
                f"it, so the checks are model-labelled. Families kept: {done.families:,}, and dropped: "
                f"{done.dropped_families:,}. Messages reworded: {done.messages:,}, of which {done.retried_messages:,} "
                f"took another try, and dropped: {done.dropped_messages:,}. Histories that the checker could not "
                f"answer even in the original: {done.untested_histories:,}."
            )


NO_ORIGIN = Origin()


class Corpus(Value, frozen=True):
    name: str
    status: str
    histories: tuple[History, ...]
    origin: Origin = NO_ORIGIN

    @property
    def style(self) -> Style:
        return self.histories[0].public.style

    def content_hash(self) -> str:
        return content_hash(self.status, [history.content_hash() for history in self.histories], self.origin)

    def history(self, history_id: str) -> History:
        for history in self.histories:
            if history.id == history_id:
                return history
        raise no_such_history(history_id, (history.id for history in self.histories))


def no_such_history(history_id: str, known: Iterable[str]) -> InputError:
    return InputError(f"The corpus has no history {quoted(history_id)}.{suggestion(history_id, known)}")


def by_pair(histories: Iterable[History]) -> dict[str, list[History]]:
    pairs: dict[str, list[History]] = {}
    for history in histories:
        if history.pair is not None:
            pairs.setdefault(history.pair, []).append(history)
    return pairs


def forget_indexes(histories: Iterable[History]) -> None:
    for history in histories:
        if isinstance(history.public.messages, Thread):
            history.public.messages.forget_positions()


def by_thread(histories: Iterable[History]) -> list[list[History]]:
    """Group histories by their thread. A labelled history is alone in its group."""
    groups: dict[tuple[str, str], list[History]] = {}
    for history in histories:
        public = history.public
        place = ("thread", public.thread) if isinstance(public, ThreadHistory) else ("history", history.id)
        groups.setdefault(place, []).append(history)
    return list(groups.values())


def differing_positions(one: PublicHistory, other: PublicHistory) -> list[int]:
    """Return the positions at which two histories differ. One inserted message is one difference."""
    first = one.messages
    second = other.messages
    if len(first) == len(second):
        return [position for position, pair in enumerate(zip(first, second, strict=True)) if pair[0] != pair[1]]
    shorter, longer = sorted((first, second), key=len)
    head = next((i for i, message in enumerate(shorter) if message != longer[i]), len(shorter))
    tail = 0
    while head + tail < len(shorter) and shorter[-1 - tail] == longer[-1 - tail]:
        tail += 1
    return list(range(head, len(longer) - tail))


def content_hash(status: str, history_digests: Sequence[str], origin: Origin) -> str:
    """Return a corpus's hash. Two corpora with the same hash differ at most in name."""
    return jsontext.digest([status, history_digests, *([] if origin == NO_ORIGIN else [origin])])


def divergence(one: History, other: History) -> list[int]:
    """Return the positions at which a pair's histories differ, counted in the first.

    On threads, the messages that concern only other pairs are ignored.
    """
    first = one.public.messages
    second = other.public.messages
    if not (isinstance(first, Thread) and isinstance(second, Thread)):
        return differing_positions(one.public, other.public)
    concerned = one.sealed.labelled_with_context() | other.sealed.labelled_with_context()
    differing = [name for name in concerned if first.message(name) != second.message(name)]
    return sorted(first.positions[name] if name in first.positions else second.positions[name] for name in differing)


def minimal_needs(key: DecisionKey) -> frozenset[frozenset[str]]:
    """Return `needs` in a canonical form: two keys accept the same citations exactly when these are equal."""
    groups = {frozenset(group).intersection(key.allowed) for group in key.needs}
    return frozenset(group for group in groups if not any(other < group for other in groups))


def unmet_needs(key: DecisionKey, record_ids: Set[str]) -> list[tuple[str, ...]]:
    """Return the key's groups of needed records of which `record_ids` holds no member."""
    return sorted(tuple(sorted(group)) for group in minimal_needs(key) if group.isdisjoint(record_ids))


def surplus(key: DecisionKey, cited: Iterable[str]) -> list[str]:
    """Return the cited ids that the key does not allow."""
    return [record_id for record_id in dict.fromkeys(cited) if record_id not in key.allowed]


def evidence_share(keys: Iterable[DecisionKey], record_ids: Set[str]) -> float:
    """Return the share of the keys' pooled groups of needed records of which `record_ids` holds a member."""
    pooled = {group for key in keys for group in minimal_needs(key)}
    groups = [group for group in pooled if not any(other < group for other in pooled)]
    return sum(not group.isdisjoint(record_ids) for group in groups) / len(groups) if groups else 1.0
