"""Counts what a run spends, and holds a run or a whole experiment to its `max_cost`. Callers hold the run's lock."""

from collections.abc import Iterable

import msgspec

from trials.core.formats.tables import Money
from trials.core.runs.spending import Pricing, Spent, Tokens, added, spent_on, tokens_to_pay_for
from trials.core.runs.trace import Call
from trials.models import Run, User, log
from trials.queries import runs
from trials.services.runs import outages
from trials.services.runs.stores import store_of


def count(run: Run, tokens: Tokens) -> None:
    run.tokens = added(run.tokens or {}, tokens)
    run.save(update_fields=["tokens"])


def count_calls(run: Run, calls: Iterable[Call]) -> None:
    count(run, tokens_to_pay_for(call for call in calls if not (call.reused or call.cached)))


def spent(run: Run) -> Spent:
    """By its whole experiment."""
    return spent_on((runs.pricing(one), one.tokens) for one in runs.together_with(run) if one.tokens)


def may_spend(run: Run) -> bool:
    """Pauses a run that has reached its limit."""
    max_cost = runs.pricing(run).max_cost
    if max_cost is None or spent(run).known < max_cost:
        return True
    pause_at_the_limit(run)
    return False


def pause_at_the_limit(run: Run) -> None:
    reached = f"It has spent {Money(spent(run).known)}, and max_cost is {Money(runs.pricing(run).max_cost or 0)}."
    outages.pause(run, f"{reached} Raise max_cost and resume. Every result and packet so far is kept.")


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
