"""Stores a row for each trial that a run will make."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from trials.models import Run, RunTrial
from trials.services.transactions.long_writes import insert_rows, write_in_batches


class PlannedTrial(NamedTuple):
    """The fields of a `RunTrial` that are known before it runs."""

    sample: str
    sample_number: int
    condition: str
    repeat: int
    slot_id: int | None = None


_NOT_YET_RUN = {"taken": False, "disposition": "", "success": False, "result_json": ""}
_COLUMNS = ("run_id", "position", "row", "row_number", "column", "repeat", "slot_id", *_NOT_YET_RUN)


def store(run: Run, plan: Iterable[PlannedTrial]) -> None:
    """`plan` must be the same each time, because this goes on from wherever an earlier attempt stopped."""
    missing = islice(enumerate(plan, 1), run.trials.count(), None)
    rows = ((run.pk, position, *trial, *_NOT_YET_RUN.values()) for position, trial in missing)
    write_in_batches(rows, lambda batch: insert_rows(RunTrial, _COLUMNS, batch, on_conflict="DO NOTHING"))
    Run.objects.filter(pk=run.pk).update(planned=run.trials.count())
