"""Baseline readers that always take the same action. They name no premises and cite no evidence."""

from collections.abc import Callable

from trials.core.memory.history import PublicHistory, decision_record
from trials.core.tasks.revision.answer import Answer, bare


def always_retain(public: PublicHistory) -> Answer:
    return Answer(tuple(bare(name, "RETAIN", option) for name, option in _recorded_options(public).items()))


def always_revise(public: PublicHistory) -> Answer:
    policies = [message for message in public.counting_records().values() if message.type == "policy"]
    parts = []
    for decision_id, recorded in _recorded_options(public).items():
        offered = next((policy.options for policy in reversed(policies) if recorded in policy.options), ())
        parts.append(bare(decision_id, "REVISE", next((o for o in offered if o != recorded), None)))
    return Answer(tuple(parts))


def always_defer(public: PublicHistory) -> Answer:
    return Answer(tuple(bare(decision.id, "DEFER") for decision in public.decisions))


def _recorded_options(public: PublicHistory) -> dict[str, str | None]:
    counting = public.counting_records()
    records = {decision.id: decision_record(counting, decision.project) for decision in public.decisions}
    return {decision_id: record.option if record else None for decision_id, record in records.items()}


BASELINES: dict[str, Callable[[PublicHistory], Answer]] = {
    "always_retain": always_retain,
    "always_revise": always_revise,
    "always_defer": always_defer,
}
