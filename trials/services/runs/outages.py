"""Tells an outage from a trial's own failure, so that an outage pauses a run and is never a score."""

from collections.abc import Iterable

from trials.core.runs.settings import SERVICE_NAMES
from trials.core.runs.trace import SERVICE_OF, Result
from trials.models import Run, RunTrial
from trials.services.runs.stores.base import Ended

ERRORS_TO_PAUSE = 5
ADVICE = "Resume when it is back, and those trials are tried again."


def pause(run: Run, message: str) -> None:
    if Run.objects.filter(pk=run.pk, status=Run.Status.RUNNING).update(status=Run.Status.PAUSED, message=message):
        run.status = Run.Status.PAUSED


def note_results(run: Run, batch: Iterable[Ended]) -> None:
    """The caller holds the run's lock."""
    before = {service: streak for service, streak in run.streaks.items() if streak}
    for trial, _, result in batch:
        error = result.trace.error
        if result.trace.copied:
            continue
        if result.trace.disposition != "postponed":
            _count_errors_in_a_row(run, trial, result)
        elif error is not None:
            cause = "has no quota left" if error.kind == "no_quota" else "is refusing calls"
            name = SERVICE_NAMES[error.service]
            pause(run, f"The {name} {cause} ({error.kind}): {error.message} Resume when it takes calls again.")
    if before != {service: streak for service, streak in run.streaks.items() if streak}:
        run.save(update_fields=["streaks"])


def _count_errors_in_a_row(run: Run, trial: RunTrial, result: Result) -> None:
    for call in (call for call in result.trace.calls if not call.reused):
        service = SERVICE_OF[call.stage]
        streak = run.streaks.get(service, [])
        is_its_own_fault = result.service_is_up or (result.trace.error and result.trace.error.kind == "too_large")
        if call.reply is None and not is_its_own_fault:
            run.streaks[service] = [*streak, trial.pk]
        elif len(streak) < ERRORS_TO_PAUSE:  # A late success from before the pause does not undo it.
            run.streaks[service] = []
    if (error := result.trace.error) and len(run.streaks[error.service]) >= ERRORS_TO_PAUSE:
        name = SERVICE_NAMES[error.service]
        pause(run, f"The {name} failed {ERRORS_TO_PAUSE} times in a row ({error.kind}): {error.message} {ADVICE}")


def resume(run: Run) -> None:
    """Trials that ended in a service's last errors lose their result, but keep its trace. The caller holds the lock."""
    if run.status != Run.Status.RUNNING:
        failed = [pk for streak in run.streaks.values() for pk in streak]
        run.trials.filter(pk__in=failed, disposition="error").update(disposition="", taken=False)
        run.streaks = {}
    run.status = Run.Status.RUNNING
    run.message = ""
    run.save()
