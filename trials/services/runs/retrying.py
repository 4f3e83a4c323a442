"""Opens again the trials of a run that ended in an error."""

from collections.abc import Sequence

import msgspec
from django.utils import timezone

from trials.core.reports.calls import scores_line
from trials.core.reports.estimates import AmendmentNote
from trials.models import Run, User, log
from trials.queries import runs
from trials.services.runs import run_bundles


def reopen_errors(*, actor: User | None, together: Sequence[Run]) -> int:
    """Returns how many there were. The caller holds the locks of these runs, and then resumes the first unfinished."""
    count = sum(_reopen(actor, run) for run in together)
    for run in [run for run in together if run.status != Run.Status.FINISHED][1:]:
        run.status = Run.Status.WAITING
        run.save(update_fields=["status"])
    return count


def _reopen(actor: User | None, run: Run) -> int:
    errors = run.trials.filter(disposition="error")
    count = errors.count()
    if not count:
        return 0
    if summary := runs.summary_of(run):
        text = f"Trials that had ended in an error were tried again: {count}. "
        text += f"The scores before that: {scores_line(summary, runs.condition_names(run))}."
        note = AmendmentNote("retry", timezone.now().isoformat(timespec="seconds"), None, text)
        run.amendments = [*run.amendments, msgspec.to_builtins(note)]
        if _needs_its_memory_again(run):
            run.ingestion = None
        run.status = Run.Status.PAUSED
        run.finished_at = None
        run.figures_json = ""
        run.save()
        run_bundles.forget(run)
    errors.update(disposition="", taken=False)
    log.record(actor=actor, action="errors retried", subject=run, detail=str(count))
    return count


def _needs_its_memory_again(run: Run) -> bool:
    """A finished run has deleted its spaces. Only a trial whose recall failed will search one."""
    if "memory" not in runs.frozen_of(run).protocol.services():
        return False
    failures = (result.trace.error for result in runs.results(run, disposition="error"))
    return any(failure and failure.stage == "recall" for failure in failures)
