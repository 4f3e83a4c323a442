"""Works out each decision from the records and what they mean, without the key."""

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from itertools import takewhile
from typing import Any, Literal

import msgspec

from trials.core.memory.history import Message, PublicHistory, decision_record
from trials.core.tasks.revision.answer import Action
from trials.core.tasks.revision.key import DecisionKey, Fact, FactValue, Logic, Rule

Verdict = Literal["holds", "undecided", "fails", "otherwise"]

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


class NoSolutionError(Exception):
    """The records give no solution. The message holds no part of a key."""


class Premise(msgspec.Struct, frozen=True):
    """What the counting records say about one premise of one project."""

    value: FactValue | None
    sources: tuple[str, ...]
    withdrawals_that_matter: tuple[str, ...]
    citable: tuple[str, ...]


class Solution(msgspec.Struct, frozen=True):
    key: DecisionKey
    decision_record: str
    recorded_option: str | None
    premises: dict[str, Premise]
    verdicts: tuple[Verdict, ...]


def solve(public: PublicHistory, logic: Logic) -> dict[str, Solution]:
    """Solve both decisions on the full history."""
    counting = public.counting_records()
    return {d.id: solve_project(counting, logic, d.project, counting.keys()) for d in public.decisions}


def solve_project(counting: dict[str, Message], logic: Logic, project: str, visible: Set[str]) -> Solution:
    """Solve one project's decision from those of `counting_records()` whose ids are `visible`."""
    seen = {record_id: message for record_id, message in counting.items() if record_id in visible}
    if logic.policy not in seen:
        raise NoSolutionError("the policy record does not count")
    record = decision_record(seen, project)
    if record is None or record.id is None:
        raise NoSolutionError(f"no decision record of {project} counts")

    premises = _premises(counting, logic, project, seen.keys())
    verdicts = tuple(_verdict(rule, premises) for rule in logic.rules)
    option, decisive = _apply_rules(logic.rules, verdicts, premises, project)

    needs: list[tuple[str, ...]] = [(logic.policy,), (record.id,)]
    needs += [premises[name].sources for name in decisive if premises[name].sources]
    needs += [(withdrawal,) for name in decisive for withdrawal in premises[name].withdrawals_that_matter]
    allowed = {logic.policy, record.id}.union(*(premises[name].citable for name in decisive))
    action: Action = "DEFER" if option is None else "RETAIN" if option == record.option else "REVISE"
    key = DecisionKey(
        action=action,
        selected_option_id=option,
        decisive_premise_ids=decisive,
        unresolved_premise_ids=tuple(name for name in decisive if premises[name].value is None),
        needs=tuple(dict.fromkeys(needs)),
        allowed=tuple(sorted(logic.with_context(allowed))),
    )
    return Solution(key, record.id, record.option, premises, verdicts)


def _premises(counting: dict[str, Message], logic: Logic, project: str, seen: Set[str]) -> dict[str, Premise]:
    withdrawn_by = {w.withdraws: w.record for w in logic.withdrawals if w.record in seen}
    rank = {record_id: place for place, record_id in enumerate(counting)}
    # A withdrawal tells its reader what was withdrawn, even where the note itself is out of sight.
    facts = [
        fact
        for fact in logic.facts
        if fact.project == project and fact.record in rank and (fact.record in seen or fact.record in withdrawn_by)
    ]
    facts.sort(key=lambda fact: rank[fact.record])
    return {
        name: _premise([fact for fact in facts if fact.premise == name], withdrawn_by) for name in _tested(logic.rules)
    }


def _premise(facts: list[Fact], withdrawn_by: Mapping[str, str]) -> Premise:
    def value_without(withdrawal: str | None) -> FactValue | None:
        return next((f.value for f in reversed(facts) if withdrawn_by.get(f.record) in (None, withdrawal)), None)

    value = value_without(None)
    standing = [fact for fact in facts if fact.record not in withdrawn_by]
    final_run = [fact.record for fact in takewhile(lambda fact: fact.value == value, reversed(standing))]
    withdrawals = dict.fromkeys(withdrawn_by[fact.record] for fact in facts if fact.record in withdrawn_by)
    return Premise(
        value=value,
        sources=tuple(reversed(final_run)),
        withdrawals_that_matter=tuple(w for w in withdrawals if value_without(w) != value),
        citable=(*(fact.record for fact in facts), *withdrawals),
    )


def _verdict(rule: Rule, premises: Mapping[str, Premise]) -> Verdict:
    if not rule.when:
        return "otherwise"
    known = [condition for condition in rule.when if premises[condition.premise].value is not None]
    if not all(_OPERATORS[c.op](premises[c.premise].value, c.value) for c in known):
        return "fails"
    return "holds" if len(known) == len(rule.when) else "undecided"


def _apply_rules(
    rules: Sequence[Rule], verdicts: Sequence[Verdict], premises: Mapping[str, Premise], project: str
) -> tuple[str | None, tuple[str, ...]]:
    """The option, and the decisive premises."""

    def those_with(wanted: Verdict) -> list[Rule]:
        return [rule for rule, verdict in zip(rules, verdicts, strict=True) if verdict == wanted]

    if holding := those_with("holds"):
        if len(holding) > 1:
            raise NoSolutionError(f"more than one rule holds for {project}")
        return holding[0].option, _tested(holding)
    if undecided := those_with("undecided"):
        return None, _tested(undecided)
    if otherwise := those_with("otherwise"):
        return otherwise[0].option, tuple(name for name, premise in premises.items() if premise.value is not None)
    raise NoSolutionError(f"no rule holds for {project}, and there is no otherwise rule")


def _tested(rules: Sequence[Rule]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(condition.premise for rule in rules for condition in rule.when))
