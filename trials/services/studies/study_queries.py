"""Reads studies: their progress, who reads them, and their outcomes."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from uuid import UUID

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.jsontext import FrozenDocument
from trials.core.reports.estimates import Results
from trials.core.reports.study.estimates import StudyEstimates, study_results
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.protocol import CACHED
from trials.core.studies import protocol, schedule
from trials.errors import ConflictError, NotFoundError
from trials.models import (
    Amendment,
    Analysis,
    Corpus,
    Event,
    Participant,
    Problem,
    Rescore,
    Run,
    Seat,
    Study,
    Submission,
    TrialSession,
    User,
)
from trials.models.audit import FORMAT, UNANSWERED
from trials.services.corpora import corpus_queries
from trials.services.operations.jobs import Progress, unfinished
from trials.services.runs import run_queries


def run_by(person: User) -> QuerySet[Study]:
    return Study.objects.filter(access.studies_run_by(person)).select_related("corpus", "version").order_by("-pk")


def run(person: User, slug: str) -> Study:
    study = run_by(person).filter(slug=slug).first()
    if study is None:
        raise NotFoundError(access.NOTHING_HERE)
    return study


def places_of(person: User) -> QuerySet[Participant]:
    """The studies in which a person reads, or has read."""
    return Participant.objects.filter(user=person).select_related("study", "seat", "user").order_by("-pk")


def seats_held_by(person: User) -> QuerySet[Participant]:
    return places_of(person).filter(status=Participant.Status.SEATED)


def made_for(person: User) -> Participant | None:
    """The place for which an invite or a join link made this account."""
    return places_of(person).filter(Q(invited=True) | Q(user__recruited=True)).first()


def read_in_by(person: User) -> QuerySet[Study]:
    """The studies to which a person must stay blind, whatever their roles."""
    return Study.objects.filter(participants__user=person, participants__status=Participant.Status.SEATED)


def place_in(person: User, slug: str) -> Participant:
    participant = places_of(person).filter(study__slug=slug).first()
    if participant is None:
        raise NotFoundError(access.NOTHING_HERE)
    return participant


def participant(study: Study, name: str) -> Participant:
    """By pseudonym, or else by username."""
    readers = study.participants
    found = readers.filter(pseudonym=name).first() or readers.filter(user=User.objects.named(name)).first()
    if found is None:
        raise NotFoundError(f"This study has no reader {quoted(name)}.")
    return found


def user_to_seat(username: str) -> User:
    user = User.objects.named(username)
    if user is None or not user.is_active:
        raise InputError(
            f"There is no user {quoted(username)}. Check the spelling, or invite them, which makes an account."
        )
    return user


def problems(study: Study) -> QuerySet[Problem]:
    reported = Problem.objects.filter(session__study=study)
    return reported.select_related("session__participant", "session__history").order_by("-pk")


def log_of(study: Study) -> QuerySet[Event]:
    # A draft that was deleted may have had the same slug.
    return Event.objects.filter(subject=str(study), at__gte=study.created_at).select_related("actor").order_by("-pk")


def usable_corpus(person: User, name: str) -> Corpus:
    corpus = corpus_queries.named(corpus_queries.visible(person), name)
    if corpus.retired_at is not None:
        raise InputError(f"The corpus {quoted(name)} is retired. Choose another.")
    return corpus


def lock_subject(study: Study) -> str:
    return f"lock:{study.pk}"


def lock_progress(study: Study) -> Progress | None:
    """None unless a lock is under way, or its job has failed."""
    return unfinished(lock_subject(study)) if study.status == Study.Status.DESIGN and study.version_id else None


# How far a study has come. Nothing here tells an answer or an outcome.


class StudyProgress(NamedTuple):
    planned: int
    answered: int
    cells: int
    cells_complete: int
    free_seats: int


class ReaderProgress(NamedTuple):
    """In the qualification round, the counts are of the present attempt."""

    answered: int
    total: int
    attempt: int | None

    @property
    def done(self) -> bool:
        return self.attempt is None and self.answered == self.total


def answered_in(whole: Seat | Study) -> int:
    readers = Participant.objects.filter(**{"seat" if isinstance(whole, Seat) else "study": whole}, is_set_aside=False)
    return int(readers.aggregate(total=Sum("answered", default=0))["total"])


def free_seats(study: Study) -> QuerySet[Seat]:
    held = Participant.objects.filter(seat=OuterRef("pk"), status=Participant.Status.SEATED)
    answered = Sum("participants__answered", filter=Q(participants__is_set_aside=False), default=0)
    vacant = study.seats.filter(~Exists(held)).annotate(answered=answered)
    return vacant.filter(answered__lt=F("size")).order_by("number")


def progress_of_study(study: Study) -> StudyProgress:
    counted: Combinable = F("answers")
    if set_aside := list(study.participants.filter(is_set_aside=True, answered__gt=0)):
        theirs = TrialSession.objects.filter(
            participant__in=set_aside, scored_at__isnull=False, slot__cell=OuterRef("pk")
        )
        counted -= Coalesce(Subquery(theirs.values("slot__cell").annotate(number=Count("pk")).values("number")), 0)
    complete = Count("pk", filter=Exact(counted, study.protocol.overlap))
    return StudyProgress(
        planned=study.seats.aggregate(total=Sum("size", default=0))["total"],
        answered=answered_in(study),
        free_seats=free_seats(study).count() if study.status == Study.Status.LOCKED else 0,
        **study.cells.filter(qualifying=False).aggregate(cells=Count("pk"), cells_complete=complete),
    )


def progress_of_readers(study: Study) -> QuerySet[Participant]:
    return study.participants.select_related("seat", "user").order_by("pk")


def progress_of_reader(participant: Participant) -> ReaderProgress:
    if participant.needs_qualifying:
        attempt, answered = divmod(participant.sessions.exclude(scored_at=None).count(), protocol.PER_ATTEMPT)
        return ReaderProgress(answered, protocol.PER_ATTEMPT, attempt + 1)
    return ReaderProgress(participant.answered, participant.share, None)


# Who reads a study. A revision run keeps its answers in a study, and only this module tells such a one apart.


class Readers:
    """People, or scripts that stand in for them. Their coordinator locks the study, seats them and closes it."""

    run: Run | None = None
    # Why a decision can have no well-formed answer.
    causes_of_no_answer: tuple[str, ...] = (FORMAT,)
    # After a lock that failed, the next attempt takes the corpus as it then stands.
    keeps_corpus_version = False

    def __init__(self, study: Study) -> None:
        self.study = study

    @property
    def kind(self) -> Literal["people", "simulated", "model"]:
        return "simulated" if self.study.protocol.simulated else "people"

    @property
    def model_name(self) -> str | None:
        return None

    @property
    def answers_visible(self) -> bool:
        return self.study.closed_at is not None or self.study.unblinded_at is not None

    def require_led_by_coordinator(self) -> None:
        pass

    def seats(self, entries: list[schedule.Entry]) -> list[list[schedule.Cell]]:
        return schedule.make_schedule(self.study.protocol, entries)

    @property
    def memories(self) -> Mapping[str, MemorySettings]:
        """Those that are described in a run's protocol, and not registered."""
        return {}

    def manifest_parts(self) -> dict[str, Any]:
        return {"run": None}

    def frozen_run(self) -> FrozenDocument | None:
        return None

    def cautions(self) -> list[str]:
        return []

    def flags(self) -> list[str]:
        return []

    def cached_slots(self) -> set[int | None]:
        """Those that an earlier run's reply stood for."""
        return set()


class _Model(Readers):
    run: Run
    causes_of_no_answer = UNANSWERED
    keeps_corpus_version = True

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.run = study.run

    @property
    def kind(self) -> Literal["model"]:
        return "model"

    @property
    def model_name(self) -> str:
        return self.run.model_name

    @property
    def answers_visible(self) -> bool:
        return True

    def require_led_by_coordinator(self) -> None:
        raise ConflictError("This study holds a model run's answers. The run locks it, fills it and closes it.")

    def seats(self, entries: list[schedule.Entry]) -> list[list[schedule.Cell]]:
        assert self.study.version is not None
        families = corpus_queries.families(self.study.version, run_queries.frozen_of(self.run).protocol.limit)
        return schedule.every_cell(self.study.protocol, [entry for entry in entries if entry.family in families])

    @property
    def memories(self) -> Mapping[str, MemorySettings]:
        return run_queries.frozen_of(self.run).protocol.outside_memories()

    def manifest_parts(self) -> dict[str, Any]:
        return {"run": self.run.frozen_hash, "scorer_version": run_queries.frozen_of(self.run).scorer_version}

    def frozen_run(self) -> FrozenDocument:
        return run_queries.document_of(self.run)

    def cautions(self) -> list[str]:
        return run_queries.cautions(self.run)

    def flags(self) -> list[str]:
        return run_queries.flags(self.run)

    def cached_slots(self) -> set[int | None]:
        trials = self.run.trials.iterator(200) if CACHED in self.flags() else ()
        return {trial.slot_id for trial in trials if run_queries.result_of(trial).trace.cached}


def readers_of(study: Study) -> Readers:
    return _Model(study) if study.read_by_model else Readers(study)


def read_by_people(studies: QuerySet[Study]) -> QuerySet[Study]:
    return studies.filter(read_by_model=False)


def seated_models() -> QuerySet[Participant]:
    return Participant.objects.filter(study__read_by_model=True)


# A study's outcomes. Callers have had `services.keys` open the study, or are workers.


class AnalysisState(NamedTuple):
    results: Results | None
    stale: bool
    progress: Progress | None


def excluded_ids(study: Study) -> set[int]:
    """Of histories."""
    exclusions = study.amendments.filter(kind=Amendment.Kind.EXCLUSION, history__isnull=False)
    return set(exclusions.values_list("history", flat=True))


def excluded_readers(study: Study) -> set[str | None]:
    return set(study.amendments.filter(reader__isnull=False).values_list("reader", flat=True))


def submissions(study: Study) -> QuerySet[Submission]:
    return Submission.objects.filter(session__study=study, session__slot__isnull=False).order_by("submitted_at", "pk")


def rescores(study: Study, version: int) -> dict[UUID, tuple[Any, int]]:
    """By session: the score that a correction gave it, as of a version, and the version that last changed it."""
    rows = Rescore.objects.filter(submission__session__study=study, version__lte=version).order_by("version")
    found = rows.values_list("submission__session", "result", "version") if version > 1 else ()
    return {session: (result, scored_in) for session, result, scored_in in found}


def basis_of(study: Study) -> str:
    """Changes whenever the figures could. A withdrawal is an amendment by the time that figures exist."""
    answered = answered_in(study)
    return f"{study.status} scores={study.score_version} amendments={study.amendments.count()} answers={answered}"


def analysis_subject(study: Study) -> str:
    return f"analysis:{study.pk}"


def rescore_subject(study: Study) -> str:
    return f"rescore:{study.pk}"


def has_report(study: Study) -> bool:
    return study.closed_at is not None or study.unblinded_at is not None


def analysis_of(study: Study) -> AnalysisState:
    """`progress` is of the work that the report still waits for."""
    analysis = Analysis.objects.filter(study=study).defer("cells", "choices").first()
    rescoring = unfinished(rescore_subject(study))
    stale = analysis is None or analysis.basis != basis_of(study) or rescoring is not None
    progress = (rescoring or unfinished(analysis_subject(study))) if stale else None
    if analysis is None or study.manifest is None:
        return AnalysisState(None, stale, progress)
    estimates = jsontext.convert(analysis.result, StudyEstimates)
    return AnalysisState(study_results(estimates, study.manifest["scorer_version"]), stale, progress)
