"""Counts a run's errors and spending, and pauses the run for an outage, a lost permission or its `max_cost`.

The run pauses so that none of these becomes a score.
"""

from collections.abc import Iterable

import msgspec

from trials import access
from trials.core.formats.tables import Money
from trials.core.runs.calling import LIMITS
from trials.core.runs.settings import SERVICE_NAMES
from trials.core.runs.spending import Pricing, Spent, Tokens, added, spent_on, tokens_to_pay_for
from trials.core.runs.trace import SERVICE_OF, Call, Result
from trials.errors import ConflictError
from trials.models import Role, Run, RunTrial, User, log
from trials.services.memories import arm_queries
from trials.services.runs import run_queries
from trials.services.runs.stores import store_of
from trials.services.runs.stores.base import Ended

_MAX_STREAK = 5
RESUME_ADVICE = "Resume when it is back, and those trials are tried again."


def pause(run: Run, message: str) -> None:
    if Run.objects.filter(pk=run.pk, status=Run.Status.RUNNING).update(status=Run.Status.PAUSED, message=message):
        run.status = Run.Status.PAUSED


def note_results(run: Run, batch: Iterable[Ended]) -> str | None:
    """Update each service's streak of errors, and return any reason to pause. The caller holds the run's lock."""
    reasons = []
    before = {service: streak for service, streak in run.streaks.items() if streak}
    for trial, _, result, _ in batch:
        error = result.trace.error
        if result.trace.copied:
            continue
        if result.trace.disposition != "postponed":
            reasons.append(_update_streaks(run, trial, result))
        elif error is not None and error.kind not in LIMITS:
            reasons.append(f"{error.message} {RESUME_ADVICE}")
        elif error is not None:
            cause = "has no quota left" if error.kind == "no_quota" else "is refusing calls"
            name = SERVICE_NAMES[error.service]
            reasons.append(f"The {name} {cause} ({error.kind}): {error.message} Resume when it takes calls again.")
    if before != {service: streak for service, streak in run.streaks.items() if streak}:
        run.save(update_fields=["streaks"])
    return next(filter(None, reasons), None)


def _update_streaks(run: Run, trial: RunTrial, result: Result) -> str | None:
    for call in (call for call in result.trace.calls if not call.reused):
        service = SERVICE_OF[call.stage]
        streak = run.streaks.get(service, [])
        is_trial_at_fault = result.service_is_up or (result.trace.error and result.trace.error.kind == "too_large")
        if call.reply is None and not is_trial_at_fault:
            run.streaks[service] = [*streak, trial.pk]
        elif len(streak) < _MAX_STREAK:  # A late success from before the pause keeps the streak.
            run.streaks[service] = []
    if (error := result.trace.error) and len(run.streaks[error.service]) >= _MAX_STREAK:
        name = SERVICE_NAMES[error.service]
        return f"The {name} failed {_MAX_STREAK} times in a row ({error.kind}): {error.message} {RESUME_ADVICE}"
    return None


def resume(run: Run) -> None:
    """Mark the run as running, and reopen the trials in its error streaks. The caller holds the run's lock.

    A reopened trial loses its result, but keeps its trace.
    """
    if run.status != Run.Status.RUNNING:
        # A run in which the model searches for itself also runs trials of the runs that wait for it.
        waiting = run_queries.together_with(run).filter(status=Run.Status.WAITING)
        every = (run.streaks, *waiting.values_list("streaks", flat=True))
        failed = [pk for streaks in every for streak in streaks.values() for pk in streak]
        RunTrial.objects.filter(pk__in=failed, disposition="error").update(disposition="", taken=False)
        waiting.update(streaks={})
        run.streaks = {}
    run.status = Run.Status.RUNNING
    run.message = ""
    run.save()


def require_still_allowed(run: Run) -> None:
    """Raise `ConflictError` if the run's owner has lost access, or an endpoint that it needs is out of use."""
    # Whoever runs a command can already read the database. Such a run's owner may only view the results.
    owner = None if run.by_command else run.owner
    if owner is not None and not access.has_role(owner, Role.COORDINATOR):
        raise ConflictError(f"{owner}, who started this run, is no longer an active coordinator.")
    if run.study:
        access.require_corpus_usable(owner, run.study.corpus)
    frozen = run_queries.frozen_of(run)
    protocol = frozen.protocol
    endpoints = [service.endpoint for service in protocol.services().values()]
    if frozen.agents or not run.is_prepared:  # Otherwise the memories have made every packet.
        endpoints += [memory.endpoint for memory in protocol.outside_memories().values()]
        endpoints += arm_queries.withdrawn_among(frozen.memory_versions.keys() - protocol.memories.keys())
    if reason := arm_queries.why_withdrawn(filter(None, endpoints)):
        raise ConflictError(reason)


def may_continue(run: Run) -> bool:
    """Return whether the run is running, after pausing it if it is no longer allowed."""
    if run.status == Run.Status.RUNNING:
        try:
            require_still_allowed(run)
        except ConflictError as error:
            pause(run, str(error))
    return run.status == Run.Status.RUNNING


# Spending. `max_cost` applies to a whole experiment. Callers that change a run hold its lock.


def count_tokens(run: Run, tokens: Tokens) -> None:
    run.tokens = added(run.tokens or {}, tokens)
    run.save(update_fields=["tokens"])


def count_calls(run: Run, calls: Iterable[Call]) -> None:
    count_tokens(run, tokens_to_pay_for(call for call in calls if not (call.reused or call.cached)))


def spent(run: Run) -> Spent:
    """Return what the run's whole experiment has spent."""
    return spent_on((run_queries.pricing(one), one.tokens) for one in run_queries.together_with(run) if one.tokens)


def may_spend(run: Run) -> bool:
    """Return whether the run is under its `max_cost`, and pause it if not."""
    max_cost = run_queries.pricing(run).max_cost
    if max_cost is None or spent(run).known < max_cost:
        return True
    pause_at_max_cost(run)
    return False


def pause_at_max_cost(run: Run) -> None:
    max_cost = run_queries.pricing(run).max_cost or 0
    reached = f"It has spent {Money(spent(run).known)}, and max_cost is {Money(max_cost)}."
    pause(run, f"{reached} Raise max_cost and resume. Every result and packet so far is kept.")


def reprice(*, actor: User | None, run: Run, pricing: Pricing) -> None:
    """Store new prices and `max_cost`. A finished run keeps its `max_cost`, and new prices invalidate its report."""
    present = run_queries.pricing(run)
    is_finished = run.status == Run.Status.FINISHED
    changed = present.changed_to(Pricing(pricing.prices, present.max_cost) if is_finished else pricing)
    if changed == present:
        return
    run.pricing = msgspec.to_builtins(changed)
    run.save(update_fields=["pricing"])
    log.record(actor=actor, action="run repriced", subject=run, detail="; ".join(changed.changes))
    if is_finished:
        store_of(run).forget_analysis(run)
