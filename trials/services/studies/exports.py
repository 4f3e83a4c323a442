"""A study's results, a row for each submission."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django.db import transaction

from trials.core.errors import InputError
from trials.core.reports.study.record import with_causes
from trials.core.tasks.revision.scorer import Score
from trials.models import Exposure, Study, User, log
from trials.queries import audit, results
from trials.queries.readers import readers_of
from trials.services.keys import showing
from trials.services.transactions.snapshots import snapshot


@transaction.atomic
def result_rows(*, actor: User, study: Study, score_version: int | None = None) -> Iterator[dict[str, Any]]:
    """The latest scores, or an earlier version. The export is logged now, and the rows are read as they are sent."""
    showing.open_study(actor=actor, study=study, source=Exposure.Source.RESULTS)
    version = study.score_version if score_version is None else score_version
    if not 1 <= version <= study.score_version:
        raise InputError(f"The scores have versions 1 to {study.score_version}.")
    log.record(actor=actor, action="results exported", subject=study, detail=f"score version {version}")
    return _rows(study, version)


def _rows(study: Study, version: int) -> Iterator[dict[str, Any]]:
    assert study.version is not None
    of_session = ("participant", "history", "packet__arm", "seconds", "opened_at")
    columns = ("session", *(f"session__{name}" for name in of_session), "submitted_at", "exposed", "absence", "answer")
    with snapshot():
        excluded = results.excluded_ids(study)
        excluded_readers = results.excluded_readers(study)
        rescores = results.rescores(study, version)
        causes = audit.attributed_causes(study) if version == study.score_version else {}
        readers = dict(study.participants.values_list("pk", "pseudonym"))
        histories = {
            row.pk: {"family": row.family, "pair": row.pair or None, "kind": row.kind or None, "history": row.name}
            for row in study.version.histories.all()
        }
        shared = {"simulated": study.protocol.simulated, "status": study.corpus_status}
        flags = " ".join(readers_of(study).flags())
        labels = {arm: study.tag(arm).label for arm in study.protocol.arms}
        for row in results.submissions(study).values_list(*columns, "result").iterator(500):
            session, reader, history, arm, seconds, opened_at, submitted_at, exposed, absence, answer, locked = row
            score, scored_in = rescores.get(session, (locked, 1))
            # Through the type, because PostgreSQL does not keep the order of an object's members.
            plain = msgspec.to_builtins(msgspec.convert(score, Score))
            plain.pop("claimed_share", None)  # Only some rows would have it. The report gives it by arm.
            yield {
                "session": str(session),
                "reader": readers[reader],
                **shared,
                **histories[history],
                "arm": arm,
                "label": labels[arm],
                "exposed": exposed,
                "excluded": history in excluded or readers[reader] in excluded_readers,
                "disposition": absence or "answered",
                "answer": answer,
                **with_causes(plain, causes.get((str(histories[history]["history"]), arm, readers[reader]), {})),
                "score_version": scored_in,
                "seconds": round(seconds, 1),
                "opened_at": opened_at.isoformat(timespec="seconds"),
                "submitted_at": submitted_at.isoformat(timespec="seconds"),
                "flags": flags,
            }
