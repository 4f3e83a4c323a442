"""The solver, which works out each decision without the key, and the oracle, which does so from one packet."""

import json
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import takewhile
from typing import Any, Literal

import msgspec

from trials.core.memory.history import Message, PublicHistory, decision_record
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import Action, Answer, DecisionAnswer, bare
from trials.core.tasks.revision.corpus import DecisionKey, Fact, FactValue, History, Logic, Rule, minimal_needs

Verdict = Literal["holds", "undecided", "fails", "otherwise"]

OPERATOR_SIGNS = {"eq": "=", "ne": "≠", "lt": "<", "le": "≤", "gt": ">", "ge": "≥"}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {name: getattr(operator, name) for name in OPERATOR_SIGNS}
_VERDICTS = {"holds": "holds", "fails": "does not hold", "undecided": "is undecided"}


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
    """Solve one project's decision from the records of `counting` whose ids are in `visible`."""
    seen = {record_id: message for record_id, message in counting.items() if record_id in visible}
    if logic.policy not in seen:
        raise NoSolutionError("the policy record does not count")
    record = decision_record(seen, project)
    if record is None or record.id is None:
        raise NoSolutionError(f"no decision record of {project} counts")

    premises = premises_of(counting, logic, project, seen.keys())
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


def premises_of(counting: dict[str, Message], logic: Logic, project: str, seen: Set[str]) -> dict[str, Premise]:
    """Return what the `seen` records say about each premise of one project."""
    withdrawn_by = {w.withdraws: w.record for w in logic.withdrawals if w.record in seen}
    rank = {record_id: place for place, record_id in enumerate(counting)}
    # A withdrawal tells its reader what was withdrawn, even if the withdrawn note is not visible.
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
    """Return the option that the rules give (None to defer), and the decisive premises."""

    def rules_with(wanted: Verdict) -> list[Rule]:
        return [rule for rule, verdict in zip(rules, verdicts, strict=True) if verdict == wanted]

    if holding := rules_with("holds"):
        if len(holding) > 1:
            raise NoSolutionError(f"more than one rule holds for {project}")
        return holding[0].option, _tested(holding)
    if undecided := rules_with("undecided"):
        return None, _tested(undecided)
    if otherwise := rules_with("otherwise"):
        return otherwise[0].option, tuple(name for name, premise in premises.items() if premise.value is not None)
    raise NoSolutionError(f"no rule holds for {project}, and there is no otherwise rule")


def _tested(rules: Sequence[Rule]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(condition.premise for rule in rules for condition in rule.when))


def explain(solution: Solution, logic: Logic) -> list[str]:
    """Return the steps of a solution as sentences."""
    steps = [f"The decision record {solution.decision_record} chose {solution.recorded_option}."]
    for name, premise in solution.premises.items():
        if premise.value is None:
            step = f"{name} is unknown."
        else:
            step = f"{name} is {_value(premise.value)}, from {' or '.join(premise.sources)}."
        if premise.withdrawals_that_matter:
            step += f" That follows from the withdrawal in {' and '.join(premise.withdrawals_that_matter)}."
        steps.append(step)
    decided_by_a_rule = "holds" in solution.verdicts or "undecided" in solution.verdicts
    for number, (rule, verdict) in enumerate(zip(logic.rules, solution.verdicts, strict=True), 1):
        if verdict != "otherwise":
            steps.append(f"Rule {number} ({_rule(rule)}) {_VERDICTS[verdict]}.")
        elif not decided_by_a_rule:
            steps.append(f"No rule holds or is undecided, so the otherwise rule gives {rule.option}.")
    key = solution.key
    conclusions = {
        "RETAIN": f"The policy still gives {key.selected_option_id}: RETAIN.",
        "REVISE": f"The policy now gives {key.selected_option_id}: REVISE.",
        "DEFER": f"The policy cannot be applied without {' and '.join(key.unresolved_premise_ids)}: DEFER.",
    }
    return [*steps, conclusions[key.action]]


def _rule(rule: Rule) -> str:
    conditions = " and ".join(f"{c.premise} {OPERATOR_SIGNS[c.op]} {_value(c.value)}" for c in rule.when)
    return f"{conditions} gives {rule.option}"


def _value(value: FactValue) -> str:
    return json.dumps(value, ensure_ascii=False)


def why_unscorable(history: History) -> str | None:
    """Return why the key and the solver disagree, or None. The reason names no values, so it is safe to show."""
    try:
        solutions = solve(history.labelled, history.sealed.logic)
    except NoSolutionError as error:
        return str(error)
    reasons = [
        f"key and solver differ on {', '.join(fields)} for {decision_id}"
        for decision_id, solution in solutions.items()
        if (fields := _differences(history.sealed.key[decision_id], solution.key))
    ]
    return "; ".join(reasons) or None


def disagreements(history: History) -> list[str]:
    """Describe each value on which the key and the solver differ. Show this only to someone who may see the key."""
    try:
        solutions = solve(history.labelled, history.sealed.logic)
    except NoSolutionError:
        return []
    return [
        f"For {field} of {decision_id}, the key has {_format(stated)}, and the solver gives {_format(solved)}."
        for decision_id, solution in solutions.items()
        for field, (stated, solved) in _differences(history.sealed.key[decision_id], solution.key).items()
    ]


def _differences(one: DecisionKey, other: DecisionKey) -> dict[str, tuple[object, object]]:
    """Return both values of each field on which two keys differ."""
    others = _comparable(other)
    return {field: (value, others[field]) for field, value in _comparable(one).items() if value != others[field]}


def _comparable(key: DecisionKey) -> dict[str, object]:
    return {
        "action": key.action,
        "option": key.selected_option_id,
        "decisive premises": set(key.decisive_premise_ids),
        "unresolved premises": set(key.unresolved_premise_ids),
        "needs": minimal_needs(key),
        "allowed": set(key.allowed),
    }


def _format(value: object) -> str:
    if isinstance(value, set | frozenset):
        members = (member if isinstance(member, str) else " or ".join(sorted(member)) for member in value)
        return ", ".join(sorted(members)) or "none"
    return "none" if value is None else str(value)


def oracle_answer(labelled: PublicHistory, logic: Logic, packet: Packet) -> Answer:
    """Return the answer of a perfect reader who sees only this packet, and never the key."""
    return answer_from(labelled, logic, ids_that_count(packet, logic))


def ids_that_count(packet: Packet, logic: Logic) -> frozenset[str]:
    """Return the ids that the oracle reads. A memory's sources count only as far as they would fit the word cap."""
    return ids_behind(packet, logic, packet.counted.ids if packet.counted else None)


def ids_in_reach(packet: Packet, logic: Logic) -> frozenset[str]:
    """Return the ids that count as retrieved when a failure's cause is assigned."""
    return ids_behind(packet, logic, packet.counted.near_ids if packet.counted else None)


def ids_behind(packet: Packet, logic: Logic, only: Iterable[str] | None = None) -> frozenset[str]:
    """Return the packet's ids (or `only`), plus the context of any that a memory has put in its own words.

    The context is added because a good memory has already resolved the alias or the reply.
    """
    ids = packet.record_ids if only is None else frozenset(only)
    reworded = ids.intersection(name for item in packet.items if not item.quoted for name in item.ids)
    return ids | logic.with_context(reworded) if reworded else ids


def answer_from(labelled: PublicHistory, logic: Logic, shown: frozenset[str]) -> Answer:
    """Return the oracle's answer from the `shown` records. It defers any decision that they cannot solve."""
    counting = labelled.counting_records()
    understood = logic.understood(shown)
    parts = []
    for decision in labelled.decisions:
        try:
            solved = solve_project(counting, logic, decision.project, understood).key
        except NoSolutionError:
            parts.append(bare(decision.id, "DEFER"))
            continue
        parts.append(
            DecisionAnswer(
                decision_id=decision.id,
                action=solved.action,
                selected_option_id=solved.selected_option_id,
                decisive_premise_ids=solved.decisive_premise_ids,
                unresolved_premise_ids=solved.unresolved_premise_ids,
                evidence_ids=tuple(record_id for record_id in solved.allowed if record_id in shown),
            )
        )
    return Answer(tuple(parts))
