"""Deletes runs, experiments, studies, corpora and suites.

One short transaction checks that nothing rests on the thing, hides it and logs that. `sweeping` then removes its rows.
"""

from abc import ABC, abstractmethod
from uuid import uuid4

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from trials import access
from trials.core.errors import quoted
from trials.core.formats.tables import counted, first_few
from trials.errors import ConflictError
from trials.models import (
    CachedReply,
    CheckReport,
    Corpus,
    Job,
    OpenSpace,
    RecallSuite,
    Role,
    Run,
    RunTrial,
    Study,
    Submission,
    TrialSession,
    User,
    log,
)
from trials.services.operations import sweeping
from trials.services.runs import run_queries, trial_loop
from trials.services.runs.run_queries import Experiment
from trials.services.runs.runner import may_have_spaces
from trials.services.studies import design, study_queries
from trials.services.transactions.locks import lock_corpus_row, lock_study_row, lock_together


class Deletion(ABC):
    """The deletion of one thing, which a person may see, by that person."""

    noun: str
    # As the log gives it.
    name: str

    def __init__(self, actor: User) -> None:
        self._actor = actor

    def preview(self) -> list[str]:
        """Return what would go, or raise `ConflictError` with the reason why nothing may."""
        self._require_allowed()
        return self._contents()

    def carry_out(self) -> None:
        contents = self.preview()  # Counting can take a while, so it stays out of the transaction.
        with transaction.atomic():
            self._lock()
            self._require_allowed()
            self._hide()
            log.record(actor=self._actor, action=f"{self.noun} deleted", subject=self.name, detail="; ".join(contents))
        sweeping.sweep_soon()

    @abstractmethod
    def _contents(self) -> list[str]: ...

    def _lock(self) -> None:
        """Lock the thing's rows, and read them again."""
        return

    @abstractmethod
    def _require_allowed(self) -> None: ...

    @abstractmethod
    def _hide(self) -> None: ...


class ExperimentDeletion(Deletion):
    """Of a single run, or of all the runs of an experiment."""

    def __init__(self, actor: User, experiment: Experiment) -> None:
        super().__init__(actor)
        self._experiment = experiment
        self.noun = experiment.noun
        self.name = f"{experiment.noun}:{experiment.id}"

    def _contents(self) -> list[str]:
        runs = self._experiment.runs
        studies = [run.study for run in runs if run.study]
        return [
            f"{counted(len(runs), 'run')}, with every report and bundle",
            f"{counted(RunTrial.objects.filter(run__in=runs).count(), 'trial')}, with every trace",
            counted(CachedReply.objects.filter(run__in=runs).count(), "cached reply"),
            *(["the audit, with its notes, rulings and amendments"] if studies else []),
        ]

    def _lock(self) -> None:
        self._experiment = self._experiment._replace(runs=lock_together(self._experiment.first))
        if not self._experiment.runs:
            raise ConflictError(f"The {self.noun} has just been deleted.")

    def _require_allowed(self) -> None:
        experiment = self._experiment
        if experiment.is_single and (whole := experiment.first.experiment):
            raise ConflictError(f"The experiment {whole} rests on this run. Delete the whole experiment instead.")
        for run in experiment.runs:
            status = run_queries.state_of(run)[0]
            if status == Run.Status.RUNNING:
                raise ConflictError(f"The {self.noun} is still going. Cancel it first.")
            if status == Run.Status.PAUSED and may_have_spaces(run):
                raise ConflictError(
                    f"The {self.noun} may have spaces in a memory. Cancel it first, which deletes them."
                )
            has_a_job = Job.objects.filter(subject=str(run), lease_until__isnull=False).exists()
            if status == Run.Status.CANCELLED and (has_a_job or trial_loop.any_share_active(run)):
                raise ConflictError(f"The {self.noun} is still ending its last calls. Try again in a moment.")

    def _hide(self) -> None:
        runs = self._experiment.runs
        for study in (run.study for run in runs if run.study):
            _hide_study(lock_study_row(study))
        subjects = list(map(str, runs))
        Job.objects.filter(subject__in=subjects).delete()
        OpenSpace.objects.filter(subject__in=subjects).update(abandoned=True)
        emptied = {"status": Run.Status.CANCELLED, "finished_at": None, "figures_json": "", "message": ""}
        Run.objects.filter(pk__in=[run.pk for run in runs]).update(deleted_at=timezone.now(), amendments=[], **emptied)


class StudyDeletion(Deletion):
    """Of a draft, or of a closed study that people read."""

    noun = "study"

    def __init__(self, actor: User, study: Study) -> None:
        super().__init__(actor)
        self._study = study
        self.name = str(study)

    def _contents(self) -> list[str]:
        study = self._study
        if study.closed_at is None:
            return ["its protocol", "your preview trials"]
        answers = counted(Submission.objects.filter(session__study=study).count(), "answer")
        return [
            f"{answers} by {counted(study.participants.count(), 'reader')}",
            "its protocol, report and bundle",
            "the audit, with its notes, rulings and amendments",
            *(["the platform ids and the list of payments"] if study.protocol.recruitment else []),
        ]

    def _lock(self) -> None:
        self._study = lock_study_row(self._study)

    def _require_allowed(self) -> None:
        study = self._study
        if run := study_queries.readers_of(study).run:
            raise ConflictError(f"The run {run.uuid} rests on this study. Delete the run instead.")
        if study.status == Study.Status.DESIGN:
            design.require_in_design(study)
        elif study.closed_at is None:
            raise ConflictError("The study is locked and taking answers. Once it is closed, an admin can delete it.")
        elif not access.has_role(self._actor, Role.ADMIN):
            raise ConflictError("Only an admin can delete a closed study that people read.")

    def _hide(self) -> None:
        _hide_study(self._study)


def _hide_study(study: Study) -> None:
    subjects = (study_queries.lock_subject, study_queries.analysis_subject, study_queries.rescore_subject)
    Job.objects.filter(subject__in=[subject_of(study) for subject_of in subjects]).delete()
    Study.objects.filter(pk=study.pk).update(deleted_at=timezone.now(), slug=f"deleted-{uuid4().hex}")


class CorpusDeletion(Deletion):
    noun = "corpus"

    def __init__(self, actor: User, corpus: Corpus) -> None:
        super().__init__(actor)
        self._corpus = corpus
        self.name = str(corpus)

    def _contents(self) -> list[str]:
        corpus = self._corpus
        practice = Submission.objects.filter(session__history__version__corpus=corpus, session__study=None)
        return [
            f"{counted(corpus.current.history_count, 'history')}, with every key",
            f"{counted(corpus.versions.count(), 'version')}, with the checks and the packets",
            counted(practice.count(), "practice answer"),
        ]

    def _lock(self) -> None:
        self._corpus = lock_corpus_row(self._corpus.pk)

    def _require_allowed(self) -> None:
        access.require_role(self._actor, Role.AUTHOR)
        corpus = self._corpus
        if corpus.builtin:
            raise ConflictError("The built-in corpus cannot be deleted, because the worked example is in it.")
        # A draft that has moved to another corpus may still have previews on this one.
        previewed = TrialSession.objects.filter(history__version__corpus=corpus, purpose=TrialSession.Purpose.PREVIEW)
        studies = Study.objects.filter(Q(corpus=corpus) | Q(pk__in=previewed.values("study"))).order_by("pk")
        if names := list(dict.fromkeys(map(_named_in_a_refusal, studies))):
            raise ConflictError(
                f"These rest on {quoted(corpus.name)}: {first_few(names)}. Delete them first, or retire the corpus."
            )

    def _hide(self) -> None:
        corpus = self._corpus
        Job.objects.filter(
            subject__in=list(map(str, CheckReport.objects.filter(version__corpus=corpus).only("pk")))
        ).delete()
        corpus.versions.update(is_current=False)
        Corpus.objects.filter(pk=corpus.pk).update(name=f"(deleted {uuid4()})", staged_until=timezone.now())


def _named_in_a_refusal(study: Study) -> str:
    if (run := study_queries.readers_of(study).run) is None:
        return f"the study {study.slug}"
    return f"the experiment {run.experiment}" if run.experiment else f"the run {run.uuid}"


class SuiteDeletion(Deletion):
    """Nothing rests on a suite, since each run has its own copy."""

    noun = "suite"

    def __init__(self, actor: User, suite: RecallSuite) -> None:
        super().__init__(actor)
        self._suite = suite
        self.name = str(suite)

    def _contents(self) -> list[str]:
        return [f"{counted(self._suite.case_count, 'case')}, of which earlier runs keep their own copy"]

    def _require_allowed(self) -> None:
        access.require_role(self._actor, Role.AUTHOR)

    def _hide(self) -> None:
        RecallSuite.objects.filter(pk=self._suite.pk).only("pk").delete()
