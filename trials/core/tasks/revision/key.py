"""The sealed part of a history. Arms, baselines and adapters may not import this module."""

from collections.abc import Iterable, Mapping
from typing import Literal

from trials.core.formats.text import Name, Text, Value
from trials.core.memory.history import Date
from trials.core.tasks.revision.answer import Action

Operator = Literal["eq", "ne", "lt", "le", "gt", "ge"]
Obstacle = Literal["alias", "reply", "relative", "paraphrase"]
FactValue = bool | int | float | Text


class Condition(Value, frozen=True):
    premise: Name
    op: Operator
    value: FactValue


class Rule(Value, frozen=True):
    """With no conditions, this is the otherwise rule."""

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
    # By record, for those of a thread that have any.
    context: Mapping[Name, tuple[Name, ...]] = {}

    def with_context(self, record_ids: Iterable[str]) -> frozenset[str]:
        ids = frozenset(record_ids)
        return ids.union(*(context for record_id, context in self.context.items() if record_id in ids))

    def understood(self, shown: frozenset[str]) -> frozenset[str]:
        """A record is in a packet only if all its context is too."""
        cut_off = {record_id for record_id, context in self.context.items() if not shown.issuperset(context)}
        return shown - cut_off if cut_off else shown


class Sealed(Value, frozen=True):
    target: Name
    policy: Name
    rules: tuple[Rule, ...]
    facts: tuple[Fact, ...]
    withdrawals: tuple[Withdrawal, ...]
    key: dict[str, DecisionKey]
    # Only a history on a thread has these. They are in the thread's order.
    records: tuple[Label, ...] = ()

    @property
    def logic(self) -> Logic:
        context = {label.id: label.context for label in self.records if label.context}
        return Logic(self.policy, self.rules, self.facts, self.withdrawals, context)

    def labelled_with_context(self) -> frozenset[str]:
        """The ids of all of a thread's messages that concern this history."""
        return frozenset(name for label in self.records for name in (label.id, *label.context))

    @property
    def target_key(self) -> DecisionKey:
        return self.key[self.target]

    @property
    def control(self) -> str:
        return next(decision_id for decision_id in self.key if decision_id != self.target)
