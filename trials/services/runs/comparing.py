"""Finds the tables of trials of what a person asks to compare. Each road records the exposure."""

from collections.abc import Sequence

from trials.core.errors import InputError
from trials.core.reports.comparison import MOST_COMPARED
from trials.core.reports.table import TrialTable
from trials.errors import ConflictError
from trials.models import Run, Study, User
from trials.queries import experiments
from trials.queries.readers import readers_of
from trials.services.runs.viewing import ExperimentView
from trials.services.studies import reports, sheets


def tables_of(*, actor: User, studies: Sequence[Study], runs: Sequence[Run]) -> dict[str, TrialTable]:
    """By the name that tables give each."""
    if len(studies) + len(runs) > MOST_COMPARED:
        raise InputError(f"Choose up to {MOST_COMPARED} studies or runs.")
    found = {study.slug: _of_study(actor, study) for study in studies}
    found |= {run.short_name: ExperimentView(experiments.alone(run), actor).table() for run in runs}
    for name in (name for name, table in found.items() if table is None):
        raise ConflictError(f"{name} has no report yet. It must be closed, and a worker must compute it.")
    return {name: table for name, table in found.items() if table}


def _of_study(actor: User, study: Study) -> TrialTable | None:
    if run := readers_of(study).run:
        return ExperimentView(experiments.alone(run), actor).table()
    finished = study.closed_at and reports.finished_report(actor=actor, study=study)
    return sheets.table_by_cell(study, finished[0]) if finished else None
