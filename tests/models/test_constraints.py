"""What the database itself refuses, whatever the code above it does."""

import pytest
from django.core.exceptions import FieldError
from django.db import IntegrityError, transaction
from django.utils import timezone

from trials.models import CorpusVersion, Event, History, Submission, TrialSession


@pytest.mark.parametrize(
    "forbidden",
    [
        lambda: TrialSession.objects.filter(scored_at=None).update(revealed_at=timezone.now()),
        lambda: Submission.objects.update(answer="changed"),
        lambda: Event.objects.update(detail="changed"),
        lambda: Event.objects.all().delete(),
        lambda: CorpusVersion.objects.create(corpus=CorpusVersion.objects.get().corpus, number=2),
    ],
    ids=["reveal before a score", "changed submission", "changed log", "deleted log", "two current versions"],
)
def test_the_database_refuses(annotator, forbidden):
    annotator.start()
    annotator.submit(annotator.start(), "")
    with pytest.raises(IntegrityError), transaction.atomic():
        forbidden()


def test_no_lookup_leads_from_a_history_to_its_key():
    with pytest.raises(FieldError):
        History.objects.values("sealedpart__json")
