"""What a task is, and its table of metrics. The runner, the report and the run pages know only these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.memory.interface import Question, Turn
from trials.core.memory.packet import Packet
from trials.core.runs.frozen import Frozen, Prompt, Prompts
from trials.core.runs.packet_builder import Reading, Space
from trials.core.runs.protocol import RunProtocol, chosen
from trials.core.runs.trace import Grade, Trace

# A task's metrics. Every column, rate, rank and gate in a report comes from this one table.


class Metric(NamedTuple):
    """A value from 0 to 1 for each trial, whose mean is reported with an interval."""

    name: str
    # The plain name. A plural or a mass noun, so that it reads well both in a sentence and over a column.
    title: str
    # Computes it from a trial's grade, and returns None where it does not apply. Unset if a grade cannot show it.
    value: Callable[[Grade], float | None] | None = None
    # Arms are ranked by it, and `compare` tests it for regressions.
    ranks: bool = False
    # Its table is in the body of a report, and not in the appendix.
    leads: bool = False
    # Printed under its table.
    note: str = ""
    # What guessing earns.
    chance: float | None = None
    # One trial can score between 0 and 1, so there is no count of successes.
    is_fraction: bool = False
    # Lower is better.
    is_error: bool = False
    # It is also estimated for each category of samples.
    by_category: bool = False
    # Set for a metric of pairs: a pair scores 1 if both its samples score 1 on the metric named here.
    both_score: str = ""
    # Set for a metric that counts every source that a memory names: the metric that counts only those within the cap.
    claim_on: str = ""


class Causes(NamedTuple):
    """How a task explains its failures."""

    # Plain names, in the order in which a report lists them.
    titles: Mapping[str, str]
    # Takes a grade and its trace's `absence`. Returns a cause for each part of the answer that failed.
    of: Callable[[Grade, str], Sequence[str]]
    # What one such part is called, and how many a trial has.
    unit: str = "answer"
    per_trial: int = 1


def cause_of_failure(grade: Grade, absence: str) -> list[str]:
    """The default for `Causes.of`, which needs no knowledge of the task."""
    if grade.success or (grade.draft_grade == "ungraded" and not absence):
        return []
    return [absence or ("format" if grade.draft_grade == "malformed" else "wrong")]


COMMON_CAUSES = Causes(
    {
        "wrong": "Wrong answer",
        "format": "Malformed answer",
        "withheld": "Withheld",
        "refused": "Refused",
        "error": "Call failed",
    },
    cause_of_failure,
)
SUCCESS = Metric("success", "Successes", lambda grade: int(grade.success), ranks=True, leads=True)


@dataclass(frozen=True)
class Metrics:
    table: Sequence[Metric]
    # The name of the metric that says whether a trial succeeded.
    success: str = SUCCESS.name
    causes: Causes = COMMON_CAUSES
    # Every sample has equal weight in a mean. Otherwise every cluster has, whatever its size.
    pooled: bool = False

    def __iter__(self) -> Iterator[Metric]:
        return iter(self.table)

    def __getitem__(self, name: str) -> Metric:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in self.table}

    @property
    def lead(self) -> str:
        """The first metric besides success that leads a report, if there is one."""
        return next((metric.name for metric in self.table if metric.leads and metric.name != self.success), "")

    @property
    def has_categories(self) -> bool:
        return any(metric.by_category for metric in self.table)

    def scores(self, grade: Grade) -> dict[str, float | None]:
        """A trial's columns in the table of trials."""
        return {metric.name: metric.value(grade) for metric in self.table if metric.value}


# What a task is. The runner, the report and the run pages know a task through this alone.

Public = TypeVar("Public")
Sealed = TypeVar("Sealed")
REPEATS_LIMIT = "Repeats ask the same cases again. They are not new scenarios."


class Sample(msgspec.Struct, Generic[Public, Sealed], frozen=True):
    """One thing to answer. A prompt is made from `public` and `packet`, and only the score sees `sealed`."""

    id: str
    # Samples of one cluster are not independent, so intervals are taken over clusters.
    cluster: str
    public: Public
    sealed: Sealed
    # A run with a `limit` takes its samples from each category in turn.
    category: str = ""
    # For a task that has `sources`: the name of the one that holds the answer, and what a memory is asked.
    source: str = ""
    question: Question = Question("")
    # The store adds what the trial's memory gave. It stays None under a condition that has no packets.
    packet: Packet | None = None
    # False if that memory never says where its words came from.
    is_traced: bool = True


class Source(NamedTuple):
    """A text that a memory is given to read, such as a conversation."""

    # A hash of its turns.
    stamp: str
    turns: Callable[[], Sequence[Turn]]
    has_turns: bool
    words: int
    # The same text, for a memory that each trial searches itself. Only the recall modes have such a memory.
    searched: Sequence[Turn] = ()


class SampleInfo(NamedTuple):
    # What trials.csv says of it.
    columns: dict[str, str | None]
    # What a trial's page says of it.
    facts: dict[str, str]
    # Its public and sealed parts, as they are hashed to tell whether two runs had the same sample. Never change them.
    hashed: tuple[object, object]


class Group(msgspec.Struct, frozen=True):
    """Samples that get figures of their own, such as those of one category."""

    name: str
    samples: tuple[str, ...]
    # It leaves out those whose expected answers are disputed.
    without_disputed: bool = False
    # What must be said beside its figures.
    note: str = ""


class Words(NamedTuple):
    """What pages and reports say of a task. `sample` is also a key of a trial in results.json."""

    # One sentence, for the page that starts a run.
    purpose: str
    sample: str
    condition: str
    cluster: str
    clusters: str
    # How a withheld answer scores.
    withholding: str = "A withheld answer or an error is no success."
    # What an answer is that is no success.
    miss: str = "wrong"
    # A condition's key in results.json, if it is not `condition`.
    condition_key: str = ""


class Caveats(NamedTuple):
    # What its results cannot show.
    limits: Sequence[str] = (REPEATS_LIMIT,)
    # What a reader of this run's report must know first.
    cautions: Sequence[str] = ()


class Task(ABC, Generic[Public, Sealed]):
    """A dataset's samples, a prompt for each, a score and its metrics. It keeps no state, and calls no service."""

    name: str
    words: Words
    protocol_type: type[RunProtocol]
    dataset_type: type[Any]
    prompts: Prompts
    metrics = Metrics([SUCCESS])
    # Raise it when any trace would get another grade, and keep grading by `frozen.scorer_version`.
    scorer_version = 1
    # Gives a trial's answer as an outside judge would get it. None if a run writes no such files.
    hypothesis: Callable[[Grade, Trace], str] | None = None

    def load(self, protocol: Any, folder: Path | None) -> Frozen:
        """Read and freeze the dataset that a protocol names. Only a command has a `folder`, and may read files.

        Corpora and suites can be in the database, so the stores load those.
        """
        raise NotImplementedError

    def freeze(self, protocol: RunProtocol, dataset: Any, notices: Sequence[str] = ()) -> Frozen:
        return Frozen(protocol, self.prompts, dataset, self.scorer_version, self.name, tuple(notices))

    def samples(self, dataset: Any) -> Sequence[Sample[Public, Sealed]]:
        """The samples of a dataset that is frozen whole with each run. A corpus's come from its store."""
        raise NotImplementedError

    def sources(self, dataset: Any, transcripts: Callable[[str], Sequence[Turn]]) -> Mapping[str, Source]:
        """What memories read, by name. `transcripts` loads a stored conversation by its hash."""
        return {}

    @abstractmethod
    def prompt(self, public: Public, packet: Packet | None) -> Prompt: ...

    @abstractmethod
    def score(self, sample: Sample[Public, Sealed], trace: Trace, frozen: Frozen) -> Grade:
        """Any trace gets a grade, even one with no draft."""

    def load_scorer(self) -> None:
        """Import what scoring needs and is slow to import, before several threads all try to."""
        return

    def describe(self, sample: Sample[Public, Sealed], dataset: Any) -> SampleInfo:
        columns: dict[str, str | None] = {self.words.cluster: sample.cluster, self.words.sample: sample.id}
        return SampleInfo(
            columns, {"Question": self.prompt(sample.public, None).question}, (sample.public, sample.sealed)
        )

    def groups(self, dataset: Any) -> Sequence[Group]:
        return ()

    def caveats(self, protocol: RunProtocol) -> Caveats:
        return Caveats()


def prompt_of(task: Task[Any, Any], sample: Sample[Any, Any]) -> Prompt:
    prompt = task.prompt(sample.public, sample.packet)
    return prompt if sample.is_traced else replace(prompt, origins=None, claimed_origins=None)


def limit_counts(task: Task[Any, Any]) -> str:
    """What a `limit` takes whole: samples where each has equal weight, and otherwise clusters."""
    return f"{task.words.sample}s" if task.metrics.pooled else task.words.clusters


def limited(task: Task[Any, Any], samples: Sequence[Sample[Any, Any]], limit: int | None) -> Sequence[Sample[Any, Any]]:
    if limit is None:
        return samples
    unit = attrgetter("id" if task.metrics.pooled else "cluster")
    categories: dict[str, list[str]] = {}
    for sample in samples:
        categories.setdefault(sample.category, []).append(unit(sample))
    units = chosen((categories[name] for name in sorted(categories)), limit)
    return [sample for sample in samples if unit(sample) in units]


def packet_key(stamp: str, question: Question) -> str:
    """What the packet for a question about a source is stored under."""
    return jsontext.digest([stamp, *filter(None, (question.text, question.date, question.time))])


def spaces_of(samples: Iterable[Sample[Any, Any]], sources: Mapping[str, Source]) -> list[Space]:
    """A space for each source that is asked about. A question that is repeated is asked once."""
    asked: dict[str, dict[str, Question]] = {}
    for sample in samples:
        if source := sources.get(sample.source):
            asked.setdefault(sample.source, {})[packet_key(source.stamp, sample.question)] = sample.question
    return [
        Space(list(questions), partial(Reading, sources[name].turns, list(questions.values())), sources[name].has_turns)
        for name, questions in asked.items()
    ]


def no_transcripts(stamp: str) -> Sequence[Turn]:
    """For a caller of `Task.sources` that loads no conversation."""
    raise LookupError(stamp)
