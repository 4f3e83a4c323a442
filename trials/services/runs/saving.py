"""Stores a batch of a run's results."""

from collections.abc import Sequence

from django.db import connection

from trials.core.formats import jsontext
from trials.models import Run, RunTrial
from trials.services.runs import outages, reply_cache, spending
from trials.services.runs.stores import store_of
from trials.services.runs.stores.base import Ended

_SAVE = "UPDATE trials_runtrial SET taken = %s, disposition = %s, success = %s, result_json = %s WHERE id = %s"


def save(run: Run, batch: Sequence[Ended]) -> None:
    """The caller holds the run's lock. A trial that already has a result keeps it."""
    trials = RunTrial.objects.filter(pk__in=[ended.trial.pk for ended in batch]).order_by()
    still_open = {pk for pk, disposition in trials.values_list("pk", "disposition") if not disposition}
    made_here = [ended for ended in batch if not ended.result.trace.copied]
    spending.count_calls(run, (call for ended in made_here for call in ended.result.trace.calls))
    reply_cache.keep(run, made_here)
    batch = [ended for ended in batch if ended.trial.pk in still_open]
    with connection.cursor() as cursor:
        cursor.executemany(_SAVE, list(map(_row, batch)))
    store_of(run).record(run, [ended for ended in batch if ended.result.trace.disposition != "postponed"])
    outages.note_results(run, batch)


def _row(ended: Ended) -> tuple[bool, str, bool, str, int]:
    """A postponed trial stays open. Its trace is kept, so that no call that it completed is made again."""
    result = ended.result
    disposition = "" if result.trace.disposition == "postponed" else result.trace.disposition
    return False, disposition, result.success, jsontext.encode(result).decode(), ended.trial.pk
