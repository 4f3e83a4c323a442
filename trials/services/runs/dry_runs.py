"""Tries each service of a run or an experiment once, and estimates its calls and cost. Nothing is stored."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import timedelta
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.tables import Money, counted
from trials.core.memory.arm import ArmError, companion_name
from trials.core.memory.effort import MODEL_PART
from trials.core.memory.search import AGENT, with_search
from trials.core.runs.frozen import Frozen
from trials.core.runs.ingestion_estimates import IngestionEstimate, estimate
from trials.core.runs.pipeline import LAST_TURNS
from trials.core.runs.protocol import Condition
from trials.core.runs.settings import MODEL
from trials.core.runs.spending import (
    SEARCHED,
    UNREPORTED,
    Pricing,
    Tokens,
    added,
    of_memory,
    pricing_of,
    service_name,
    spent_on,
    usage_of,
)
from trials.core.runs.trace import Call
from trials.services.memories.packets import memories_behind
from trials.services.runs import creating
from trials.services.runs.connecting import Checked, check_services, searched_sources
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Resolved


class Line(NamedTuple):
    """A line of a dry run's output."""

    text: str
    # The error message, if a check failed.
    problem: str | None = None


class _ModelPlan(NamedTuple):
    """One model's runs, from the smallest cap up."""

    runs: list[Frozen]
    # The number of trials for one condition of one run.
    per_condition: int

    @property
    def turns(self) -> list[tuple[Condition, int]]:
        """The conditions that make calls, over all runs, each with the most calls to the model in one trial."""
        calling: dict[Hashable, tuple[Condition, int]] = {}
        for frozen in self.runs:
            most = frozen.protocol.budget.max_searches + LAST_TURNS
            for one in frozen.protocol.conditions():
                calling.setdefault(frozen.setting_of(one), (one, most if one.name in frozen.agents else 1))
        return list(calling.values())

    @property
    def conditions(self) -> list[Condition]:
        return [condition for condition, _ in self.turns]


def dry_run(resolved: Resolved) -> Iterator[Line]:
    creating.require_prices_for_max_cost(resolved)
    protocol = resolved.frozen.protocol
    store = store_for(protocol)
    per_condition = creating.count_trials(resolved) // len(protocol.conditions())
    plans: dict[str, _ModelPlan] = {}
    for frozen in resolved.every_run:
        plans.setdefault(frozen.protocol.model.shown_name, _ModelPlan([], per_condition)).runs.append(frozen)
    trials = per_condition * sum(len(plan.conditions) for plan in plans.values())
    yield Line(counted(trials, "trial") + (f" in {len(resolved.every_run)} runs" if resolved.later else ""))
    largest_run = resolved._replace(frozen=resolved.every_run[-1])
    conditions = largest_run.frozen.protocol.conditions()
    candidates = (prompt for one in conditions for prompt in store.example_prompts(largest_run, one, longest=True))
    longest = max(candidates, key=lambda prompt: len(prompt.question) + sum(map(len, prompt.evidence)))
    checks = {name: dict(check_services(plan.runs[-1], longest)) for name, plan in plans.items()}
    for name, plan in plans.items():
        planned = _planned_calls(plan)
        for service, (problem, _) in checks[name].items():
            whose = f"{name}, " if len(plans) > 1 else ""
            yield Line(f"{whose}{service}: {'FAIL' if problem else 'OK'}, {planned[service]}", problem)
    caps = sorted({frozen.protocol.cap for frozen in resolved.every_run})
    by_search = {frozen.protocol.search: frozen.protocol for frozen in resolved.every_run}
    outside = {(arm.name, arm.search): arm for own in by_search.values() for arm in memories_behind(store.arms(own))}
    # How often each question is searched at each cap. A packet that is made in advance serves every model and repeat.
    by_agents = len(plans) * protocol.repeats * protocol.budget.max_searches
    ingestions: dict[tuple[str, str], IngestionEstimate] = {}
    for key, memory in outside.items():
        name = with_search(*key) if len(by_search) > 1 else memory.name
        times = by_agents if memory.search == AGENT else 1
        try:
            found = ingestions[key] = estimate(memory, store.workload(resolved).spaces, caps, times)
        except ArmError as error:
            yield Line(f"{name}: FAIL", str(error))
        else:
            to_models = f", and {found.model_calls:,} to its model and embedder" * (found.model_calls > found.calls)
            took = timedelta(seconds=round(found.seconds))
            about, when = ("at most", "during") if memory.search == AGENT else ("about", "before")
            yield Line(f"{name}: OK, {about} {found.calls:,} calls{to_models}, in {took} {when} the trials")
    all_passed = not any(checked.problem for own in checks.values() for checked in own.values())
    if all_passed and len(ingestions) == len(outside):
        yield from map(Line, _estimates(resolved, plans, checks, ingestions))


def _planned_calls(plan: _ModelPlan) -> dict[str, str]:
    conditions = plan.conditions
    frozen = plan.runs[0]
    with_memory = sum(condition.searched is not None for condition in conditions)
    reviewed = plan.per_condition * sum(condition.reviewer is not None for condition in conditions)
    calls = plan.per_condition * sum(turns for _, turns in plan.turns)
    is_a_bound = reviewed or any(one.agents for one in plan.runs)
    spaces = with_memory * len(searched_sources(frozen))
    return {
        MODEL: f"{'at most ' if is_a_bound else ''}{calls} calls, and {len(plan.runs)} to warm up",
        "memory": f"{plan.per_condition * with_memory} recalls, {with_memory} to warm up, {spaces} banks to fill",
        "reviewer": f"at most {2 * reviewed} calls",
    }


def _estimates(
    resolved: Resolved,
    plans: Mapping[str, _ModelPlan],
    checks: Mapping[str, Mapping[str, Checked]],
    ingestions: Mapping[tuple[str, str], IngestionEstimate],
) -> Iterator[str]:
    # With several searches, or a model's own, every packet is taken to fill its cap.
    is_one_search = len({frozen.protocol.search for frozen in resolved.every_run}) == 1
    tested = {name: found for (name, search), found in ingestions.items() if is_one_search and search != AGENT}
    sizes = _prompt_sizes(resolved, next(iter(plans.values())).conditions, tested)
    if any(frozen.agents for frozen in resolved.every_run):
        yield "A model that searches is taken to use every search and resend a full cap, so these are upper bounds."
    priced = []
    for name, plan in plans.items():
        priced.append((pricing_of(plan.runs[0]), _tokens(plan, sizes, checks[name])))
        for service in priced[-1][1]:
            whose = name if service == MODEL else f"the {service_name(service)} of {name}"
            yield f"Estimate for {whose}: {_describe_usage(service, *priced[-1])}"
    of_memories = added(*(of_memory(name, found.tokens) for (name, _), found in ingestions.items()))
    if any(one.searched and one.searched.base_url for one in resolved.frozen.protocol.conditions()):
        of_memories = added(of_memories, of_memory(SEARCHED, {MODEL_PART: {UNREPORTED: 1}}))
    priced.append((pricing_of(resolved.frozen), of_memories))
    for service in of_memories:
        yield f"Estimate for the {service_name(service)}: {_describe_usage(service, *priced[-1])}"
    if any(pricing.prices for pricing, _ in priced):
        max_cost = resolved.frozen.protocol.max_cost
        yield f"Estimated cost: {spent_on(priced)}" + (f", and max_cost is {Money(max_cost)}" if max_cost else "")


def _describe_usage(service: str, pricing: Pricing, tokens: Tokens) -> str:
    used = tokens[service]
    if "input_tokens" not in used:
        return "unknown, since it reports no tokens"
    amounts = f"{used['input_tokens']:,.0f} input tokens and {used.get('output_tokens', 0):,.0f} output tokens"
    return amounts + (f", which cost {Money(pricing.cost_of({service: used}))}" if service in pricing.prices else "")


def _prompt_sizes(
    resolved: Resolved, conditions: Sequence[Condition], ingestions: Mapping[str, IngestionEstimate]
) -> list[float]:
    """Return each condition's mean request size in bytes. A memory fills its cap, unless its test showed otherwise."""
    store = store_for(resolved.frozen.protocol)
    for_model = resolved.frozen.prompts.for_model
    words_shown = {companion_name(name): found.source_words for name, found in ingestions.items()}
    words_shown |= {name: found.packet_words for name, found in ingestions.items()}
    sizes = []
    for condition in conditions:
        if isinstance(condition.memory, str) and condition.memory in words_shown:
            words = words_shown[condition.memory].get(condition.word_cap, condition.word_cap)
            condition = replace(condition, word_cap=max(1, words))
        prompts = store.example_prompts(resolved, condition)
        sizes.append(fmean(len(jsontext.encode(for_model(prompt.question, prompt.evidence))) for prompt in prompts))
    return sizes


def _tokens(plan: _ModelPlan, sizes: Sequence[float], checks: Mapping[str, Checked]) -> Tokens:
    """Estimate each service's tokens, from the tokens per byte and the reply length that its check showed."""
    tokens = {}
    for service in (service for service in checks if service != "memory"):
        call = checks[service].calls[0]
        used = usage_of(Call(call.stage, call.request, call.reply))
        tokens_per_byte = used["input_tokens"] / len(jsontext.encode(call.request))
        called = [
            (plan.per_condition * (turns if service == MODEL else 2), size)
            for (one, turns), size in zip(plan.turns, sizes, strict=True)
            if service in one.services()
        ]
        tokens[service] = Counter(
            input_tokens=round(sum(calls * size for calls, size in called) * tokens_per_byte),
            output_tokens=sum(calls for calls, _ in called) * used["output_tokens"],
        )
    return tokens
