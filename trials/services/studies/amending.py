"""Notes, exclusions and early unblinding: what a coordinator may add to a study once it is locked."""

from django.db import transaction
from django.utils import timezone

from trials.core.errors import InputError, quoted
from trials.errors import ConflictError
from trials.models import Amendment, History, Study, User, log
from trials.queries import recruits
from trials.queries.readers import readers_of
from trials.services.studies import analysis, taking_part
from trials.services.transactions.row_locks import lock_study_row

MAX_REASON_CHARS = 4000


def add_amendment(*, actor: User, study: Study, kind: str, text: str, history: str = "", reader: str = "") -> Amendment:
    if bool(history) + bool(reader) != (kind == Amendment.Kind.EXCLUSION):
        raise InputError("An exclusion names one history or one reader, and no other amendment names either.")
    if reader:
        return exclude_reader(actor=actor, study=study, pseudonym=reader, reason=text)
    if history:
        return exclude(actor=actor, study=study, history_name=history, reason=text)
    with transaction.atomic():
        study = lock_amendable_row(study)
        if kind != Amendment.Kind.UNBLINDING:
            return append(actor, study, Amendment.Kind.NOTE, text)
        if readers_of(study).answers_visible:
            raise ConflictError("The answers are already visible.")
        study.unblinded_at = timezone.now()
        study.save()
        return append(actor, study, Amendment.Kind.UNBLINDING, text)


@transaction.atomic
def exclude(*, actor: User, study: Study, history_name: str, reason: str) -> Amendment:
    """Leave a history out of every total, under every arm. The schedule does not change."""
    study = lock_amendable_row(study)
    cell = study.cells.filter(qualifying=False, history__name=history_name).first()
    if cell is None:
        raise InputError(f"No history {quoted(history_name)} is in use in this study.")
    if study.amendments.filter(kind=Amendment.Kind.EXCLUSION, history=cell.history).exists():
        raise ConflictError(f"{history_name} is already excluded.")
    return append(actor, study, Amendment.Kind.EXCLUSION, reason, cell.history)


@transaction.atomic
def exclude_reader(*, actor: User, study: Study, pseudonym: str, reason: str) -> Amendment:
    """Leave a reader's answers out of every total. They keep the pay for those, and get no more trials."""
    study = lock_amendable_row(study)
    readers_of(study).require_led_by_coordinator()
    participant = study.participants.filter(pseudonym=pseudonym).first()
    if participant is None:
        raise InputError(f"This study has no reader {quoted(pseudonym)}. Give a pseudonym, such as R01.")
    if study.amendments.filter(reader=pseudonym).exists():
        raise ConflictError(f"{pseudonym} is already excluded.")
    if study.closed_at is None:
        taking_part.set_aside(participant)
    return append(actor, study, Amendment.Kind.EXCLUSION, reason, reader=pseudonym)


def lock_amendable_row(study: Study) -> Study:
    study = lock_study_row(study)
    if study.status == Study.Status.DESIGN:
        raise ConflictError("The study is not locked yet. Until it is, change the protocol itself.")
    return study


def append(
    actor: User | None,
    study: Study,
    kind: Amendment.Kind,
    text: str,
    history: History | None = None,
    version: int | None = None,
    reader: str | None = None,
) -> Amendment:
    """The caller holds the study's lock."""
    if not text.strip() or len(text) > MAX_REASON_CHARS:
        raise InputError(f"Give the reason, in up to {MAX_REASON_CHARS:,} characters. It goes with the results.")
    if recruits.names_one(study, text):
        raise InputError("The reason holds a participant's platform id, and would publish it. Use their pseudonym.")
    amendment = study.amendments.create(kind=kind, text=text, history=history, score_version=version, reader=reader)
    log.record(actor=actor, action=f"amendment: {kind}", subject=study, detail=str(history or reader or ""))
    if readers_of(study).answers_visible:
        analysis.request(study=study)
    return amendment
