"""Row locks, held until the caller's transaction ends. On SQLite every transaction is already alone."""

from django.db.models import Model

from trials.models import Corpus, Participant, Run, Study, TrialSession
from trials.queries.runs import together_with


def lock_run_row(run_id: int) -> Run:
    """Returns it freshly read."""
    return Run.objects.select_for_update(no_key=True).get(pk=run_id)


def lock_together(run: Run) -> list[Run]:
    """Every run of its experiment, or else itself alone. They are locked in order, so the caller must hold none."""
    return list(together_with(run).select_for_update(no_key=True))


def lock_corpus_row(corpus_id: int) -> Corpus:
    """Edits, new trials and check results take turns on one corpus. Returns it freshly read."""
    return Corpus.objects.select_for_update(no_key=True).get(pk=corpus_id)


def lock_study_row(study: Study) -> Study:
    """Returns it freshly read. Take locks in this file's order, so that no two requests wait on each other."""
    return Study.objects.select_for_update(no_key=True).get(pk=study.pk)


def lock_participant_row(participant: Participant) -> None:
    _lock_and_refresh(participant, "status", "share", "answered", "consented_at", "qualified_at", "is_set_aside")


def lock_session_row(session: TrialSession) -> None:
    _lock_and_refresh(session, "scored_at", "revealed_at", "ending", "seconds", "clock_from", "watched")


def _lock_and_refresh(row: Model, *fields: str) -> None:
    locked = type(row)._default_manager.select_for_update(no_key=True).filter(pk=row.pk)
    vars(row).update(locked.values(*fields).get())
