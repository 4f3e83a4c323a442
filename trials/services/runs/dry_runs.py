"""Tries each service of a run or an experiment once, and works out what it would call and cost. It stores nothing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from trials.core.formats import jsontext
from trials.core.formats.tables import Money
from trials.core.runs.conditions import Condition
from trials.core.runs.frozen import Frozen
from trials.core.runs.settings import MODEL, SERVICE_NAMES
from trials.core.runs.spending import pricing_of, tokens_to_pay_for
from trials.core.tasks.registry import task_of
from trials.services.runs import freezing
from trials.services.runs.connecting import Checked, check_outside_memory, check_services
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Resolved


class Line(NamedTuple):
    text: str
    # What is wrong, if anything is.
    problem: str | None = None


class _ModelPlan(NamedTuple):
    """One model's runs, from the smallest cap up."""

    runs: list[Frozen]
    # How many trials one condition of one run has.
    each: int

    @property
    def conditions(self) -> list[Condition]:
        """Those that are asked. One that ignores the cap is asked only in the first run."""
        first, *later = (frozen.protocol.conditions() for frozen in self.runs)
        return first + [condition for own in later for condition in own if not condition.ignores_the_cap]


def dry_run(resolved: Resolved) -> Iterator[Line]:
    protocol = resolved.frozen.protocol
    store = store_for(resolved.frozen.task_key)
    each = freezing.count_trials(resolved) // len(protocol.conditions())
    plans: dict[str, _ModelPlan] = {}
    for frozen in resolved.every_run:
        plans.setdefault(frozen.protocol.model.shown_name, _ModelPlan([], each)).runs.append(frozen)
    trials = each * sum(len(plan.conditions) for plan in plans.values())
    yield Line(f"{trials} trials" + (f" in {len(resolved.every_run)} runs" if resolved.later else ""))
    longest = store.longest_prompt(Resolved(resolved.every_run[-1], resolved.unstored))
    checks = {name: dict(check_services(plan.runs[-1], longest)) for name, plan in plans.items()}
    for name, plan in plans.items():
        planned = _planned_calls(plan)
        for service, (problem, _) in checks[name].items():
            whose = f"{name}, " if len(plans) > 1 else ""
            yield Line(f"{whose}{service}: {'FAIL' if problem else 'OK'}, {planned[service]}", problem)
    for memory in store.memories(resolved.frozen):
        problem = check_outside_memory(memory)
        yield Line(f"{memory.name}: {'FAIL' if problem else 'OK, its packets are made before the trials'}", problem)
    if not any(checked.problem for own in checks.values() for checked in own.values()):
        yield from map(Line, _estimates(resolved, plans, checks))


def _planned_calls(plan: _ModelPlan) -> dict[str, str]:
    conditions = plan.conditions
    frozen = plan.runs[0]
    with_memory = sum(condition.searched is not None for condition in conditions)
    reviewed = plan.each * sum(condition.reviewer is not None for condition in conditions)
    spaces = with_memory * len(task_of(frozen).sources(frozen.material))
    return {
        MODEL: f"{'at most ' if reviewed else ''}{plan.each * len(conditions)} calls, and {len(plan.runs)} to warm up",
        "memory": f"{plan.each * with_memory} recalls, {with_memory} to warm up, {spaces} banks to fill",
        "reviewer": f"at most {2 * reviewed} calls",
    }


def _estimates(
    resolved: Resolved, plans: Mapping[str, _ModelPlan], checks: Mapping[str, Mapping[str, Checked]]
) -> Iterator[str]:
    sizes = _prompt_sizes(resolved, next(iter(plans.values())).conditions)
    costs = []
    for name, plan in plans.items():
        tokens = _tokens(plan, sizes, checks[name])
        pricing = pricing_of(plan.runs[0].protocol)
        for service, used in tokens.items():
            whose = name if service == MODEL else f"the {SERVICE_NAMES[service]} of {name}"
            amounts = f"{used['input_tokens']:,} input tokens and {used['output_tokens']:,} output tokens"
            if service in pricing.prices:
                costs.append(pricing.cost_of({service: used}))
                amounts += f", which cost {Money(costs[-1])}"
            yield f"Estimate for {whose}: {amounts}"
    if costs:
        max_cost = resolved.frozen.protocol.max_cost
        yield f"Estimated cost: {Money(sum(costs))}" + (f", and max_cost is {Money(max_cost)}" if max_cost else "")


def _prompt_sizes(resolved: Resolved, conditions: Sequence[Condition]) -> list[float]:
    """The mean size of each one's request, in bytes."""
    store = store_for(resolved.frozen.task_key)
    for_model = resolved.frozen.prompts.for_model
    return [
        fmean(
            len(jsontext.encode(for_model(p.question, p.evidence))) for p in store.typical_prompts(resolved, condition)
        )
        for condition in conditions
    ]


def _tokens(plan: _ModelPlan, sizes: Sequence[float], checks: Mapping[str, Checked]) -> dict[str, Counter[str]]:
    """The check shows how many tokens this server makes of a byte, and how long its replies are."""
    tokens = {}
    for service in (service for service in checks if service != "memory"):
        (call,) = checks[service].calls
        used = tokens_to_pay_for([call])[service]
        tokens_a_byte = used["input_tokens"] / len(jsontext.encode(call.request))
        called = [size for one, size in zip(plan.conditions, sizes, strict=True) if service in one.services()]
        calls_each = plan.each * (1 if service == MODEL else 2)
        tokens[service] = Counter(
            input_tokens=round(calls_each * sum(called) * tokens_a_byte),
            output_tokens=calls_each * len(called) * used["output_tokens"],
        )
    return tokens
