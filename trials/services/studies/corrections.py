"""Key corrections. Each makes a new version of a study's scores, and the old ones stay."""

from collections.abc import Callable, Iterable

import msgspec
from django.db import transaction
from django.db.models import Max

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.checks.preflight import content_findings, pair_findings
from trials.core.tasks.revision.corpus import Sealed
from trials.core.tasks.revision.files.structure import structure_faults
from trials.core.tasks.revision.scorer import scorer_of
from trials.core.tasks.revision.solver import disagreements, why_unscorable
from trials.errors import ConflictError
from trials.models import Amendment, History, Rescore, Study, Submission, User
from trials.queries import results
from trials.services.answering import audit_rows
from trials.services.keys import sealed
from trials.services.operations import jobs
from trials.services.studies import amending, analysis
from trials.services.transactions.row_locks import lock_study_row
from trials.services.transactions.stale_forms import require_unchanged

RESCORE = "rescore"


@transaction.atomic
def correct(*, actor: User, study: Study, row: History, part: Sealed, reason: str, opened_hash: str) -> Amendment:
    """`opened_hash` is of the sealed part that the form started from, so that a stale tab undoes nothing."""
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
    if faults := _faults(msgspec.structs.replace(before, sealed=part), before, others):
        raise InputError("The correction does not pass preflight. Mend it, or exclude the history instead.", faults)
    amendment = amending.append(actor, study, Amendment.Kind.CORRECTION, reason, row, latest + 1)
    sealed.store_correction(amendment, part)
    bring_up_to_date(study=study)
    return amendment


@transaction.atomic
def bring_up_to_date(*, study: Study) -> None:
    """Have a worker apply any correction that is not yet applied, and then compute the figures afresh."""
    jobs.enqueue(kind=RESCORE, subject=results.rescore_subject(study), steps_by_target=[(study.pk, 1)])


def require_pair_to_differ(before: Sealed, after: Sealed, twin: core.History | None) -> None:
    """No other change to the sealed part can mend this, so an editor checks it before anything else."""
    action = after.key[after.target].action if after.target in after.key else None
    if twin and action == twin.sealed.target_key.action != before.target_key.action:
        raise InputError(
            f"The target cannot become {action}, since that is the key of its matched history, {twin.id}, and a pair "
            f"must differ. If {action} is right, go back and exclude the history."
        )


def _faults(after: core.History, before: core.History, others: list[core.History]) -> list[str]:
    if broken := [f"{place}: {cause}" for place, cause in structure_faults(after)]:
        return broken
    if reason := why_unscorable(after):
        return [reason, *disagreements(after)]

    def findings(history: core.History) -> set[str]:
        in_pair = pair_findings([history, *others]) if others else ()
        own = {finding.reason for finding in content_findings(history)}
        return own | {f"With its matched history, {others[0].id}, {finding.reason}." for finding in in_pair}

    # A flag that the history already had is not the correction's doing.
    return sorted(findings(after) - findings(before))


@transaction.atomic
def rescore(study_id: int, step: Callable[[], None]) -> None:
    """Apply, in order, every correction that is not yet applied."""
    study = lock_study_row(Study(pk=study_id))
    for amendment in study.amendments.filter(score_version__gt=study.score_version).order_by("score_version"):
        study.score_version += 1
        affected = Submission.objects.filter(
            session__study=study, session__slot__isnull=False, session__history=amendment.history
        )
        apply(amendment, affected.select_related("session__packet"))
    study.save()
    analysis.request(study=study)


def apply(correction: Amendment, submissions: Iterable[Submission]) -> None:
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
