"""The interface of a store, which keeps a run's samples and answers, and helpers that both stores use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from trials.core.errors import InputError, quoted
from trials.core.memory.arm import Arm
from trials.core.memory.effort import Effort
from trials.core.memory.interface import Turn
from trials.core.reports.calls import Summary
from trials.core.reports.estimates import Results
from trials.core.reports.table import SampleNote
from trials.core.runs.frozen import Frozen, Prompt
from trials.core.runs.protocol import Condition, RunProtocol
from trials.core.runs.trace import Result
from trials.core.tasks.recall.suite_files import TABLE_SUFFIXES
from trials.core.tasks.task import Sample
from trials.models import Packet, Run, RunTrial, SourcePacket, User
from trials.services.memories import packets
from trials.services.memories.building import Workload, packet_row
from trials.services.runs import run_queries
from trials.services.transactions.locks import insert_rows, write_in_batches

_NOT_YET_RUN = {"taken": False, "disposition": "", "success": False, "result_json": ""}
_COLUMNS = ("run_id", "position", "row", "row_number", "column", "repeat", "slot_id", *_NOT_YET_RUN)


class PlannedTrial(NamedTuple):
    """The fields of a `RunTrial` that are known before it runs."""

    sample: str
    sample_number: int
    condition: str
    repeat: int
    slot_id: int | None = None


def store_plan(run: Run, plan: Iterable[PlannedTrial]) -> None:
    """Insert the planned trials, continuing where any earlier attempt stopped. `plan` must be the same each time."""
    missing = islice(enumerate(plan, 1), run.trials.count(), None)
    rows = ((run.pk, position, *trial, *_NOT_YET_RUN.values()) for position, trial in missing)
    write_in_batches(rows, lambda batch: insert_rows(RunTrial, _COLUMNS, batch, on_conflict="DO NOTHING"))
    Run.objects.filter(pk=run.pk).update(planned=run.trials.count())


class Resolved(NamedTuple):
    """A protocol with its dataset found and frozen, before anything is stored."""

    frozen: Frozen
    # The content of a dataset file that must be stored before the run is.
    unstored: Any = None
    # Stores `unstored` in the database.
    store_dataset: Callable[[], object] = lambda: None
    # The other runs of an experiment.
    later: Sequence[Frozen] = ()

    @property
    def every_run(self) -> list[Frozen]:
        return [self.frozen, *self.later]


class Ended(NamedTuple):
    """A finished attempt at a trial, which has yet to be stored."""

    trial: RunTrial
    sample: Sample[Any, Any]
    result: Result
    # If the model searched for itself, the sample has what it was shown, and this is what the memory took.
    effort: Effort | None = None


class Store(ABC):
    """Keeps a run's samples and answers. Methods are in the order of a run's life, and each write is safe to repeat."""

    packet_table: type[Packet] | type[SourcePacket]

    @abstractmethod
    def resolve(self, protocol: Any, person: User | None, folder: Path | None) -> Resolved:
        """Find the dataset that a protocol names. A command passes a `folder`, and a request passes a `person`."""

    @abstractmethod
    def arms(self, protocol: RunProtocol) -> list[Arm]:
        """Return the arms whose versions are frozen with the run. No memory is called."""

    @abstractmethod
    def count_samples(self, resolved: Resolved) -> int:
        """Return the number of samples to run. Raise if the dataset cannot be used."""

    @abstractmethod
    def example_prompts(self, resolved: Resolved, condition: Condition, *, longest: bool = False) -> list[Prompt]:
        """Return a few prompts like the condition's, or only the longest, for a dry run. No memory is called."""

    @abstractmethod
    def workload(self, resolved: Resolved, run: Run | None = None) -> Workload:
        """Return what each memory must read and answer. A dry run has no `run`."""

    def attach(self, run: Run, frozen: Frozen) -> None:
        """Create any rows that the run refers to. Called just before the run is saved, in the same transaction."""
        return

    @abstractmethod
    def plan(self, run: Run) -> Iterable[PlannedTrial]:
        """Return the trials in the order in which they run. The plan is the same each time."""

    @abstractmethod
    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        """Return each trial's sample, with its packet and its sealed part."""

    @abstractmethod
    def packet_keys(self, run: Run, trials: Sequence[RunTrial]) -> list[str]:
        """Return the key under which each trial's packet is stored, as in the spaces of `workload`."""

    def turns(self, run: Run, trial: RunTrial) -> Sequence[Turn]:
        """Return the turns of the trial's source, if its packet can be a list of positions in them."""
        return ()

    def record(self, run: Run, batch: Sequence[Ended]) -> None:
        """Keep the store's own record of these results. Called in the transaction that saves them.

        Every store keeps what a model found for itself. An error may be retried, and has only the empty packet.
        """
        frozen = run_queries.frozen_of(run)
        agents = frozen.agents
        searched = [ended for ended in batch if ended.trial.condition in agents and not ended.result.trace.error]
        keys = self.packet_keys(run, [ended.trial for ended in searched]) if searched else []
        found = []
        for (trial, sample, _, effort), key in zip(searched, keys, strict=True):
            assert sample.packet is not None
            arm = agents[trial.condition]
            version = packets.version_found(run, arm, trial.position)
            found.append((packet_row(self.packet_table, key, arm, version, frozen.protocol.cap, effort), sample.packet))
        if found:
            packets.store_packets(found)

    @abstractmethod
    def wind_up(self, run: Run, summary: Summary) -> None:
        """Do any slow work that must precede `close`. Called once every trial has its final result."""

    def close(self, run: Run) -> None:
        """Close the store's own record. Called in the transaction that marks the run as finished."""
        return

    @abstractmethod
    def analyse(self, run: Run) -> None:
        """Compute the estimates and build the bundle now, unless they exist."""

    @abstractmethod
    def forget_analysis(self, run: Run) -> None:
        """Invalidate the estimates and the bundle. Called in the transaction that changes a finished run's report."""

    @abstractmethod
    def results(self, runs: Sequence[Run]) -> Iterator[Results | None]:
        """Yield each run's stored estimates, without ranks or usage, or None if they are missing or stale."""

    @abstractmethod
    def bundle(self, run: Run, person: User | None) -> Iterable[bytes] | None:
        """Return a finished run's bundle, or None while a worker is building it."""

    @abstractmethod
    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        """Return each sample's note for the table of trials, by sample id."""

    def amended(self, run: Run) -> Callable[[Result], Result | None]:
        """Return a function that gives a result after any correction, or None if its sample is excluded."""
        return lambda result: result


def file_named(name_or_path: str, folder: Path | None) -> Path | None:
    """Return the file that a dataset argument refers to, or None if it is the name of a stored dataset."""
    if folder is None:
        return None
    path = path_in(folder, name_or_path)
    looks_like_a_path = "/" in name_or_path or path.suffix.lower() in (".json", *TABLE_SUFFIXES)
    return path if looks_like_a_path or (len(name_or_path) < 200 and path.is_file()) else None


def path_in(folder: Path, path: str) -> Path:
    if not path.isprintable():
        raise InputError(f"{quoted(path)} holds a control character. In TOML, write a path with / or in single quotes.")
    return folder / path
