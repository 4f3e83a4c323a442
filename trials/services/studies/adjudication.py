"""Notes on the audit's rows, and rulings on its cells. The scope comes from `services.keys`."""

from django.db import transaction

from trials.core.errors import InputError
from trials.core.tasks.revision.corpus import Sealed
from trials.models import AuditRow, Cell, Note, Ruling, Study, User, log
from trials.queries import results
from trials.services.studies import amending, corrections


def add_note(*, actor: User, row: AuditRow, tag: str, text: str) -> None:
    if not tag and not text:
        raise InputError("Give a tag, a comment or both.")
    Note.objects.create(row=row, author=actor, tag=" ".join(tag.lower().split())[:40], text=text)


def remove_note(*, actor: User, row: AuditRow, note_id: int) -> None:
    row.notes.filter(pk=note_id, author=actor).delete()


@transaction.atomic
def rule(*, actor: User, cell: Cell, verdict: str, reason: str) -> None:
    """Unless the readers erred, the history is excluded in the same act."""
    study = _record(actor, cell, Ruling.Verdict(verdict), reason)
    if verdict != Ruling.Verdict.READER_ERROR and cell.history_id not in results.excluded_ids(study):
        amending.exclude(actor=actor, study=study, history_name=cell.history.name, reason=reason)


@transaction.atomic
def correct(*, actor: User, cell: Cell, part: Sealed, reason: str, opened_hash: str) -> None:
    """Rule that the key is wrong, and mend it."""
    study = _record(actor, cell, Ruling.Verdict.KEY_WRONG, reason)
    corrections.correct(actor=actor, study=study, row=cell.history, part=part, reason=reason, opened_hash=opened_hash)


def _record(actor: User, cell: Cell, verdict: Ruling.Verdict, reason: str) -> Study:
    study = amending.lock_amendable_row(cell.study)
    cell.rulings.create(author=actor, verdict=verdict, reason=reason)
    log.record(actor=actor, action="ruling", subject=study, detail=f"{cell.history}: {verdict.label}")
    return study
