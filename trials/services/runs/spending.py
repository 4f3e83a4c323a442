"""Counts what a run spends, and holds a run or a whole experiment to its `max_cost`. Callers hold the run's lock."""

from collections.abc import Iterable

import msgspec

from trials.core.formats.tables import Money
from trials.core.runs.spending import Pricing, tokens_to_pay_for
from trials.core.runs.trace import Call
from trials.models import Run, User
from trials.queries import runs
from trials.services.operations import log
from trials.services.runs import outages
from trials.services.runs.stores import store_of


def count(run: Run, calls: Iterable[Call]) -> None:
    run.tokens = tokens_to_pay_for((call for call in calls if not (call.reused or call.cached)), run.tokens)
    run.save(update_fields=["tokens"])


def spent(run: Run) -> float:
    """By its whole experiment."""
    return sum(runs.pricing(one).cost_of(one.tokens) for one in runs.together_with(run) if one.tokens)


def may_spend(run: Run) -> bool:
    """Pauses a run that has reached its limit."""
    max_cost = runs.pricing(run).max_cost
    if max_cost is None or (so_far := spent(run)) < max_cost:
        return True
    reached = f"It has spent {Money(so_far)}, and max_cost is {Money(max_cost)}."
    outages.pause(run, f"{reached} Raise max_cost and resume. Every result so far is kept.")
    return False


def reprice(*, actor: User | None, run: Run, pricing: Pricing) -> None:
    """A limit that changes after a run has finished does not concern it."""
    present = runs.pricing(run)
    is_finished = run.status == Run.Status.FINISHED
    changed = present.changed_to(Pricing(pricing.prices, present.max_cost) if is_finished else pricing)
    if changed == present:
        return
    run.pricing = msgspec.to_builtins(changed)
    run.save(update_fields=["pricing"])
    log.record(actor=actor, action="run repriced", subject=run, detail="; ".join(changed.changes))
    if is_finished:
        store_of(run).forget_analysis(run)
