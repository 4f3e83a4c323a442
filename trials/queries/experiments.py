"""An experiment is the runs that were frozen together from one protocol. A single run is an experiment of one."""

from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from trials import access
from trials.core.formats import jsontext
from trials.errors import NotFoundError
from trials.models import Run, RunTrial, User
from trials.queries import runs


class Experiment(NamedTuple):
    # In the order in which they take turns.
    runs: list[Run]
    # It is one run, which goes by the run's own id and has the files of a run.
    is_single: bool

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def id(self) -> UUID:
        return self.first.uuid if self.is_single or self.first.experiment is None else self.first.experiment

    @property
    def noun(self) -> str:
        return "run" if self.is_single else "experiment"

    @property
    def frozen_hash(self) -> str:
        """It vouches for all that its runs froze, and for their number."""
        return self.first.frozen_hash if self.is_single else jsontext.digest([run.frozen_hash for run in self.runs])

    @property
    def current(self) -> Run:
        """The one whose turn it is, or else the last."""
        return next((run for run in self.runs if run.status != Run.Status.FINISHED), self.runs[-1])

    @property
    def state(self) -> tuple[str, str]:
        """The status and the message to show."""
        status, message = runs.state_of(self.current)
        return Run.Status.RUNNING.value if status == Run.Status.WAITING and not self.is_single else status, message

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(run.model_name for run in self.runs))

    @property
    def planned(self) -> int:
        return sum(run.planned for run in self.runs)

    @property
    def done(self) -> int:
        return RunTrial.objects.filter(run__in=self.runs).exclude(disposition="").count()

    @property
    def errors(self) -> int:
        return RunTrial.objects.filter(run__in=self.runs, disposition="error").count()


def of(run: Run) -> Experiment:
    """The run with all the others of its experiment, read afresh."""
    return Experiment(list(runs.together_with(run).select_related("study")), is_single=run.experiment is None)


def alone(run: Run) -> Experiment:
    """The run by itself, even if it is one of several."""
    return Experiment([run], is_single=True)


def find(person: User, *, run_id: UUID | None = None, experiment_id: UUID | None = None) -> Experiment:
    """By either id."""
    if run_id:
        return alone(runs.run(person, run_id))
    first = runs.run_by(person).filter(experiment=experiment_id).last()
    if first is None:
        raise NotFoundError(access.NOTHING_HERE)
    return of(first)


def first_runs(among: QuerySet[Run]) -> QuerySet[Run]:
    """One for each experiment, and every run that is in none."""
    earlier = Run.objects.filter(experiment=OuterRef("experiment"), pk__lt=OuterRef("pk"))
    return among.filter(~Exists(earlier))
