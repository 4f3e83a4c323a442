"""What a task is. The runner, the report and the run pages know a task through this alone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from trials.core.errors import InputError
from trials.core.memory.interface import Turn
from trials.core.runs.frozen import Frozen
from trials.core.runs.prompts import Prompt, Prompts
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.results import Grade
from trials.core.runs.sampling import chosen
from trials.core.runs.trace import Trace
from trials.core.tasks.metrics import SUCCESS, Metrics

Public = TypeVar("Public")
Sealed = TypeVar("Sealed")
REPEATS_LIMIT = "Repeats ask the same cases again. They are not new scenarios."


class Sample(msgspec.Struct, Generic[Public, Sealed], frozen=True):
    """One thing to answer. A prompt is made from `public`, and only the score sees `sealed`."""

    id: str
    # Samples of one cluster are not independent, so intervals are taken over clusters.
    cluster: str
    public: Public
    sealed: Sealed


class Group(msgspec.Struct, frozen=True):
    """Samples that get figures of their own, such as those of one category."""

    name: str
    samples: tuple[str, ...]
    # It leaves out those whose expected answers are disputed.
    without_disputed: bool = False
    # What must be said beside its figures.
    note: str = ""


class Words(NamedTuple):
    """What pages and reports call things. `sample` is also a key of a trial in results.json."""

    sample: str
    condition: str
    cluster: str
    clusters: str
    # How a withheld answer scores.
    withholding: str = "A withheld answer or an error is no success."
    # What an answer is that is no success.
    miss: str = "wrong"
    # What a `limit` counts, if not clusters.
    limited: str = ""
    # A condition's key in results.json, if it is not `condition`.
    condition_key: str = ""

    @property
    def limit_counts(self) -> str:
        return self.limited or self.clusters


class Task(ABC, Generic[Public, Sealed]):
    """A task gives prompts, scores and metrics. It keeps no state, and calls no service."""

    name: str
    # Set where a task has a second class, for dataset of another kind. A protocol still gives only the name.
    variant = ""
    # One sentence, for the page that starts a run.
    purpose: str
    words: Words
    protocol_type: type[RunProtocol]
    dataset_type: type[Any]
    prompts: Prompts
    metrics = Metrics([SUCCESS])
    # Raise it when any trace would get another grade, and keep grading by `frozen.scorer_version`.
    scorer_version = 1
    # Whether the model reviews itself when no other reviewer is picked on the page.
    reviews_itself = False
    # Whether a run writes each condition's answers for an outside judge.
    has_hypotheses = False

    @abstractmethod
    def prompt(self, public: Public) -> Prompt: ...

    @abstractmethod
    def score(self, sample: Sample[Public, Sealed], trace: Trace, frozen: Frozen) -> Grade:
        """Any trace gets a grade, even one with no draft."""

    def hypothesis(self, grade: Grade, trace: Trace) -> str:
        """A trial's answer, as an outside judge would be given it."""
        return trace.draft or ""

    def load_scorer(self) -> None:
        """Import what scoring needs and is slow to import, before several threads all try to."""
        return

    def sources(self, dataset: Any) -> Mapping[str, Sequence[Turn]]:
        """What each owner's space is given, under a condition that searches a memory."""
        return {}

    def status(self, dataset: Any) -> str | None:
        """A label that must go wherever the dataset is named."""
        return None

    def limits(self, protocol: RunProtocol) -> Sequence[str]:
        """What its results cannot show."""
        return (REPEATS_LIMIT,)

    def cautions(self, protocol: RunProtocol) -> Sequence[str]:
        """What a reader of the report must know of the task's own keys."""
        return ()

    def memory_versions(self, protocol: RunProtocol) -> dict[str, str]:
        """Of the memories that come with the task."""
        return {}

    def frozen(self, protocol: RunProtocol, dataset: Any, notices: Sequence[str] = ()) -> Frozen:
        versions = self.memory_versions(protocol)
        return Frozen(
            protocol, self.prompts, dataset, self.scorer_version, tuple(notices), versions, variant=self.variant
        )


class SelfContainedTask(Task[Public, Sealed]):
    """A task whose samples are frozen with each run. It needs no code outside its own class."""

    def load(self, protocol: Any, folder: Path | None) -> Frozen:
        """Read the dataset that a protocol names. Only a command has a `folder`, and may read files.

        A task whose store finds its dataset has no need of this.
        """
        raise InputError(f"The {self.name} task has no dataset of its own.")

    @abstractmethod
    def samples(self, dataset: Any) -> Sequence[Sample[Public, Sealed]]: ...

    def category(self, sample: Sample[Public, Sealed]) -> str:
        """A run with a `limit` takes its samples from each category in turn."""
        return ""

    def limited_unit(self, sample: Sample[Public, Sealed]) -> str:
        """What a `limit` takes whole."""
        return sample.cluster

    def samples_to_run(self, frozen: Frozen) -> Sequence[Sample[Public, Sealed]]:
        return self.limited(self.samples(frozen.dataset), frozen.protocol.limit)

    def limited(self, samples: Sequence[Sample[Public, Sealed]], limit: int | None) -> Sequence[Sample[Public, Sealed]]:
        if limit is None:
            return samples
        categories: dict[str, list[str]] = {}
        for sample in samples:
            categories.setdefault(self.category(sample), []).append(self.limited_unit(sample))
        units = chosen((categories[name] for name in sorted(categories)), limit)
        return [sample for sample in samples if self.limited_unit(sample) in units]

    def identity(self, sample: Sample[Public, Sealed]) -> object:
        """What is hashed to tell whether two runs had the same sample. It must not change between releases."""
        return sample

    def groups(self, dataset: Any) -> Sequence[Group]:
        return ()

    def columns_of(self, sample: Sample[Public, Sealed]) -> dict[str, str | None]:
        """What trials.csv says of a sample."""
        return {self.words.cluster: sample.cluster, self.words.sample: sample.id}

    def describe(self, sample: Sample[Public, Sealed]) -> dict[str, str]:
        """For a finished trial's page."""
        return {"Question": self.prompt(sample.public).question}
