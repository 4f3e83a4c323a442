"""The solver's working, in sentences, for a history's author."""

import json
from collections.abc import Iterable

from trials.core.tasks.revision.key import FactValue, Logic, Rule
from trials.core.tasks.revision.solving.solver import Solution

OPERATOR_SIGNS = {"eq": "=", "ne": "≠", "lt": "<", "le": "≤", "gt": ">", "ge": "≥"}
_VERDICTS = {"holds": "holds", "fails": "does not hold", "undecided": "is undecided"}


def explain(solution: Solution, logic: Logic) -> list[str]:
    steps = [f"The decision record {solution.decision_record} chose {solution.recorded_option}."]
    for name, premise in solution.premises.items():
        if premise.value is None:
            step = f"{name} is unknown."
        else:
            step = f"{name} is {_value(premise.value)}, from {_either(premise.sources)}."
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


def _either(record_ids: Iterable[str]) -> str:
    return " or ".join(record_ids)
