"""The steps of a run. Each is safe to repeat, and holds no transaction across a call to a service."""

from contextlib import suppress

from django.db import transaction
from django.utils import timezone

from trials.core.errors import InputError, ServiceError
from trials.core.formats import jsontext
from trials.core.reports.run import summary
from trials.core.reports.run.summary import Result
from trials.core.runs import readiness
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.trace import SERVICE_OF
from trials.core.runs.trial import Rig
from trials.errors import ConflictError
from trials.models import Run, RunTrial
from trials.queries import runs
from trials.services.operations import log
from trials.services.runs import permission, recall, revision
from trials.services.studies import amending
from trials.services.transactions.row_locks import lock_run

ERRORS_TO_PAUSE = 5


def pause(run: Run, message: str) -> None:
    Run.objects.filter(pk=run.pk, status=Run.Status.RUNNING).update(status=Run.Status.PAUSED, message=message)


def connect(run: Run) -> Rig | None:
    """The run's services, or None once it has been paused for want of a key or of permission."""
    try:
        permission.require_still_allowed(run)
        return recall.rig_for(run)
    except ConflictError as error:
        pause(run, str(error))
        return None
    except (InputError, ServiceError) as error:
        pause(run, f"{error} Mend that where the run's calls are made, and resume.")
        return None


def prepare(run: Run, rig: Rig) -> None:
    """Plan, ingest and warm up. A failure pauses the run before any trial."""
    banks = recall.banks_of(run)
    try:
        if run.study is not None:
            revision.plan(run, run.study)
        else:
            recall.plan(run)
        ingestion = readiness.ingest(rig, banks)
        readiness.warm_up(rig, banks)
    except NotReadyError as error:
        readiness.delete_banks(rig, banks)
        pause(run, f"{error} No trial was run.")
    else:
        Run.objects.filter(pk=run.pk).update(ingestion=ingestion)


def take_trials(run: Run) -> list[int]:
    """Mark as many trials taken as the run's concurrency has room for. The caller holds the run's lock."""
    waiting = run.trials.filter(disposition="")
    concurrency = runs.frozen_of(run).protocol.concurrency
    room = max(0, concurrency - run.trials.filter(taken=True).count())
    taken = list(waiting.filter(taken=False).values_list("pk", flat=True)[:room])
    waiting.filter(pk__in=taken).update(taken=True)
    return taken


def attempt(run: Run, trial: RunTrial, rig: Rig) -> Result:
    result = (recall.attempt if run.study_id is None else revision.attempt)(run, trial, rig)
    if trial.result_json and (error := result.trace.error):
        # A trial that fails again while its service answers a probe has a fault of its own, such as being too long.
        with suppress(NotReadyError):
            readiness.probe(rig, error.service, _any_bank(run), "a probe")
            result.service_is_up = True
    return result


def _any_bank(run: Run) -> str | None:
    return next((bank for texts in recall.banks_of(run).values() for bank in texts), None)


def save(run: Run, trial: RunTrial, result: Result) -> None:
    """Store a result, unless the trial already has one. The caller holds the run's lock."""
    if trial.result_json:
        earlier = runs.result_of(trial)
        result.earlier_attempts = [*earlier.earlier_attempts, earlier.trace]
    trace = result.trace
    fields = {
        "disposition": trace.disposition,
        "success": result.success,
        "result_json": jsontext.encode(result).decode(),
    }
    if not run.trials.filter(pk=trial.pk, disposition="").update(taken=False, **fields):
        return
    if run.study_id is not None and trace.error is None:
        revision.submit(run, trial, result)
    for call in trace.calls:
        service = SERVICE_OF[call.stage]
        streak = run.streaks.get(service, [])
        if call.reply is None and not result.service_is_up:
            run.streaks[service] = [*streak, trial.pk]
        elif len(streak) < ERRORS_TO_PAUSE:  # A late success from before the pause does not undo it.
            run.streaks[service] = []
    if trace.error and len(run.streaks[trace.error.service]) >= ERRORS_TO_PAUSE and run.status == Run.Status.RUNNING:
        run.status = Run.Status.PAUSED
        run.message = (
            f"The {trace.error.service} failed {ERRORS_TO_PAUSE} times in a row ({trace.error.kind}): "
            f"{trace.error.message} Resume when it is back, and those trials are tried again."
        )
    run.save(update_fields=["streaks", "status", "message"])


def reopen_outage(run: Run) -> None:
    """On resuming, trials that ended in a service's last run of errors lose their result but keep its trace."""
    if run.status != Run.Status.RUNNING:
        failed = [pk for streak in run.streaks.values() for pk in streak]
        run.trials.filter(pk__in=failed, disposition="error").update(disposition="", taken=False)
        run.streaks = {}


def finish(run: Run, rig: Rig) -> None:
    """Every trial has a result. Compute the figures, tidy up, and close."""
    protocol, banks = runs.frozen_of(run).protocol, recall.banks_of(run)
    try:
        # An outage that began within the last few trials is too short to have paused the run.
        for service in (service for service, streak in run.streaks.items() if streak):
            readiness.probe(rig, service, _any_bank(run), "on the last trials, and again when probed")
    except NotReadyError as error:
        pause(run, f"{error} Resume when it is back, and those trials are tried again.")
        return
    Run.objects.filter(pk=run.pk).update(streaks={})
    if run.study is not None:
        revision.submit_errors(run)
    computed = summary.summarise(runs.results(run), protocol.columns)
    remote = protocol.memory.kind != "builtin"
    kept = [bank for texts in banks.values() for bank in texts] if protocol.memory.keep_banks else []
    computed["banks_left"] = (kept or readiness.delete_banks(rig, banks)) if remote else []
    with transaction.atomic():
        run = lock_run(run.pk)
        if run.finished_at is not None:
            return
        run.status, run.message, run.finished_at = Run.Status.FINISHED, "", timezone.now()
        run.figures_json = jsontext.encode(computed).decode()
        run.save()
        log.record(actor=None, action="run finished", subject=run)
        if run.study is not None:
            amending.close(actor=None, study=run.study)
