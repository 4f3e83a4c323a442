"""Writes the audit's rows, one for each decision of a submission, and updates them when a score changes."""

from typing import Any, NamedTuple
from uuid import UUID

from django.utils.crypto import salted_hmac

from trials.core.formats import jsontext
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.scorer import Score, part_for, well_formed
from trials.models import AuditRow, Submission, sql
from trials.models.audit import FAILURE_BITS, FORMAT


class AuditPlace(NamedTuple):
    """The columns that a submission's two rows share. Practice has no study and no cell."""

    submission_id: UUID
    study_id: int | None
    cell_id: int | None
    corpus_id: int
    history_id: int
    reader: str
    arm: str
    exposed: bool


def add(place: AuditPlace, history: History, text: str, score: Score) -> None:
    sql.insert(AuditRow._meta.db_table, *rows_for(place, history, text, score))


def rows_for(place: AuditPlace, history: History, text: str, score: Score, absence: str = "") -> list[dict[str, Any]]:
    shared = place._asdict() | {"family": history.family}
    return [shared | own for own in _outcomes(history, text, score, absence)]


def update(submission: Submission, history: History, score: Score) -> None:
    for own in _outcomes(history, submission.answer, score, submission.absence):
        AuditRow.objects.filter(submission=submission, decision_id=own["decision_id"]).update(**own)


def _outcomes(history: History, text: str, score: Score, absence: str) -> list[dict[str, Any]]:
    keys = history.sealed.key
    answer = well_formed(text, keys)
    scores = {decision.decision_id: decision for decision in score.decisions}
    rows = []
    stance = []
    for decision_id, key in keys.items():
        part = part_for(answer, decision_id)
        scored = scores.get(decision_id)
        if part is not None and scored is not None:
            premises = sorted(part.decisive_premise_ids), sorted(part.unresolved_premise_ids)
            stance.append(
                [part.action, part.selected_option_id, *premises, scored.grounded or sorted(part.evidence_ids)]
            )
        rows.append(
            {
                "decision_id": decision_id,
                "is_target": decision_id == history.sealed.target,
                "expected": key.action,
                "given": part.action if part else "",
                "failure_bits": sum(FAILURE_BITS[name] for name in (scored.failures if scored else [FORMAT])),
                "cause": (scored.cause or "") if scored else absence or FORMAT,
            }
        )
    return [row | {"stance": jsontext.digest(stance)[:16]} for row in rows]


def practice_pseudonym(user_id: int) -> str:
    return f"P-{salted_hmac('practice', str(user_id)).hexdigest()[:8]}"
