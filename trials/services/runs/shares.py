"""Splits a run's concurrency among those who carry it out, and hands them its trials. Callers hold the run's lock."""

from math import ceil
from uuid import UUID

from django.utils import timezone

from trials.models import Run, RunShare, RunTrial
from trials.queries import runs
from trials.services.operations.leases import LEASE

# So this many workers can share a run.
MOST_SHARES = 4


def open_shares(run: Run, most: int) -> list[RunShare]:
    """New ones, for whatever part of the concurrency no share has."""
    concurrency = runs.frozen_of(run).protocol.concurrency
    held = dict(run.shares.values_list("pk", "slots"))
    run.trials.filter(taken=True).exclude(share__in=list(held)).update(taken=False)  # Their holder is gone.
    free = concurrency - sum(held.values())
    size = ceil(concurrency / most)
    return [run.shares.create(slots=min(size, free - start)) for start in range(0, free, size)]


def claim(share: RunShare, holder: UUID) -> None:
    RunShare.objects.filter(pk=share.pk).update(holder=holder)
    _give_back_trials(share)


def still_holds(share: RunShare, holder: UUID) -> bool:
    return bool(RunShare.objects.filter(pk=share.pk, holder=holder).update(seen_at=timezone.now()))


def leave(share: RunShare, holder: UUID) -> None:
    if RunShare.objects.filter(pk=share.pk, holder=holder).delete()[0]:
        _give_back_trials(share)


def any_at_work(run: Run) -> bool:
    """A lost job is sent again, but a command that was killed leaves its share behind."""
    return (run.shares.filter(seen_at__gt=timezone.now() - LEASE) if run.by_command else run.shares).exists()


def any_trial_waiting(run: Run) -> bool:
    return run.trials.filter(disposition="", taken=False).exists()


def take(run: Run, share: RunShare, needed: int, spare: int) -> list[RunTrial]:
    """Spare trials are given only while enough are left for every other share to fill its slots."""
    for_others = runs.frozen_of(run).protocol.concurrency - share.slots
    waiting = run.trials.filter(disposition="", taken=False)
    if spare and for_others and not waiting[needed + spare + for_others :].exists():
        spare = 0
    trials = list(waiting[: needed + spare])
    run.trials.filter(pk__in=[trial.pk for trial in trials]).update(taken=True, share=share.pk)
    return trials


def _give_back_trials(share: RunShare) -> None:
    RunTrial.objects.filter(run=share.run_id, taken=True, share=share.pk).update(taken=False)
