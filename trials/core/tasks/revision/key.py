"""The sealed part of a history. Arms, baselines and adapters may not import this module."""

from typing import Literal

from trials.core.formats.values import Name, Text, Value
from trials.core.tasks.revision.answer import Action

Operator = Literal["eq", "ne", "lt", "le", "gt", "ge"]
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


class Logic(Value, frozen=True):
    """What the records mean. The solver and the oracle take this type, which has no key."""

    policy: Name
    rules: tuple[Rule, ...]
    facts: tuple[Fact, ...]
    withdrawals: tuple[Withdrawal, ...]


class Sealed(Value, frozen=True):
    target: Name
    policy: Name
    rules: tuple[Rule, ...]
    facts: tuple[Fact, ...]
    withdrawals: tuple[Withdrawal, ...]
    key: dict[str, DecisionKey]

    @property
    def logic(self) -> Logic:
        return Logic(self.policy, self.rules, self.facts, self.withdrawals)

    @property
    def target_key(self) -> DecisionKey:
        return self.key[self.target]

    @property
    def control(self) -> str:
        return next(decision_id for decision_id in self.key if decision_id != self.target)
