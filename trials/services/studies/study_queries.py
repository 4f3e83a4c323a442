"""Reads studies: their progress, who reads them, and their outcomes."""

from collections.abc import Iterator, Mapping, Sequence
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
from trials.core.memory.search import DEFAULT_SEARCH, Search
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
    Job,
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
    """Return a study that this person may run."""
    return access.first_or_404(run_by(person).filter(slug=slug))


def places_of(person: User) -> QuerySet[Participant]:
    """Return a person's participant rows, one for each study in which they read or have read."""
    return Participant.objects.filter(user=person).select_related("study", "seat", "user").order_by("-pk")


def seats_held_by(person: User) -> QuerySet[Participant]:
    return places_of(person).filter(status=Participant.Status.SEATED)


def made_for(person: User) -> Participant | None:
    """Return the participant row for which an invite or a join link created this account, if any."""
    return places_of(person).filter(Q(invited=True) | Q(user__recruited=True)).first()


def read_in_by(person: User) -> QuerySet[Study]:
    """Return the studies in which a person is seated, and to which they must stay blind whatever their roles."""
    return Study.objects.filter(participants__user=person, participants__status=Participant.Status.SEATED)


def place_in(person: User, slug: str) -> Participant:
    return access.first_or_404(places_of(person).filter(study__slug=slug))


def participant(study: Study, name: str) -> Participant:
    """Find a study's reader by pseudonym, or else by username."""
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
    """Return the progress of a lock that is running or has failed, or else None."""
    return unfinished(lock_subject(study)) if study.status == Study.Status.DESIGN and study.version_id else None


# Progress. None of this reveals an answer or an outcome.


class StudyProgress(NamedTuple):
    planned: int
    answered: int
    cells: int
    cells_complete: int
    free_seats: int


class ReaderProgress(NamedTuple):
    """A reader's progress. During the qualification round, the counts are for the current attempt."""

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


# Who reads a study. A model's revision run keeps its answers in a study, and these classes hold what differs.


class Readers:
    """A study's human or simulated readers. The coordinator locks the study, seats them and closes it."""

    run: Run | None = None
    # The possible causes of a decision's having no well-formed answer.
    causes_of_no_answer: tuple[str, ...] = (FORMAT,)
    # False means that, after a failed lock, the next attempt uses the corpus's latest version.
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
        return has_report(self.study)

    def require_led_by_coordinator(self) -> None:
        pass

    def seats(self, entries: list[schedule.Entry]) -> list[list[schedule.Cell]]:
        return schedule.make_schedule(self.study.protocol, entries)

    @property
    def memories(self) -> Mapping[str, MemorySettings]:
        """The memories that a run's protocol describes, as opposed to registered ones."""
        return {}

    @property
    def search(self) -> Search:
        assert self.study.version is not None
        return self.study.protocol.search or DEFAULT_SEARCH[self.study.version.style]

    def manifest_parts(self) -> dict[str, Any]:
        return {"run": None}

    def frozen_run(self) -> FrozenDocument | None:
        return None

    def cautions(self) -> list[str]:
        return []

    def flags(self) -> list[str]:
        return []

    def cached_slots(self) -> set[int | None]:
        """Return the slots that were answered from an earlier run's cached reply."""
        return set()


class _Model(Readers):
    """A model as a study's reader. Its run locks the study, fills it and closes it."""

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

    @property
    def search(self) -> Search:
        return self.study.protocol.search or "once"  # Only a run of an earlier release names none.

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


# Outcomes. Callers are workers, or have opened the study through `keys.showing`.


class AnalysisState(NamedTuple):
    results: Results | None
    stale: bool
    progress: Progress | None


def excluded_ids(study: Study) -> set[int]:
    """Return the ids of the excluded histories."""
    exclusions = study.amendments.filter(kind=Amendment.Kind.EXCLUSION, history__isnull=False)
    return set(exclusions.values_list("history", flat=True))


def excluded_readers(study: Study) -> set[str | None]:
    return set(study.amendments.filter(reader__isnull=False).values_list("reader", flat=True))


def submissions(study: Study) -> QuerySet[Submission]:
    return Submission.objects.filter(session__study=study, session__slot__isnull=False).order_by("submitted_at", "pk")


def searching_sessions(study: Study) -> QuerySet[TrialSession]:
    """Return the trials in which a model searched for itself. Each has a packet of its own."""
    return TrialSession.objects.filter(study=study, packet__arm__in=study.agents)


def rescores(study: Study, version: int) -> dict[UUID, tuple[Any, int]]:
    """Return, by session, the corrected score as of `version`, and the version that last changed it."""
    rows = Rescore.objects.filter(submission__session__study=study, version__lte=version).order_by("version")
    found = rows.values_list("submission__session", "result", "version") if version > 1 else ()
    return {session: (result, scored_in) for session, result, scored_in in found}


def basis_of(study: Study) -> str:
    """Return a string that changes whenever the estimates could. A withdrawal after a report is an amendment."""
    return _bases([study])[0]


def _bases(studies: Sequence[Study]) -> list[str]:
    readers = Participant.objects.filter(study__in=studies, is_set_aside=False)
    answered = dict(readers.values_list("study").annotate(Sum("answered")))
    amended = dict(Amendment.objects.filter(study__in=studies).order_by().values_list("study").annotate(Count("pk")))
    return [
        f"{one.status} scores={one.score_version} amendments={amended.get(one.pk, 0)} answers={answered.get(one.pk, 0)}"
        for one in studies
    ]


def analysis_subject(study: Study) -> str:
    return f"analysis:{study.pk}"


def rescore_subject(study: Study) -> str:
    return f"rescore:{study.pk}"


def has_report(study: Study) -> bool:
    return study.closed_at is not None or study.unblinded_at is not None


def analysis_of(study: Study) -> AnalysisState:
    """Return the stored report, whether it is stale, and the progress of any job that it is waiting for."""
    return next(analyses_of([study]))


def analyses_of(studies: Sequence[Study]) -> Iterator[AnalysisState]:
    """Like `analysis_of`, in a few queries for all the studies of an experiment."""
    stored = Analysis.objects.defer("cells", "choices").in_bulk([study.pk for study in studies])
    rescored = set(Job.objects.filter(subject__in=map(rescore_subject, studies)).values_list("subject", flat=True))
    for study, basis in zip(studies, _bases(studies), strict=True):
        analysis = stored.get(study.pk)
        rescoring = unfinished(rescore_subject(study)) if rescore_subject(study) in rescored else None
        stale = analysis is None or analysis.basis != basis or rescoring is not None
        progress = (rescoring or unfinished(analysis_subject(study))) if stale else None
        results = None
        if analysis and study.manifest:
            results = study_results(jsontext.convert(analysis.result, StudyEstimates), study.manifest["scorer_version"])
        yield AnalysisState(results, stale, progress)
