"""Removes the rows of deleted runs, studies and corpora, and of imports that were abandoned.

Whatever is swept here is already hidden. The rows go in small batches, each before those that it refers to, and the
row that marks the work goes last. So a sweep can stop anywhere, and the next one goes on from there.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, transaction
from django.db.models import Exists, Model, OuterRef, QuerySet
from django.utils import timezone

from trials import models
from trials.models import Corpus, FrozenRun, History, Job, PublicPart, Run, Study, TrialSession, User
from trials.services.keys import exposures
from trials.services.operations import jobs, purging
from trials.services.transactions.locks import delete_in_batches, lock_shared_content

SWEEP = "sweep"
_SUBJECT = "deleted data"
# A request sweeps for this long, and leaves the rest to a worker.
_SECONDS_IN_A_REQUEST = 2

# Called in each batch's transaction.
_Step = Callable[[], None]


class _OutOfTimeError(Exception):
    pass


def _runs() -> QuerySet[Run]:
    return Run.with_deleted.filter(Exists(FrozenRun.objects.filter(run=OuterRef("pk"))), deleted_at__isnull=False)


def _studies() -> QuerySet[Study]:
    return Study.with_deleted.filter(deleted_at__isnull=False)


def _corpora() -> QuerySet[Corpus]:
    return Corpus.with_staged.filter(staged_until__lte=timezone.now())


def sweep_soon() -> None:
    """Sweep what can be swept at once, and queue a job for any rest."""
    deadline = time.monotonic() + _SECONDS_IN_A_REQUEST

    def stop_at_the_deadline() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTimeError

    with suppress(DatabaseError):  # The worker's timer then finds what is left.
        with suppress(_OutOfTimeError):
            sweep(step=stop_at_the_deadline)
        request()


def request() -> None:
    """Queue a job if there is something to sweep, unless one is under way or has failed."""
    is_due = _runs().exists() or _studies().exists() or _corpora().exists()
    if is_due and not Job.objects.filter(subject=_SUBJECT).exclude(status=Job.Status.DONE).exists():
        jobs.enqueue(kind=SWEEP, subject=_SUBJECT, steps_by_target=[(0, 0)])


def sweep(target: int = 0, step: _Step = lambda: None) -> None:
    """Job: remove everything that is due."""
    for run in _runs():
        _sweep_run(run, step)
    # Something that was deleted during this sweep may still rest on these, and then they wait for the next.
    for study in unreferenced(_studies(), (Run, "study")):
        _sweep_study(study, step)
    for corpus in unreferenced(_corpora(), (Study, "corpus")):
        _sweep_corpus(corpus, step)


def _sweep_run(run: Run, step: _Step) -> None:
    tables: tuple[Any, ...] = (
        models.RunTrial,
        models.RunShare,
        models.CachedReply,
        models.RunAnalysis,
        models.BundlePart,
        models.RunScores,
    )
    for table in tables:
        delete_in_batches(table.objects.filter(run=run), step)
    with transaction.atomic():
        Run.with_deleted.filter(pk=run.pk).update(study=None)
        FrozenRun.objects.filter(run=run).only("pk").delete()


def _sweep_study(study: Study, step: _Step) -> None:
    # A model's accounts are made for its one run, and go with it.
    model_ids = list(study.participants.values_list("user", flat=True)) if study.read_by_model else []
    delete_in_batches(models.Exposure.objects.filter(user__in=model_ids), step)
    _sweep_sessions(TrialSession.objects.filter(study=study), step)
    for rows in (
        models.Bundle.objects.filter(study=study),
        models.CellTotal.objects.filter(analysis=study.pk),
        models.Analysis.objects.filter(study=study),
        models.Ruling.objects.filter(cell__study=study),
        models.Slot.objects.filter(seat__study=study),
        study.cells.all(),
        study.amendments.all(),
        models.TurnedAway.objects.filter(study=study),
        models.JoinLink.objects.filter(study=study),
    ):
        delete_in_batches(rows, step)
    with transaction.atomic():
        recruits = models.Recruit.objects.filter(study=study)
        for user_id, id_hash in recruits.values_list("participant__user", "id_hash"):
            User.objects.filter(pk=user_id).update(past_id_hash=id_hash, is_active=False)
        if study.locked_at and not study.read_by_model:
            purging.request()  # What people wrote must leave the database's file too.
        for last in (recruits, study.participants.all(), study.seats.all(), User.objects.filter(pk__in=model_ids)):
            last.delete()
        _studies().filter(pk=study.pk).delete()


def _sweep_sessions(sessions: QuerySet[TrialSession], step: _Step) -> None:
    exposures.detach_from(sessions, step)
    for table in (models.Problem, models.Submission):
        delete_in_batches(table.objects.filter(session__in=sessions), step)
    delete_in_batches(sessions, step)


def _sweep_corpus(corpus: Corpus, step: _Step) -> None:
    _sweep_sessions(TrialSession.objects.filter(history__version__corpus=corpus), step)
    delete_in_batches(History.objects.filter(version__corpus=corpus), step)
    sweep_content(step)
    with transaction.atomic():
        corpus.versions.all().delete()
        _corpora().filter(pk=corpus.pk).delete()


def sweep_content(step: _Step = lambda: None) -> None:
    """Remove the histories' text that no corpus has any longer, with its packets."""
    # Having seen one history on a thread exposes a reader to all, which is looked up through the thread's parts.
    on_a_thread_in_use = PublicPart.objects.filter(
        Exists(History.objects.filter(public=OuterRef("pk"))), thread=OuterRef("thread")
    )
    parts = unreferenced(PublicPart.objects.all(), (History, "public")).filter(~Exists(on_a_thread_in_use))
    for rows in (
        models.Packet.objects.filter(public__in=parts),
        models.UploadedPacket.objects.filter(public__in=parts),
        parts,
        unreferenced(models.StoredThread.objects.all(), (PublicPart, "thread")),
        unused_bodies(),
    ):
        delete_shared(rows, step)


def unused_bodies() -> QuerySet[models.PacketBody]:
    users = (models.Packet, "body"), (models.SourcePacket, "body"), (models.RunTrial, "packet")
    return unreferenced(models.PacketBody.objects.all(), *users)


def unreferenced(rows: QuerySet[Any], *references: tuple[type[Model], str]) -> QuerySet[Any]:
    """Keep the rows that none of these fields refers to."""
    return rows.filter(*(~Exists(table._base_manager.filter(**{field: OuterRef("pk")})) for table, field in references))


def delete_shared(rows: QuerySet[Any], step: _Step, among: list[Any] | None = None) -> int:
    """Delete content that others may be about to use, as `delete_in_batches` does."""

    def before_each() -> None:
        lock_shared_content(to_delete=True)
        step()

    return delete_in_batches(rows, before_each, among)
