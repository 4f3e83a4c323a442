"""What the runner, the files and the pages ask of the place where a run's samples and answers are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from trials.core.errors import InputError, quoted
from trials.core.memory.arm import Arm
from trials.core.reports.calls import Summary
from trials.core.reports.estimates import Results
from trials.core.reports.table import SampleNote
from trials.core.runs.frozen import Frozen, Prompt
from trials.core.runs.protocol import Condition, RunProtocol
from trials.core.runs.trace import Result
from trials.core.tasks.recall.suite_files import TABLE_SUFFIXES
from trials.core.tasks.task import Sample
from trials.models import Run, RunTrial, User
from trials.services.memories.building import Workload
from trials.services.transactions.locks import insert_rows, write_in_batches


class PlannedTrial(NamedTuple):
    """The fields of a `RunTrial` that are known before it runs."""

    sample: str
    sample_number: int
    condition: str
    repeat: int
    slot_id: int | None = None


_NOT_YET_RUN = {"taken": False, "disposition": "", "success": False, "result_json": ""}
_COLUMNS = ("run_id", "position", "row", "row_number", "column", "repeat", "slot_id", *_NOT_YET_RUN)


def store_plan(run: Run, plan: Iterable[PlannedTrial]) -> None:
    """`plan` must be the same each time, because this goes on from wherever an earlier attempt stopped."""
    missing = islice(enumerate(plan, 1), run.trials.count(), None)
    rows = ((run.pk, position, *trial, *_NOT_YET_RUN.values()) for position, trial in missing)
    write_in_batches(rows, lambda batch: insert_rows(RunTrial, _COLUMNS, batch, on_conflict="DO NOTHING"))
    Run.objects.filter(pk=run.pk).update(planned=run.trials.count())


class Resolved(NamedTuple):
    """All that a protocol comes to, before anything is stored."""

    frozen: Frozen
    # What a file held, if the bench must store it before the run is frozen.
    unstored: Any = None
    # Stores that.
    store_dataset: Callable[[], object] = lambda: None
    # The other runs of an experiment.
    later: Sequence[Frozen] = ()

    @property
    def every_run(self) -> list[Frozen]:
        return [self.frozen, *self.later]


class Ended(NamedTuple):
    """An attempt at a trial, which has yet to be stored."""

    trial: RunTrial
    sample: Sample[Any, Any]
    result: Result


class Store(ABC):
    """The methods come in the order of a run's life. Each one that writes is safe to repeat."""

    @abstractmethod
    def resolve(self, protocol: Any, person: User | None, folder: Path | None) -> Resolved:
        """Find the dataset that a protocol names. A command has a `folder`, and a request has a `person`."""

    @abstractmethod
    def arms(self, protocol: RunProtocol) -> list[Arm]:
        """The arms whose versions are frozen. No memory is called."""

    @abstractmethod
    def count_samples(self, resolved: Resolved) -> int:
        """Raises if the dataset cannot be used."""

    @abstractmethod
    def stand_ins(self, resolved: Resolved, condition: Condition, *, longest: bool = False) -> list[Prompt]:
        """For a dry run: a few prompts like the condition's, or only the longest. No memory is called."""

    @abstractmethod
    def workload(self, resolved: Resolved, run: Run | None = None) -> Workload:
        """What each memory reads and is asked. A dry run has no `run`."""

    def attach(self, run: Run, frozen: Frozen) -> None:
        """Called in the transaction that stores the run, just before it is saved."""
        return

    @abstractmethod
    def plan(self, run: Run) -> Iterable[PlannedTrial]:
        """The same trials each time, in the order in which they are run."""

    @abstractmethod
    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        """One for each trial, with its packet and its sealed part."""

    def record(self, run: Run, batch: Sequence[Ended]) -> None:
        """Called in the transaction that stores these results."""
        return

    @abstractmethod
    def wind_up(self, run: Run, summary: Summary) -> None:
        """Called once every trial has its last result."""

    def close(self, run: Run) -> None:
        """Called in the transaction that marks the run as finished."""
        return

    @abstractmethod
    def analyse(self, run: Run) -> None:
        """Compute the estimates and build the bundle now, unless that is done."""

    @abstractmethod
    def forget_analysis(self, run: Run) -> None:
        """Called in the transaction that changes what a finished run's report must say."""

    @abstractmethod
    def results(self, run: Run) -> Results | None:
        """The estimates that the bundle holds. None unless they are computed and up to date."""

    @abstractmethod
    def bundle(self, run: Run, person: User | None) -> Iterable[bytes] | None:
        """A finished run's bundle, or None while a worker is building it."""

    @abstractmethod
    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        """For the table of trials, by id."""

    def amended(self, run: Run) -> Callable[[Result], Result | None]:
        """Gives a trial's result after any correction, or None if its sample has been excluded."""
        return lambda result: result


def file_named(name_or_path: str, folder: Path | None) -> Path | None:
    """None if this is the name of something that the bench holds."""
    if folder is None:
        return None
    path = path_in(folder, name_or_path)
    looks_like_one = "/" in name_or_path or path.suffix.lower() in (".json", *TABLE_SUFFIXES)
    return path if looks_like_one or (len(name_or_path) < 200 and path.is_file()) else None


def path_in(folder: Path, path: str) -> Path:
    if not path.isprintable():
        raise InputError(f"{quoted(path)} holds a control character. In TOML, write a path with / or in single quotes.")
    return folder / path
