"""Hosts the runner in a command, which makes sure that no other command is hosting the same runs."""

from collections.abc import Callable, Sequence
from importlib import import_module
from threading import Thread

from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from trials.core.runs.frozen import Frozen
from trials.core.runs.spending import pricing_of
from trials.errors import ConflictError
from trials.models import Job, Run
from trials.queries import experiments, runs
from trials.services.runs import outages, permission, retrying, shares, spending
from trials.services.runs.runner import Runner
from trials.services.transactions.row_locks import lock_run_row, lock_together

# Takes what is being counted, how many are done, and how many there are.
ShowProgress = Callable[[str, int, int], None]


@transaction.atomic
def reprice(first: Run, today: Sequence[Frozen]) -> None:
    """`today` is what each run of the experiment would be if it were frozen now."""
    for run, frozen in zip(lock_together(first), today, strict=True):
        is_before_memory_prices = runs.frozen_of(run).version <= 2
        pricing = pricing_of(replace(frozen, memory_prices={}) if is_before_memory_prices else frozen)
        spending.reprice(actor=None, run=run, pricing=pricing)


def host(
    *, first: Run, retry_errors: bool, use_cache: bool, show_progress: ShowProgress, load_more: Callable[[], None]
) -> None:
    """Go on until every run of the experiment has finished, or one stops.

    `load_more` loads what the caller will need afterwards, and is called while the model is at work.
    """
    if retry_errors:
        with transaction.atomic():
            retrying.reopen_errors(actor=None, together=lock_together(first))
    experiment = experiments.of(first)
    done = experiment.done

    def count_saved(count: int) -> None:
        nonlocal done
        done += count
        show_progress("Trials", done, experiment.planned)

    def load() -> None:
        preload_report_modules(first)
        load_more()

    turn = experiment.current
    for run in experiment.runs:
        if run != turn and Run.objects.filter(pk=run.pk, status=Run.Status.CANCELLED).exists():
            return  # It was cancelled on its page, just as the one before it finished.
        _host_one(run, use_cache, show_progress, count_saved, load)
        run.refresh_from_db()
        if run.status != Run.Status.FINISHED:
            return


def preload_report_modules(run: Run) -> None:
    """Import what the report needs and is slow to import. A command does so while it waits for the model."""
    import_module("trials.core.reports.estimator")
    if run.study:
        import_module("trials.core.reports.study.computing")
        import_module("celery.app.amqp")  # Closing the study sends a job.


def _host_one(
    run: Run, use_cache: bool, show_progress: ShowProgress, on_saved: Callable[[int], None], load: Callable[[], None]
) -> None:
    with transaction.atomic():
        locked = lock_run_row(run.pk)
        if locked.status == Run.Status.FINISHED:
            return
        if Job.objects.filter(subject=str(run), status=Job.Status.RUNNING, lease_until__gt=timezone.now()).exists():
            raise ConflictError("The run was cancelled, and a worker is deleting its banks. Try again in a moment.")
        permission.require_still_allowed(locked)
        outages.resume(locked)
        locked.shares.all().delete()
        (share,) = shares.open_shares(locked, 1)
    runner = Runner(locked, use_cache=use_cache)
    try:
        runner.prepare(lambda memory, built, total: show_progress(f"Packets from {memory}", built, total))
        run.refresh_from_db(fields=["planned"])
        on_saved(0)
        loading = Thread(target=load, daemon=True)
        loading.start()
        runner.run_trials(share, on_saved=on_saved)
        if reopened := runner.reopen_passing_errors():
            on_saved(-reopened)
            with transaction.atomic():
                (share,) = shares.open_shares(lock_run_row(run.pk), 1)
            runner.run_trials(share, on_saved=on_saved)
        loading.join()  # A package that another thread has half imported can fail to import here.
        runner.finish()
        runner.delete_spaces_if_cancelled()
    except KeyboardInterrupt:
        outages.pause(locked, "It was interrupted.")
        locked.shares.all().delete()
        raise
