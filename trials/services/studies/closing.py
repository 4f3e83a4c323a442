"""Closes a study, which ends its open trials and has its report made."""

from django.db import transaction
from django.utils import timezone

from trials.models import Participant, Study, TrialSession, User, log
from trials.queries.readers import readers_of
from trials.services.studies import analysis, erasing
from trials.services.studies.amending import lock_amendable_row


@transaction.atomic
def close(*, actor: User | None, study: Study) -> Study:
    study = lock_amendable_row(study)
    if study.status == Study.Status.CLOSED:
        return study
    if actor is not None:
        readers_of(study).require_led_by_coordinator()
    # This waits for any request that holds a reader's lock, so no trial opens or is answered behind the next line.
    study.participants.filter(status=Participant.Status.SEATED).update(status=Participant.Status.CLOSED)
    still_open = TrialSession.objects.filter(study=study, participant__isnull=False, scored_at=None, ending="")
    left = still_open.update(ending=TrialSession.Ending.CLOSED, clock_from=None)
    study.status = Study.Status.CLOSED
    study.closed_at = timezone.now()
    study.save()
    log.record(actor=actor, action="study closed", subject=study, detail=f"open trials left unanswered: {left}")
    erasing.erase_ids_of_decliners(study)
    analysis.request(study=study)
    return study
