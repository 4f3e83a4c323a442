"""Gives a report and a bundle to runs that finished under release 0.1, which made them only for studies."""

from collections.abc import Callable

from django.db import transaction

from trials.models import Job, Run, RunAnalysis
from trials.services.operations import jobs
from trials.services.runs.stores import store_for

ANALYSE = "analyse_run"
_SUBJECT = "reports of earlier runs"


@transaction.atomic
def request() -> None:
    lacking = Run.objects.filter(status=Run.Status.FINISHED, study=None).exclude(
        pk__in=RunAnalysis.objects.values("run")
    )
    under_way = Job.objects.filter(subject=_SUBJECT, lease_until__isnull=False).values("target")
    run_ids = lacking.exclude(pk__in=under_way).values_list("pk", flat=True)
    jobs.enqueue(kind=ANALYSE, subject=_SUBJECT, steps_by_target=[(run_id, 1) for run_id in run_ids])


def analyse(run_id: int, step: Callable[[], None]) -> None:
    run = Run.objects.get(pk=run_id)
    store_for(run.task).analyse(run)
