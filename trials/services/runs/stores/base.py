"""What the runner, the files and the pages ask of the place where a task's samples and answers are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from trials.core.errors import InputError, quoted
from trials.core.memory.arm import Arm
from trials.core.memory.effort import Effort
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.reports.calls import Summary
from trials.core.reports.estimates import Results
from trials.core.reports.table import SampleNote
from trials.core.runs.conditions import Condition
from trials.core.runs.frozen import Frozen
from trials.core.runs.ingestion_estimates import Workload
from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.prompts import Prompt
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.results import Result
from trials.core.tasks.recall.suite_files import TABLE_SUFFIXES
from trials.core.tasks.task import Group, Sample, Task
from trials.models import Run, RunTrial, User
from trials.services.runs.plans import PlannedTrial

T = TypeVar("T")

# How many samples or spaces a dry run looks at.
TYPICAL_SAMPLES = 16


class Resolved(NamedTuple):
    frozen: Frozen
    # What a file held, if the bench must store it before the run is frozen.
    unstored: Any = None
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


class Progress(Protocol):
    """Follows a run's memories as they make their packets."""

    def __call__(self, memory: str, done: int, total: int) -> None: ...

    def fund(self, memory: OutsideArm) -> None:
        """Called before each memory starts."""


class Choice(NamedTuple):
    """What the page that starts a run offers for one key of a protocol."""

    titles: dict[str, str]
    # Given where several can be picked.
    ticked: Sequence[str] | None = None
    # For a choice of corpus, the style of each, on which the arms depend.
    styles: Mapping[str, str] = {}


class TaskStore(ABC):
    """The methods come in the order of a run's life. Each one that writes is safe to repeat."""

    # What the page that starts a run suggests.
    default_word_cap = DEFAULT_WORD_CAP

    def __init__(self, task: Task[Any, Any]) -> None:
        self.task = task

    def choices(self, person: User) -> dict[str, Choice]:
        return {}

    def variant_for(self, protocol: Any, folder: Path | None) -> str:
        """The task's variant, if the dataset that a protocol names calls for one. Its store then does the rest."""
        return ""

    @abstractmethod
    def resolve(self, protocol: Any, person: User | None, folder: Path | None) -> Resolved:
        """Find the dataset that a protocol names. A command has a `folder`, and a request has a `person`."""

    def frozen_today(self, protocol: Any, dataset: Any) -> Frozen:
        """What would be frozen now. A run is not resumed if that differs."""
        return self.task.frozen(protocol, dataset)

    def as_read_today(self, dataset: Any) -> Any:
        """What this release makes of the file from which an earlier one froze this dataset."""
        return dataset

    @abstractmethod
    def longest_prompt(self, resolved: Resolved) -> Prompt:
        """For a dry run. It stores nothing, and asks no memory's server."""

    @abstractmethod
    def typical_prompts(self, resolved: Resolved, condition: Condition) -> list[Prompt]:
        """A few, from which a dry run estimates tokens. It stores nothing, and asks no memory's server."""

    @abstractmethod
    def count_samples(self, resolved: Resolved) -> int:
        """Raises if the dataset cannot be used. It stores nothing."""

    def store_dataset(self, resolved: Resolved) -> None:
        return None

    def attach(self, run: Run, frozen: Frozen) -> None:
        """Called in the transaction that stores the run, just before it is saved."""
        return

    def require_allowed(self, run: Run, person: User | None) -> None:
        return None

    def memories(self, frozen: Frozen) -> list[OutsideArm]:
        """The outside memories that make the run's packets before its first trial."""
        return []

    def workload(self, resolved: Resolved) -> Workload:
        """What each of those memories would be given. It stores nothing."""
        return Workload()

    def use_cached_packets(self, run: Run) -> int:
        """Copies any of the run's packets that an earlier run has. Returns how many."""
        return 0

    def build_packets(self, run: Run, progress: Progress) -> None:
        """Raises `ArmError` if a memory fails, and whatever `progress` raises."""
        return

    def efforts(self, run: Run) -> dict[str, list[Effort]]:
        """By outside memory: what each of the run's packets took."""
        return {}

    @abstractmethod
    def plan(self, run: Run) -> Iterable[PlannedTrial]:
        """The same trials each time, in the order in which they are run."""

    @abstractmethod
    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        """One for each trial. For the runner alone, since they hold the sealed part."""

    def keep(self, run: Run, batch: Sequence[Ended]) -> None:
        """Called in the transaction that stores these results."""
        return

    def preload_report_modules(self) -> None:
        """Import what is slow to import. A command does so while it waits for the model."""
        import_module("trials.core.reports.estimator")

    def wind_up(self, run: Run, summary: Summary) -> None:
        """Called once every trial has its last result."""
        return

    def close(self, run: Run) -> None:
        """Called in the transaction that marks the run as finished."""
        return

    def reopen(self, run: Run) -> None:
        """Called in the transaction that lets a finished run try its errors again."""
        return

    @abstractmethod
    def analyse(self, run: Run) -> None:
        """Compute the report and build the bundle now, unless that is done."""

    @abstractmethod
    def forget_analysis(self, run: Run) -> None:
        """Called in the transaction that changes what a finished run's report must say."""

    @abstractmethod
    def results(self, run: Run) -> Results | None:
        """The estimates that the bundle holds. None unless they are computed and up to date."""

    @abstractmethod
    def bundle(self, run: Run, person: User | None) -> Iterable[bytes] | None:
        """Of a finished run. None while a worker is building it."""

    @abstractmethod
    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        """For its score sheet, by id."""

    def groups(self, run: Run) -> Sequence[Group]:
        return ()

    def amended(self, run: Run) -> Callable[[Result], Result | None]:
        """Gives a trial's result after any correction, or None if its sample has been excluded."""
        return lambda result: result

    def open_to(self, run: Run, person: User) -> None:
        """Called before a person is shown any result."""
        return

    def shown_scores(self, run: Run) -> Callable[[Result], Any]:
        """Gives a trial's score, with anything that only the whole run could tell."""
        return lambda result: result.score

    def describe(self, run: Run, trial: RunTrial) -> dict[str, str]:
        """What a finished trial's page says of its sample."""
        return {}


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


def require_unchanged_arms(frozen: Frozen, today: Iterable[Arm]) -> None:
    for arm in today:
        if not frozen.has_version(arm.name, str(arm.version)):
            versions = f"Its version was {frozen.memory_versions[arm.name]}, and is {arm.version}."
            raise NotReadyError(
                f"The arm {arm.name} has changed since this run was frozen. {versions} Start a new run."
            )


def spread_over(items: Sequence[T]) -> Sequence[T]:
    """Up to `TYPICAL_SAMPLES` of them, evenly spaced."""
    return items[:: ceil(len(items) / TYPICAL_SAMPLES) or 1]
