"""Keeps the audit's rows in step with the scores."""

from typing import Any

from django.utils.crypto import salted_hmac

from trials.core.formats import jsontext
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.scoring.review import part_for, well_formed
from trials.core.tasks.revision.scoring.score import Score
from trials.models import Mark, Submission, direct
from trials.models.audit import FAILURE_BITS, FORMAT


def add(submission: Submission, history: History, corpus_id: int, cell_id: int | None, pseudonym: str | None) -> None:
    """Practice has no cell, and no pseudonym of its own."""
    session = submission.session
    shared = {
        "submission": submission,
        "study_id": session.study_id,
        "cell_id": cell_id,
        "corpus_id": corpus_id,
        "history_id": session.history_id,
        "family": history.family,
        "reader": pseudonym or _practice_pseudonym(session.reader_id),
        "arm": session.packet.arm,
        "exposed": submission.exposed or submission.after_reveal,
    }
    direct.insert(*(Mark(**shared, **fields) for fields in _outcomes(submission, history, submission.score)))


def update(submission: Submission, history: History, score: Score) -> None:
    for fields in _outcomes(submission, history, score):
        Mark.objects.filter(submission=submission, decision_id=fields["decision_id"]).update(**fields)


def _outcomes(submission: Submission, history: History, score: Score) -> list[dict[str, Any]]:
    answer, keys = well_formed(submission.answer, history.sealed.key), history.sealed.key
    scores = {decision.decision_id: decision for decision in score.decisions}
    rows, stance = [], []
    for decision_id, key in keys.items():
        part, scored = part_for(answer, decision_id), scores.get(decision_id)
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
                "cause": (scored.cause or "") if scored else submission.absence or FORMAT,
            }
        )
    return [row | {"stance": jsontext.digest(stance)[:16]} for row in rows]


def _practice_pseudonym(user_id: int) -> str:
    return f"P-{salted_hmac('practice', str(user_id)).hexdigest()[:8]}"
