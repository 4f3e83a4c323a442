"""Finds the score sheets of what a person asks to compare. Each road records the exposure."""

from collections.abc import Sequence

from trials.core.errors import InputError
from trials.core.reports.scores.comparison import MOST_COMPARED
from trials.core.reports.scores.sheet import TrialTable
from trials.errors import ConflictError
from trials.models import Run, Study, User
from trials.queries.readers import readers_of
from trials.services.runs.viewing import RunView
from trials.services.studies import reports, sheets


def sheets_of(*, actor: User, studies: Sequence[Study], runs: Sequence[Run]) -> dict[str, TrialTable]:
    """By the name that tables give each."""
    if len(studies) + len(runs) > MOST_COMPARED:
        raise InputError(f"Choose up to {MOST_COMPARED} studies or runs.")
    found = {study.slug: _of_study(actor, study) for study in studies}
    found |= {run.short_name: RunView(run, actor).sheet() for run in runs}
    for name in (name for name, sheet in found.items() if sheet is None):
        raise ConflictError(f"{name} has no report yet. It must be closed, and a worker must compute it.")
    return {name: sheet for name, sheet in found.items() if sheet}


def _of_study(actor: User, study: Study) -> TrialTable | None:
    if run := readers_of(study).run:
        return RunView(run, actor).sheet()
    finished = study.closed_at and reports.finished_report(actor=actor, study=study)
    return sheets.sheet_of_people(study, finished[0]) if finished else None
