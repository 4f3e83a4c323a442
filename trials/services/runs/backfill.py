"""Gives runs that finished under an earlier release what it did not make: a report, a bundle or a table of trials."""

from collections.abc import Callable

from django.db import transaction

from trials.models import Job, Run
from trials.services.operations import jobs
from trials.services.runs import tabulation

ANALYSE = "analyse_run"
_SUBJECT = "reports of earlier runs"


@transaction.atomic
def request() -> None:
    lacking = Run.objects.filter(status=Run.Status.FINISHED).exclude(pk__in=tabulation.up_to_date().values("run"))
    under_way = Job.objects.filter(subject=_SUBJECT, lease_until__isnull=False).values("target")
    run_ids = lacking.exclude(pk__in=under_way).values_list("pk", flat=True)
    jobs.enqueue(kind=ANALYSE, subject=_SUBJECT, steps_by_target=[(run_id, 1) for run_id in run_ids])


def analyse(run_id: int, step: Callable[[], None]) -> None:
    tabulation.analyse_run(Run.objects.get(pk=run_id))
