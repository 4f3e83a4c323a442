"""Changes to a locked study: notes, exclusions, early unblinding, key corrections, and audit notes and rulings."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from trials.core.errors import Fault, InputError, quoted
from trials.core.formats import jsontext
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.checks.preflight import content_findings, pair_findings
from trials.core.tasks.revision.corpus import Sealed
from trials.core.tasks.revision.files.structure import structure_faults
from trials.core.tasks.revision.scorer import scorer_of
from trials.core.tasks.revision.solver import disagreements, why_unscorable
from trials.errors import ConflictError
from trials.models import Amendment, AuditRow, Cell, History, Note, Rescore, Ruling, Study, Submission, User, log
from trials.services.answering import audit_rows
from trials.services.keys import sealed
from trials.services.operations import jobs
from trials.services.studies import analysis, recruit_queries, study_queries, taking_part
from trials.services.studies.study_queries import readers_of
from trials.services.transactions.locks import lock_study_row, require_unchanged

RESCORE = "rescore"
MAX_REASON_CHARS = 4000


def add_amendment(*, actor: User, study: Study, kind: str, text: str, history: str = "", reader: str = "") -> Amendment:
    if bool(history) + bool(reader) != (kind == Amendment.Kind.EXCLUSION):
        raise InputError("An exclusion names one history or one reader, and no other amendment names either.")
    if reader:
        return exclude_reader(actor=actor, study=study, pseudonym=reader, reason=text)
    if history:
        return _exclude_history(actor=actor, study=study, history_name=history, reason=text)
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
def _exclude_history(*, actor: User, study: Study, history_name: str, reason: str) -> Amendment:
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
    """Add an amendment, and request a new analysis if the answers are visible. The caller holds the study's lock."""
    if not text.strip() or len(text) > MAX_REASON_CHARS:
        raise InputError(f"Give the reason, in up to {MAX_REASON_CHARS:,} characters. It goes with the results.")
    if recruit_queries.mentions_an_id(study, text):
        raise InputError("The reason holds a participant's platform id, and would publish it. Use their pseudonym.")
    amendment = study.amendments.create(kind=kind, text=text, history=history, score_version=version, reader=reader)
    log.record(actor=actor, action=f"amendment: {kind}", subject=study, detail=str(history or reader or ""))
    if readers_of(study).answers_visible:
        analysis.request(study=study)
    return amendment


# Key corrections. Each makes a new version of a study's scores, and the old versions are kept.


@transaction.atomic
def _correct_key(*, actor: User, study: Study, row: History, part: Sealed, reason: str, opened_hash: str) -> Amendment:
    """Store a corrected key. `opened_hash` is the hash of the sealed part that the form showed, to catch stale tabs."""
    study = lock_study_row(study)
    if study.status != Study.Status.CLOSED:
        raise ConflictError("Keys are corrected only after the close, so that every answer is scored alike.")
    latest = study.amendments.aggregate(latest=Max("score_version", default=1))["latest"]
    before = sealed.load_corrected(study, row, latest)
    require_unchanged("This key", opened_hash=opened_hash, present_hash=jsontext.digest(before.sealed))
    if part == before.sealed:
        raise InputError("Nothing was changed.")
    match = row.matched()
    others = [sealed.load_corrected(study, match, latest)] if match else []
    if faults := _correction_faults(msgspec.structs.replace(before, sealed=part), before, others):
        raise InputError("The correction does not pass preflight. Fix it, or exclude the history instead.", faults)
    amendment = append(actor, study, Amendment.Kind.CORRECTION, reason, row, latest + 1)
    sealed.store_correction(amendment, part)
    bring_up_to_date(study=study)
    return amendment


@transaction.atomic
def bring_up_to_date(*, study: Study) -> None:
    """Have a worker apply any pending corrections, and then recompute the estimates."""
    jobs.enqueue(kind=RESCORE, subject=study_queries.rescore_subject(study), steps_by_target=[(study.pk, 1)])


def require_pair_to_differ(before: Sealed, after: Sealed, twin: core.History | None) -> None:
    """Refuse to give a pair's targets the same action. No other edit can fix that, so the form checks it first."""
    action = after.key[after.target].action if after.target in after.key else None
    if twin and action == twin.sealed.target_key.action != before.target_key.action:
        raise InputError(
            f"The target cannot become {action}, since that is the key of its matched history, {twin.id}, and a pair "
            f"must differ. If {action} is right, go back and exclude the history."
        )


def _correction_faults(after: core.History, before: core.History, others: list[core.History]) -> Sequence[Fault | str]:
    if broken := list(structure_faults(after)):
        return broken
    if reason := why_unscorable(after):
        return [reason, *disagreements(after)]

    def findings(history: core.History) -> set[str]:
        in_pair = pair_findings([history, *others]) if others else ()
        own = {finding.reason for finding in content_findings(history)}
        return own | {f"With its matched history, {others[0].id}, {finding.reason}." for finding in in_pair}

    # Report only the findings that the correction introduces.
    return sorted(findings(after) - findings(before))


@transaction.atomic
def rescore(study_id: int, step: Callable[[], None]) -> None:
    """Apply, in order, every correction that is not yet applied."""
    study = lock_study_row(Study(pk=study_id))
    for amendment in study.amendments.filter(score_version__gt=study.score_version).order_by("score_version"):
        study.score_version += 1
        affected = study_queries.submissions(study).filter(session__history=amendment.history)
        apply_correction(amendment, affected.select_related("session__packet__body"))
    study.save()
    analysis.request(study=study)


def apply_correction(correction: Amendment, submissions: Iterable[Submission]) -> None:
    """Score answers to the corrected history under its new key. The caller holds the study's lock."""
    assert correction.history is not None
    assert correction.score_version is not None
    scorer = scorer_of(correction.study.scorer_version)
    history = sealed.load_corrected(correction.study, correction.history, correction.score_version)
    for submission in submissions:
        score = scorer(history, submission.session.packet.value).score_text(submission.answer)
        if submission.absence:
            score = msgspec.structs.replace(score, format_error=submission.score.format_error)
        result = msgspec.to_builtins(score)
        Rescore.objects.create(submission=submission, version=correction.score_version, result=result)
        audit_rows.update(submission, history, score)


# Notes on audit rows, and rulings on cells. Callers get the row or cell through a scope from `keys.showing`.


def add_note(*, actor: User, row: AuditRow, tag: str, text: str) -> None:
    if not tag and not text:
        raise InputError("Give a tag, a comment or both.")
    Note.objects.create(row=row, author=actor, tag=" ".join(tag.lower().split())[:40], text=text)


def remove_note(*, actor: User, row: AuditRow, note_id: int) -> None:
    row.notes.filter(pk=note_id, author=actor).delete()


@transaction.atomic
def rule(*, actor: User, cell: Cell, verdict: str, reason: str) -> None:
    """Record a ruling on a cell. Unless the verdict is reader error, also exclude the history."""
    study = _record_ruling(actor, cell, Ruling.Verdict(verdict), reason)
    if verdict != Ruling.Verdict.READER_ERROR and cell.history_id not in study_queries.excluded_ids(study):
        _exclude_history(actor=actor, study=study, history_name=cell.history.name, reason=reason)


@transaction.atomic
def rule_with_a_correction(*, actor: User, cell: Cell, part: Sealed, reason: str, opened_hash: str) -> None:
    """Rule that the key is wrong, and correct it."""
    study = _record_ruling(actor, cell, Ruling.Verdict.KEY_WRONG, reason)
    _correct_key(actor=actor, study=study, row=cell.history, part=part, reason=reason, opened_hash=opened_hash)


def _record_ruling(actor: User, cell: Cell, verdict: Ruling.Verdict, reason: str) -> Study:
    study = lock_amendable_row(cell.study)
    cell.rulings.create(author=actor, verdict=verdict, reason=reason)
    log.record(actor=actor, action="ruling", subject=study, detail=f"{cell.history}: {verdict.label}")
    return study
